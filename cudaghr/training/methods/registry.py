"""Every method that can be trained, by its name on the command line."""

from typing import Any

from gazeprep.errors import GazeError

from ...config import Changes, Config, from_preset
from ...models.card import ESTIMATOR
from ...models.registry import ARCHITECTURES
from ..config import MethodConfig
from ..module import Method
from ..presets import ESTIMATORS, FORMAT_1_ESTIMATORS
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


def preset_name(preset: str | None, method: str) -> str:
    """Without a name, it is the method's first preset, which is its largest."""
    return preset or next(iter(method_for(method).presets))


def config_for(
    preset: str, changes: Changes = None, method: str = DEFAULT_METHOD, fine_tunes: bool = False
) -> Any:
    """Return a method's settings for a preset, with any changes.

    `fine_tunes` is for a run that starts from a trained model. The changes come after that.
    """
    presets = _presets(method, ESTIMATORS)
    if fine_tunes and preset not in method_for(method).needs_init:
        presets = {name: own.for_fine_tuning() for name, own in presets.items()}
    return from_preset(presets, preset, changes)


def format_1_config(preset: str, changes: Changes = None, method: str = DEFAULT_METHOD) -> Any:
    """Return the settings that 0.1.0 made of the same options, to find a run that it began."""
    return from_preset(_presets(method, FORMAT_1_ESTIMATORS), preset, changes)


def _presets(method: str, estimators: dict[str, dict[str, Config]]) -> dict[str, MethodConfig]:
    presets = method_for(method).presets.items()
    return {name: own.model_copy(update=estimators.get(name)) for name, own in presets}
