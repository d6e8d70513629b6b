"""Writing files so that neither a crash nor a second run can damage them."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from .errors import GazeError

AnyPath = str | os.PathLike[str]


def cache_folder() -> Path:
    return Path(os.environ.get("GAZE_CACHE") or user_cache_path("gaze"))


def models_folder() -> Path | None:
    """Where the user keeps weights, for a machine that cannot download them."""
    return Path(os.environ["GAZE_MODELS"]) if os.environ.get("GAZE_MODELS") else None


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp{path.suffix}")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_json(path: Path, value: object) -> None:
    with atomic(path) as temporary:
        temporary.write_text(json.dumps(value, indent=2) + "\n")


def refuse_input(output: Path, *inputs: AnyPath, option: str = "-o") -> None:
    """Not even --overwrite replaces what is being read, whatever link leads to it."""
    for source in map(Path, inputs):
        if output.exists() and source.exists() and output.samefile(source):
            raise GazeError(f"{option} {output} is the input itself. Choose another name.")
        if output.resolve().is_relative_to(source.resolve()):
            raise GazeError(f"{option} {output} is inside the input. Choose a place beside it.")


def refuse_existing(
    path: Path, overwrite: bool, option: str = "-o", suffix: str | tuple[str, ...] = ()
) -> None:
    """`suffix` also keeps a slip of the hand from replacing a file of another kind."""
    allowed = (suffix,) if isinstance(suffix, str) else suffix
    if allowed and path.suffix.lower() not in allowed:
        raise GazeError(f"{option} {path} should end in {' or '.join(allowed)}.")
    if path.is_dir():
        raise GazeError(f"{path} is a folder. Give {option} the name of a file.")
    if path.exists() and not overwrite:
        raise GazeError(
            f"{path} already exists. Choose another with {option}, or pass --overwrite."
        )


def require_space(path: Path, needed: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if needed > (free := shutil.disk_usage(path.parent).free):
        raise GazeError(
            f"{path} needs about {needed / 1e9:.3g} GB more, and its disk has "
            f"{free / 1e9:.3g} GB free. Make room, or choose another disk with -o."
        )


@contextmanager
def exclusive(lock_file: Path, output: Path) -> Iterator[None]:
    """Keep other runs away from `output`. The system frees the lock when its holder dies."""
    lock = FileLock(lock_file, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise GazeError(f"Another run is writing {output}. Wait for it, or use -o.") from None
    try:
        yield
    finally:
        lock.release()
