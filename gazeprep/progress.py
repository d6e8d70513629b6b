"""Progress bars, on stderr."""

import sys

from tqdm import tqdm

_LOG_FILE_SECONDS = 30


def progress_bar(title: str, total: int, unit: str, shown: bool = True, done: int = 0) -> tqdm:
    """A log file keeps every refresh, so it gets few."""
    interval = 0.2 if sys.stderr.isatty() else _LOG_FILE_SECONDS
    return tqdm(
        desc=title,
        total=total,
        unit=unit,
        initial=done,
        disable=not shown,
        mininterval=interval,
        maxinterval=2 * interval + 10,
        smoothing=0.05,
        dynamic_ncols=True,
    )
