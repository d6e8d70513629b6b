"""Every dataset that can be read, by its kind on the command line."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from ..errors import GazeError
from ..media.entries import Entry
from . import columbia, eve, eyediap, gazecapture, mpiigaze, xgaze
from .folder import reader as folder
from .frames import Recording
from .normalized import gazehub

Reader = Callable[[Entry], Iterable[Recording]]
READERS: dict[str, tuple[Callable[..., Iterable[Recording]], str | None]] = {
    "gazecapture": (gazecapture.read, "GazeCapture"),
    "mpiigaze": (mpiigaze.read, "MPIIGaze"),
    "columbia": (columbia.read, "Columbia"),
    "xgaze": (xgaze.read, "XGaze"),
    "eve": (eve.read, "EVE"),
    "eyediap": (eyediap.read, "EYEDIAP"),
    "gazehub": (gazehub.read, None),
    "folder": (folder.read, None),
}
"""Each with the name of its strip file. None takes the raw folder's name."""
OUTPUT_NAMES = {kind: name for kind, (_, name) in READERS.items()}

POSES_ONLY = ("mpiigaze", "eyediap", "gazehub")
"""They ship head poses, but not the landmarks that those came from."""


def reader_for(kind: str, cameras: Sequence[str] | None = None, as_makers: bool = False) -> Reader:
    """`as_makers` reads the raw ETH-XGaze as its makers did for their normalized release."""
    if kind not in OUTPUT_NAMES:
        raise GazeError(f"There is no dataset kind {kind}. Choose {', '.join(OUTPUT_NAMES)}.")
    read = READERS[kind][0]
    if as_makers and kind == "xgaze":
        return partial(read, as_makers=True)
    return read if cameras is None else partial(read, cameras=cameras)
