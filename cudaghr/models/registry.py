"""Every kind of model, by the method's name in its card."""

from collections.abc import Callable
from typing import Any

from gazeprep.errors import GazeError

from .architecture import Architecture
from .checkpoints import Converted
from .methods import cudaghr, faze, sted, warp

ARCHITECTURES = {
    "cudaghr": cudaghr.ARCHITECTURE,
    "faze": faze.ARCHITECTURE,
    "sted": sted.ARCHITECTURE,
    "sted-ps": sted.ARCHITECTURE,
    "warp": warp.ARCHITECTURE,
}
ADAPTERS: list[Callable[[Any], Converted | None]] = [cudaghr.adapt, faze.adapt]
"""Each converts its authors' checkpoints, and returns None for any other."""


def architecture_for(method: str) -> Architecture:
    if method not in ARCHITECTURES:
        raise GazeError(
            f"This model's method, {method}, is not one of {', '.join(ARCHITECTURES)}. "
            "Call `cudaghr.register_method` for it first, or upgrade gaze."
        )
    return ARCHITECTURES[method]
