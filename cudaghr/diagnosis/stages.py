"""The lessons that a run goes through, on a few rendered strips and with no run folder."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from gazeprep.strip_file import StripFile
from gazeprep.synth.datasets import render_strips
from gazeprep.synth.scene import DAYLIGHT

from ..config import BaseRecipe, EstimatorRecipe
from ..hardware import is_large
from ..methods import method_for
from ..methods.estimator import EstimatorLesson
from ..methods.method import Materials
from ..model_file import Bundle, Card
from ..networks.estimators import Estimator, ResidualBlock
from ..networks.pretrained import imagenet_start
from ..training.lesson import Lesson
from ..training.runtime import Runtime
from ..training.strips import LabelledStrips

_PEOPLE, _FRAMES = 4, 8


@dataclass(frozen=True)
class Stage:
    name: str
    large: bool
    lesson: Callable[[Runtime], Lesson]
    """Each call makes networks of its own, with the same first weights."""


def rendered_strips(folder: Path) -> LabelledStrips:
    render_strips(folder / "strips.h5", DAYLIGHT, _PEOPLE, _FRAMES, seed=0, workers=1)
    file = StripFile(folder / "strips.h5")
    return LabelledStrips(file, list(file.counts))


def stages(
    method: str, recipe: BaseRecipe, strips: LabelledStrips, task: Estimator | None = None
) -> list[Stage]:
    """List the task network, any other estimator that the method needs, and the method itself.

    The method gets `task` as its task network, or else an untrained one.
    """
    estimators = {"task-net": recipe.task}
    card = Card(
        method=method,
        estimator=recipe.task.network,
        networks=recipe.networks.model_dump(mode="json"),
    )

    def untrained(name: str, wanted: EstimatorRecipe) -> Estimator:
        estimators[name] = wanted
        return _first_bundle(wanted).estimator

    def prepared() -> Callable[[Runtime], Lesson]:
        bundle = Bundle(card, recipe.seed)
        bundle.estimator = task or _damped(bundle.estimator)
        return method_for(method).prepare(recipe, Materials(bundle, strips, strips, untrained))

    prepared()  # This asks for the other estimators.
    last = Stage(method, is_large(Bundle(card)), lambda runtime: prepared()(runtime))
    return [*(_estimator_stage(*entry, strips) for entry in estimators.items()), last]


def _estimator_stage(name: str, recipe: EstimatorRecipe, strips: LabelledStrips) -> Stage:
    return Stage(
        name,
        is_large(_first_bundle(recipe)),
        lambda runtime: EstimatorLesson(recipe, _first_bundle(recipe), strips, strips, runtime),
    )


def _damped(estimator: Estimator) -> Estimator:
    """With faint residual branches it costs the same, but does not blow rounding up."""
    for block in estimator.modules():
        if isinstance(block, ResidualBlock):
            block.norms[-1].get_parameter("weight").data *= 0.02
    return estimator


def _first_bundle(recipe: EstimatorRecipe) -> Bundle:
    bundle = Bundle(Card(method="estimator", estimator=recipe.network), recipe.seed)
    if recipe.imagenet:
        bundle.estimator.load_state_dict(imagenet_start(recipe.network.architecture), strict=False)
    return bundle
