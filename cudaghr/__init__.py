"""Gaze and head redirection on strip files."""

from gazeprep.errors import GazeError

from .authors import import_checkpoint
from .diagnosis.report import doctor
from .estimator_runs import train_estimator
from .evaluation.evaluate import Protocol, evaluate
from .experiments.ablation import ablate
from .experiments.downstream import downstream
from .experiments.generation import generate
from .experiments.sweeps import sweep
from .exporting import export
from .model import Model, load
from .personal.calibration import calibrate
from .personal.study import few_shot
from .photos.editing import redirect_image
from .photos.estimate import estimate
from .photos.reading import read_faces
from .photos.redirect import redirect
from .photos.studio import studio
from .runs import train
from .training.job import Options
from .training.loop import Pace

__all__ = [
    "GazeError", "Model", "Options", "Pace", "Protocol", "ablate", "calibrate", "doctor",
    "downstream", "estimate", "evaluate", "export", "few_shot", "generate", "import_checkpoint",
    "load", "read_faces", "redirect", "redirect_image", "studio", "sweep", "train",
    "train_estimator",
]  # fmt: skip
