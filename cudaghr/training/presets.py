"""The estimators that go with each preset, whichever method it is for."""

from typing import Any

from ..config import Config, changed
from ..models.estimator import EstimatorNetworkConfig
from .config import DownstreamConfig, EstimatorConfig, Schedule, Stage


def short_schedule(steps: int, rate: float) -> Schedule:
    return Schedule(steps=steps, rate=rate, decay="linear", warm_up=50, beta2=0.99, weight_decay=0)


def small_estimator(
    network: EstimatorNetworkConfig, steps: int, seed: int, rate: float = 4e-3
) -> EstimatorConfig:
    return EstimatorConfig(
        network=network,
        imagenet=False,
        schedule=short_schedule(steps, rate),
        batch_size=24,
        augment=True,
        validate_every=250,
        seed=seed,
    )


TINY_DENSENET: dict[str, Any] = {"downscale": 2, "stem": (16, 32), "growth": 8, "block_layers": 2}
_RESIDUAL = EstimatorNetworkConfig(
    architecture="residual", widths=(16, 32, 48, 64), depths=(1,) * 4, downscale=2
)
_SIAMESE = EstimatorNetworkConfig(architecture="siamese", widths=(32, 48, 64, 96), depths=(1,) * 4)
_JUDGE = changed(_SIAMESE, {"architecture": "siamese-plain", "widths": (32, 64, 96, 128)})
_PLAIN = changed(_RESIDUAL, {"architecture": "plain"})
_DOWNSTREAM = DownstreamConfig(
    estimator=small_estimator(_RESIDUAL, 1200, seed=0),
    per_subject=200,
    pretrain=Stage(epochs=5, batch_size=24),
    fine_tune=Stage(epochs=10, batch_size=24),
)


def _for_cpus(
    task: EstimatorNetworkConfig,
    task_steps: int,
    judge: EstimatorNetworkConfig,
    judge_steps: int,
    **changes: Any,
) -> dict[str, Config]:
    return {
        "task": changed(small_estimator(task, task_steps, seed=0), changes),
        "judge": changed(small_estimator(judge, judge_steps, seed=1), changes),
        "downstream": _DOWNSTREAM,
    }


# A source may have only a few people to validate on, who choose badly among many checkpoints.
_FOR_NEW_PEOPLE = {"augment": "strong", "validate_every": 5000}
ESTIMATORS: dict[str, dict[str, Config]] = {
    "columbia": {"downstream": DownstreamConfig(per_subject=1600)},
    "small": _for_cpus(_SIAMESE, 4000, _JUDGE, 2500, **_FOR_NEW_PEOPLE),
    "tiny": _for_cpus(changed(_SIAMESE, {"downscale": 2}), 1500, _JUDGE, 1000, **_FOR_NEW_PEOPLE),
}
FORMAT_1_ESTIMATORS = ESTIMATORS | {
    "small": _for_cpus(_RESIDUAL, 3000, _PLAIN, 4000),
    "tiny": _for_cpus(_RESIDUAL, 1200, _PLAIN, 1500),
}
"""Run folders of 0.1.0 were begun with these, and carry on with them."""
