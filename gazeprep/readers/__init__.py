"""Dataset readers. Each turns a raw download into recordings, and knows nothing of strips."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from importlib import import_module

from ..entries import Entry
from ..errors import GazeError
from ..frames import Recording

Reader = Callable[[Entry], Iterable[Recording]]

OUTPUT_NAMES = {
    "gazecapture": "GazeCapture",
    "mpiigaze": "MPIIGaze",
    "columbia": "Columbia",
    "xgaze": "XGaze",
    "eve": "EVE",
    "eyediap": "EYEDIAP",
    "folder": None,
}
"""Each kind is a module here with a `read` function. None takes the raw folder's name."""
POSES_ONLY = ("mpiigaze", "eyediap")
"""They ship head poses, but not the landmarks that those came from."""


def reader_for(kind: str, cameras: Sequence[str] | None = None) -> Reader:
    if kind not in OUTPUT_NAMES:
        raise GazeError(f"There is no dataset kind {kind}. Choose {', '.join(OUTPUT_NAMES)}.")
    read = import_module(f".{kind}", __name__).read
    return read if cameras is None else partial(read, cameras=cameras)
