"""A model's card: what it is, what it takes, what it can do, and whom it has seen."""

import math
from typing import Any, Literal

from pydantic import PositiveInt

from gazeprep.errors import GazeError
from gazeprep.geometry.camera import STRIP, VirtualCamera
from gazeprep.store.strip_file import StripFile

from ..config import Config
from .architecture import Ability
from .estimator import EstimatorNetworkConfig
from .registry import architecture_for

UNKNOWN, ESTIMATOR = "unknown", "estimator"
Labels = tuple[float, float, float, float]
CalibrationWay = Literal["correction", "offset", "meta-learned"]
"""The estimator's gaze is corrected or only shifted, or it is read anew from a gaze code."""
_SWEPT = math.radians(30)
"""As far as the paper's figures go. The authors' checkpoints do not record their range."""
_LACKS = {
    "estimate": "has no task network. Import it again with --task-net.",
    "gaze": "only estimates. `gaze train` makes a model that redirects.",
    "head": "cannot turn the head. Leave that out, or use another method.",
    "flow": "draws its strips anew, so it has no flow. Use a method that moves pixels.",
    "calibrate": "has no gaze code to calibrate. See `gaze few-shot --help`.",
}


class Seen(Config):
    """Subjects that had a part in training, or in choosing the weights."""

    file: str
    dataset: str
    subjects: tuple[str, ...]

    @classmethod
    def of(cls, file: StripFile, subjects: list[str]) -> Seen:
        """They are recorded under their first names, which `gaze select` may have changed."""
        origins = [file.origins[subject] for subject in subjects]
        datasets, names = {o.dataset for o in origins}, tuple(o.name for o in origins)
        dataset = datasets.pop() if len(datasets) == 1 else UNKNOWN
        return cls(file=file.path.name, dataset=dataset, subjects=names)


class Calibrated(Config):
    """How a model was fitted to one person, and how well that did."""

    way: CalibrationWay
    samples: PositiveInt
    dots: PositiveInt
    """How many clearly different directions of gaze the samples have."""
    before: float | None = None
    after: float | None = None
    """Mean gaze errors in degrees on held-out strips. None where that could not be measured."""

    @property
    def is_no_better(self) -> bool:
        return self.before is not None and self.after is not None and self.after >= self.before

    @property
    def in_words(self) -> str:
        before, after = ("unknown" if e is None else f"{e:.2f}" for e in (self.before, self.after))
        return f"Held-out gaze error in degrees: {before} before, {after} after."


class Card(Config):
    """What a model file says about itself."""

    method: str
    """A redirection method, or `estimator`."""
    estimator: EstimatorNetworkConfig | None
    networks: dict[str, Any] | None = None
    personal: bool = False
    """Its estimate of gaze is calibrated to one person."""
    calibration: Calibrated | None = None
    """A personal model of 0.1.0 has none, and is meta-learned."""
    virtual_camera: VirtualCamera = STRIP
    equalized: bool = True
    """Its networks take, and draw, strips whose histogram is equalized."""
    pose_source: str = UNKNOWN
    trained_range: tuple[Labels, Labels] = ((-_SWEPT,) * 4, (_SWEPT,) * 4)
    """The least and the greatest source labels, without outliers."""
    seen: tuple[Seen, ...] = ()
    imported: bool = False
    """It began as somebody else's checkpoint, which does not say whom it saw."""
    rendered: bool | None = None
    """Its estimator learned from the faces of `gaze synth` alone. 0.1.0 did not record this."""
    head_coupling: tuple[float, float] = (0, 0)
    """For pitch and yaw: the share of an error in the head's reading that is also in the gaze's."""
    limits: str = ""
    """What its maker says of its data, its terms and its measured errors."""
    steps: int | None = None

    @property
    def knows_only_renders(self) -> bool:
        if self.rendered is not None or self.imported or not self.seen:
            return bool(self.rendered)
        # A card of 0.1.0 lists its source first. The real GazeCapture's numbers end below 4000.
        source = self.seen[0]
        is_made_up = all(name.startswith("09") for name in source.subjects)
        return self.pose_source == "rendered" or (source.dataset == "gazecapture" and is_made_up)

    def has_seen(self, file: StripFile) -> list[str]:
        """The file's subjects that may have been trained on. When in doubt, they count."""
        names = {
            dataset: {
                name
                for seen in self.seen
                if seen.dataset == dataset or UNKNOWN in (seen.dataset, dataset)
                for name in seen.subjects
            }
            for dataset in {origin.dataset for origin in file.origins.values()}
        }
        return [name for name, o in file.origins.items() if {name, o.name} & names[o.dataset]]

    def require_camera_of(self, file: StripFile) -> None:
        if file.crop != self.virtual_camera:
            raise GazeError(
                f"{file.path} was cropped with {file.crop}, and the model is for "
                f"{self.virtual_camera}. Preprocess it again with that --crop."
            )

    def require_fit(self, file: StripFile, mixed_poses: bool = False) -> None:
        """For a file whose labels will be used."""
        self.require_camera_of(file)
        if not mixed_poses and len({self.pose_source, file.pose_source} - {UNKNOWN}) > 1:
            raise GazeError(
                f"The head poses of {file.path} come from {file.pose_source}, and the model's from "
                f"{self.pose_source}. They differ by degrees. Preprocess it in the same way, or "
                "pass --mixed-poses."
            )

    def require_input(self, other: Card, name: str) -> None:
        """Networks that work together have to take the same pictures."""
        if self.virtual_camera != other.virtual_camera:
            raise GazeError(f"{name} is for {self.virtual_camera}, not {other.virtual_camera}.")
        if self.equalized != other.equalized:
            theirs, ours = (str(card.equalized).lower() for card in (self, other))
            raise GazeError(
                f"{name} was trained with equalized = {theirs}, and the networks that it is to "
                f"work with have {ours}. Both need the same, which --config sets in training."
            )

    @property
    def corrected_at(self) -> int:
        """How many samples the correction of its estimator has, or 0 if there is none."""
        fit = self.calibration
        return fit.samples if fit and fit.way != "meta-learned" else 0

    @property
    def abilities(self) -> set[Ability]:
        own = () if self.networks is None else architecture_for(self.method).abilities
        return {*own, "estimate"} if self.estimator else set(own)

    def require(self, *abilities: Ability, name: object = "The model") -> None:
        for ability in abilities:
            if ability not in self.abilities:
                raise GazeError(f"{name} {_LACKS[ability]}")
