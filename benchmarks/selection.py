"""`gaze select` beside `cp`: `python -m benchmarks.selection FILE`, on Linux.

Both are timed as whole commands that write beside FILE. Only `cp` ends before the disk has it all.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

REPEATS = 3


def cost(line: list, output: Path) -> tuple[float, float, float]:
    """Seconds by the clock, seconds of CPU, and the peak memory in MB."""
    start = time.perf_counter()
    process = subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        raise subprocess.SubprocessError(line)
    output.unlink()
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    file = parser.parse_args().file
    with tempfile.TemporaryDirectory(dir=file.parent) as folder:
        output = Path(folder, "copy.h5")
        select = [sys.executable, "-m", "gaze_cli", "select", file, "-o", output]
        lines = {
            "cp, then sync": [
                "sh",
                "-c",
                'cp --reflink=never "$0" "$1" && sync "$1"',
                file,
                output,
            ],
            "cp": ["cp", "--reflink=never", file, output],
            "gaze select": select,
            "gaze select --every 2": [*select, "--every", "2"],
        }
        costs = [[cost(line, output) for line in lines.values()] for _ in range(REPEATS)]
    print("| Command | Seconds | CPU seconds | Peak MB |\n|---|---|---|---|")
    for name, (seconds, cpu, peak) in zip(lines, np.median(costs, 0), strict=True):
        print(f"| {name} | {seconds:.2f} | {cpu:.2f} | {peak:.0f} |")


if __name__ == "__main__":
    main()
