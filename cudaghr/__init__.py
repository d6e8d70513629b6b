"""Gaze and head redirection on strip files."""

from gazeprep.errors import GazeError

from .authors import import_checkpoint
from .estimator_runs import train_estimator
from .evaluation.evaluate import Protocol, evaluate
from .experiments.ablation import ablate
from .experiments.downstream import downstream
from .experiments.generation import generate
from .experiments.sweeps import sweep
from .model import Model, load
from .personal.calibration import calibrate
from .personal.study import few_shot
from .runs import train
from .training.job import Options
from .training.loop import Pace

__all__ = [
    "GazeError", "Model", "Options", "Pace", "Protocol", "ablate", "calibrate", "downstream",
    "evaluate", "few_shot", "generate", "import_checkpoint", "load",
    "sweep", "train", "train_estimator",
]  # fmt: skip
