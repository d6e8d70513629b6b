"""Named recipes, and changing them from a file."""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from gazeprep.errors import GazeError
from gazeprep.files import AnyPath

from .config import (
    Config,
    EstimatorNetwork,
    EstimatorRecipe,
    LossWeights,
    Networks,
    Recipe,
    Schedule,
    Stage,
    Study,
)
from .methods import method_for

AnyConfig = TypeVar("AnyConfig", bound=Config)
Changes = AnyPath | Mapping[str, Any] | None


def short_schedule(steps: int, rate: float) -> Schedule:
    return Schedule(steps=steps, rate=rate, decay="linear", warm_up=50, beta2=0.99, weight_decay=0)


def small_estimator(
    network: EstimatorNetwork, steps: int, seed: int, rate: float = 4e-3
) -> EstimatorRecipe:
    return EstimatorRecipe(
        network=network,
        imagenet=False,
        schedule=short_schedule(steps, rate),
        batch_size=24,
        augment=True,
        validate_every=250,
        seed=seed,
    )


TINY_DENSENET: dict[str, Any] = {"downscale": 2, "stem": (16, 32), "growth": 8, "block_layers": 2}
_TINY_TASK = small_estimator(
    EstimatorNetwork(
        architecture="residual", widths=(16, 32, 48, 64), depths=(1,) * 4, downscale=2
    ),
    steps=1200,
    seed=0,
)
_TINY = Recipe(
    networks=Networks(
        **TINY_DENSENET,
        constant=64,
        volume_widths=(32, 16, 16, 16),
        image_widths=(64, 64, 32, 16),
        discriminator_width=8,
    ),
    weights=LossWeights(perceptual=3, consistency=1, adversarial=0.2, feature=1),
    perceptual_network="random",
    schedule=short_schedule(2000, 3e-3),
    discriminator_rate=1 / 6,
    consistency_from=0.4,
    consistency_rise=0.2,
    batch_size=4,
    task=_TINY_TASK,
    judge=small_estimator(
        _TINY_TASK.network.model_copy(update={"architecture": "plain"}), steps=1500, seed=1
    ),
    downstream=Study(
        estimator=_TINY_TASK,
        per_subject=200,
        pretrain=Stage(epochs=5, batch_size=24),
        fine_tune=Stage(epochs=10, batch_size=24),
    ),
)
_SMALL_CHANGES = {
    "networks": {
        "downscale": 1,
        "stem": (24, 48),
        "growth": 16,
        "appearance": 32,
        "constant": 32,
        "volume_widths": (32, 16, 16, 16),
        "image_widths": (96, 64, 32, 16),
    },
    "schedule": {"steps": 5200, "rate": 2e-3},
    "consistency_from": 0.25,
    "task": {"schedule": {"steps": 3000}},
    "judge": {"schedule": {"steps": 4000}},
}


def recipe_for(preset: str, config: Changes = None, method: str = "cudaghr") -> Any:
    """That method's kind of recipe."""
    return from_preset(method_for(method).presets, preset, config)


def from_preset(presets: Mapping[str, AnyConfig], preset: str, config: Changes) -> AnyConfig:
    """A preset with the changes in `config`: a mapping, or a TOML or JSON file."""
    if preset not in presets:
        raise GazeError(f"--preset {preset} is not one of {', '.join(presets)}.")
    if config is None or isinstance(config, Mapping):
        return changed(presets[preset], config or {})
    config = Path(config)
    parse = json.loads if config.suffix.lower() == ".json" else tomllib.loads
    try:
        changes = dict(parse(config.read_text("utf-8-sig")))
    except (ValueError, TypeError) as error:
        raise GazeError(f"--config {config} is not valid TOML or JSON: {error}") from None
    return changed(presets[preset], changes)


def changed(config: AnyConfig, changes: Mapping[str, Any]) -> AnyConfig:
    """None leaves a setting as it is."""
    try:
        return config.model_validate(_merged(config.model_dump(), changes))
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise GazeError(f"Bad setting {'; '.join(problems)}. --dry-run lists them all.") from None


def _merged(base: Any, changes: Any) -> Any:
    if isinstance(base, dict) and isinstance(changes, Mapping):
        return base | {key: _merged(base.get(key), value) for key, value in changes.items()}
    return base if changes is None else changes


PRESETS = {
    "paper": Recipe(),
    "columbia": Recipe(schedule=Schedule(steps=81_000), downstream=Study(per_subject=1600)),
    "small": changed(_TINY, _SMALL_CHANGES),
    "tiny": _TINY,
}
"""CUDA-GHR's. Other methods have their own, which share these estimators."""


def estimators_of(preset: str) -> dict[str, Any]:
    return {name: getattr(PRESETS[preset], name) for name in ("task", "judge", "downstream")}
