"""Writing files so that neither a crash nor a second run can damage them."""

import filecmp
import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import SoftFileLease, Timeout, lock_descriptor

from .errors import GazeError

AnyPath = str | os.PathLike[str]
LEASE_SECONDS = 20.0
"""Without locks, a run on another machine counts as dead once it is silent for this long."""


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block succeeds.

    Writers of one path take turns, and none replaces what another finished in the meantime.
    A command that works for a while before it writes holds `claimed` as well.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    was_there = path.exists()
    with _temporary(path, wait=True) as temporary:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        if not was_there and path.exists() and not filecmp.cmp(temporary, path, shallow=False):
            raise GazeError(f"Another run wrote {path} in the meantime. Choose another name.")
        temporary.replace(path)


def _scratch(path: Path) -> Path:
    """The name is short, and the same in every run, so the next one finds what a kill left."""
    return path.with_name(f".{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]}.tmp.lock")


@contextmanager
def _temporary(path: Path, wait: bool) -> Iterator[Path]:
    temporary = _scratch(path).with_suffix(path.suffix)
    with _locked(_scratch(path), wait):
        try:
            temporary.unlink(missing_ok=True)
            yield temporary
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
    if _scratch(path).exists():  # A killed run left it.
        with suppress(Timeout), _temporary(path, wait=False):
            pass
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
def claimed(output: Path) -> Iterator[None]:
    """Keep other runs away from `output`. Check inside the block whether it exists already."""
    with exclusive(output.parent / f".{output.name}.lock", output):
        yield


@contextmanager
def creating(
    outputs: Mapping[Path, tuple[str, str | tuple[str, ...]]], overwrite: bool
) -> Iterator[None]:
    """Claim a command's outputs, each with its option and suffix, and refuse any that exist.

    Those of a run that was cut short between two of them do not count as existing.
    """
    if not outputs:
        yield
        return
    first = next(iter(outputs))
    unfinished = _scratch(first.parent / "+".join(p.name for p in outputs)).with_suffix(".begun")
    with ExitStack() as held:
        for path in outputs:
            held.enter_context(claimed(path))
        for path, (option, suffix) in outputs.items():
            refuse_existing(path, overwrite or unfinished.exists(), option, suffix)
        try:
            if len(outputs) > 1 and not any(path.exists() for path in outputs):
                unfinished.touch()
            yield
            if all(path.exists() for path in outputs):
                unfinished.unlink(missing_ok=True)
        finally:
            if not any(path.exists() for path in outputs):
                unfinished.unlink(missing_ok=True)


@contextmanager
def exclusive(lock_file: Path, output: Path) -> Iterator[None]:
    """Refuse to start while another live run holds `lock_file`, which is removed afterwards."""
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        try:
            held.enter_context(_locked(lock_file, wait=False))
        except Timeout:
            raise GazeError(f"Another run is writing {output}. Wait for it, or use -o.") from None
        yield


@contextmanager
def _locked(path: Path, wait: bool) -> Iterator[None]:
    while True:
        with path.open("ab") as file, ExitStack() as held:
            try:
                if not lock_descriptor(file.fileno(), blocking=wait):
                    raise Timeout(str(path))
            except Timeout:
                raise
            except OSError:  # Lustre and NFS are often mounted without locks.
                lease = SoftFileLease(f"{path}.lease", lease_duration=LEASE_SECONDS)
                held.enter_context(lease.acquire(timeout=-1 if wait else 1.2 * LEASE_SECONDS))
            try:
                if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
                    continue
            except FileNotFoundError:  # Its last holder removed it while this run waited.
                continue
            try:
                yield
            finally:
                with suppress(OSError):
                    path.unlink()
            return
