"""Finding a judge, and making sure that it deserves to be one."""

from pathlib import Path

import numpy as np

from gazeprep.angles import label_errors
from gazeprep.errors import GazeError
from gazeprep.files import AnyPath
from gazeprep.splits import source_split
from gazeprep.strip_file import StripFile

from ..locations import MODEL_FILE
from ..model import Model
from ..model_file import Card
from ..training.run_folder import RunFolder
from ..training.strips import LabelledStrips
from .measures import read

_TRIAL_STRIPS = 64
_SHARE_OF_GUESSING = 0.75


def judge_beside(run: AnyPath, source: StripFile) -> Path | None:
    """The longest finished run of `gaze train-estimator --judge` on this source, beside `run`."""
    finished = [
        RunFolder(model.parent) for model in sorted(Path(run).parent.glob(f"judge*/{MODEL_FILE}"))
    ]
    configs = {folder.path: folder.stored_config() for folder in finished if folder.config.exists()}
    content = source.fingerprint() if configs else None
    steps = {
        path: config["execution"]["steps"]
        for path, config in configs.items()
        if config
        and config["identity"]["method"] == "estimator"
        and config["identity"]["source"]["content"] == content
    }
    return max(steps, key=steps.__getitem__, default=None)


def incompetence(judge: Model, source: StripFile) -> str | None:
    """Why its verdicts mean nothing, or None if it reads the source clearly better than a guess."""
    strips = LabelledStrips(source, source_split(source).train)
    rows = np.unique(strips.spread(_TRIAL_STRIPS))
    labels = strips.labels[rows]
    own = label_errors(read(judge, strips.pixels(rows)), labels).mean(0)
    guessing = label_errors(labels.mean(0), labels).mean(0)
    for name, error, guess in zip(("gaze", "head"), own, guessing, strict=True):
        if not error < _SHARE_OF_GUESSING * guess:
            return (
                f"its {name} error on {source.path} is {error:.1f} degrees, "
                f"where a constant guess gets {guess:.1f}"
            )
    return None


def require_independent(judge: Model, path: AnyPath, models: list[Card], source: StripFile) -> None:
    """Another seed of the same architecture is fooled along with the task network."""
    remedy = "`gaze train-estimator --judge` makes one."
    judge.card.require_camera_of(source)
    if not judge.card.estimator or judge.card.personal:
        raise GazeError(f"{path} cannot be a judge. {remedy}")
    if judge.card.estimator.architecture in [
        card.estimator.architecture for card in models if card.estimator
    ]:
        raise GazeError(f"The judge {path} has a task network's architecture. {remedy}")
    if problem := incompetence(judge, source):
        raise GazeError(f"The judge {path} is untrained: {problem}. {remedy}")
