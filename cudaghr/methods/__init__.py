"""What is particular to each thing that can be trained: its settings, networks, batches and step.

A redirection method is a module here with a `METHOD`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from gazeprep.errors import GazeError

if TYPE_CHECKING:
    from .method import Method

_PLACES = {
    "cudaghr": ("cudaghr", "METHOD"),
    "faze": ("faze", "METHOD"),
    "sted": ("sted", "METHOD"),
    "sted-ps": ("sted", "WITH_PSEUDO_LABELS"),
}


def method_for(name: str) -> "Method":
    if name not in _PLACES:
        raise GazeError(f"--method {name} is not one of {', '.join(_PLACES)}.")
    module, attribute = _PLACES[name]
    return getattr(import_module(f".{module}", __name__), attribute)
