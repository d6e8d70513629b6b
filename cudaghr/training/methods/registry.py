"""Every method that can be trained, by its name on the command line."""

from typing import Any

from gazeprep.errors import GazeError

from ...config import Changes, from_preset
from ...models.card import ESTIMATOR
from ...models.registry import ARCHITECTURES
from ..module import Method
from ..presets import ESTIMATORS
from . import cudaghr, faze, sted, warp

DEFAULT_METHOD = "cudaghr"
METHODS = {
    "cudaghr": cudaghr.METHOD,
    "faze": faze.METHOD,
    "sted": sted.METHOD,
    "sted-ps": sted.WITH_PSEUDO_LABELS,
    "warp": warp.METHOD,
}


def register_method(name: str, method: Method) -> None:
    """Add a method of your own, so that this process can train, load and evaluate its models."""
    if name in METHODS or name == ESTIMATOR:
        raise GazeError(f"There is a method called {name} already.")
    METHODS[name], ARCHITECTURES[name] = method, method.architecture


def method_for(name: str) -> Method:
    if name not in METHODS:
        raise GazeError(f"--method {name} is not one of {', '.join(METHODS)}.")
    return METHODS[name]


def config_for(preset: str, changes: Changes = None, method: str = DEFAULT_METHOD) -> Any:
    """Return a method's settings for a preset, with any changes."""
    presets = method_for(method).presets.items()
    whole = {name: own.model_copy(update=ESTIMATORS.get(name)) for name, own in presets}
    return from_preset(whole, preset, changes)
