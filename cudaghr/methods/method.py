"""What a redirection method supplies, and what it is given."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from torch import nn

from ..config import BaseRecipe, EstimatorRecipe
from ..model_file import Bundle
from ..networks.estimators import Estimator
from ..training.lesson import Lesson
from ..training.runtime import Runtime
from ..training.strips import LabelledStrips, Strips

AnyRecipe = TypeVar("AnyRecipe", bound=BaseRecipe)


@dataclass(frozen=True)
class Materials:
    bundle: Bundle
    """Its task network is trained by the time that the lesson is made."""
    source: LabelledStrips
    target: Strips
    """The seen subjects. For a method with no use for a target, the source's."""
    trained: Callable[[str, EstimatorRecipe], Estimator]
    """Another estimator of the source, trained now or reused. The name is its folder's."""


@dataclass(frozen=True)
class Method(Generic[AnyRecipe]):
    presets: Mapping[str, AnyRecipe]
    networks: Callable[[Mapping[str, Any]], dict[str, nn.Module]]
    """From a recipe's `networks`. `redirector(images, wanted, own)` has to be among them."""
    prepare: Callable[[AnyRecipe, Materials], Callable[[Runtime], Lesson]]
    """Runs before the task network is trained, so that whatever can fail does so early."""
    uses_target: bool
