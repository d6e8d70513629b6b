"""Gaze and head redirection on strip files."""

from gazeprep.errors import GazeError

from .authors import import_checkpoint
from .estimator_runs import train_estimator
from .model import Model, load
from .runs import train
from .training.job import Options
from .training.loop import Pace

__all__ = [
    "GazeError", "Model", "Options", "Pace", "import_checkpoint", "load", "train", "train_estimator"
]  # fmt: skip
