"""A MODEL: networks, and a card that says what they are and what they have seen."""

import copy
import hashlib
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError
from torch import Tensor, nn

from gazeprep.camera import STRIP, VirtualCamera
from gazeprep.errors import GazeError
from gazeprep.files import AnyPath
from gazeprep.strip_file import StripFile

from .config import Config, EstimatorNetwork
from .locations import MODEL_FILE, model_path
from .methods import method_for
from .networks.estimators import Estimator
from .tensor_files import read_tensors, write_tensors

UNKNOWN = "unknown"
Labels = tuple[float, float, float, float]
_SWEPT = math.radians(30)
"""As far as the paper's figures go. The authors' checkpoints do not record their range."""


class Seen(Config):
    """Subjects that had a part in training, or in choosing the weights."""

    file: str
    dataset: str
    subjects: tuple[str, ...]

    @classmethod
    def of(cls, file: StripFile, subjects: list[str]) -> "Seen":
        dataset = file.attributes.get("dataset", UNKNOWN)
        return cls(file=file.path.name, dataset=dataset, subjects=tuple(subjects))


class Card(Config):
    method: str
    """A redirection method, or `estimator`."""
    estimator: EstimatorNetwork | None
    networks: dict[str, Any] | None = None
    personal: bool = False
    """FAZE, calibrated to one person."""
    virtual_camera: VirtualCamera = STRIP
    pose_source: str = UNKNOWN
    trained_range: tuple[Labels, Labels] = ((-_SWEPT,) * 4, (_SWEPT,) * 4)
    """The least and the greatest source labels, without outliers."""
    seen: tuple[Seen, ...] = ()
    imported: bool = False
    """It began as somebody else's checkpoint, which does not say whom it saw."""
    steps: int | None = None

    def has_seen(self, file: StripFile) -> list[str]:
        """The file's subjects that may have been trained on. When in doubt, they count."""
        dataset = file.attributes.get("dataset", UNKNOWN)
        related = (s for s in self.seen if s.dataset == dataset or UNKNOWN in (s.dataset, dataset))
        names = {subject for seen in related for subject in seen.subjects}
        return [subject for subject in file.subjects if subject in names]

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

    def require_estimator(self, name: str) -> None:
        if not self.estimator:
            raise GazeError(f"{name} has no task network. Import it again with --task-net.")

    def require_redirector(self, name: str) -> None:
        if not self.networks:
            raise GazeError(f"{name} only estimates. `gaze train` makes a model that redirects.")


def digest(network: nn.Module) -> str:
    weights = hashlib.sha256()
    for tensor in network.state_dict().values():
        weights.update(tensor.numpy().tobytes())
    return weights.hexdigest()[:16]


def short_hash(facts: object) -> str:
    """For the name of something that those facts decide."""
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:10]


class Bundle(nn.Module):
    """The networks that a card describes, freshly initialized."""

    redirector: Any
    critics: Any

    def __init__(self, card: Card, seed: int = 0) -> None:
        super().__init__()
        self.card = card
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            if card.networks:
                for name, network in method_for(card.method).networks(card.networks).items():
                    self.add_module(name, network)
            if card.estimator:
                self.estimator = Estimator(card.estimator)
            if card.personal:
                first, _, second = copy.deepcopy(self.redirector.gaze_head)
                self.personal = nn.Sequential(first, nn.SELU(), second)

    def fill(self, tensors: Mapping[str, Tensor], origin: Path) -> "Bundle":
        """Every weight has to be there, so that none is ever left random."""
        wanted = {name: tensor.shape for name, tensor in self.state_dict().items()}
        for name in sorted(wanted.keys() | tensors.keys()):
            if name not in tensors or wanted.get(name) != tensors[name].shape:
                problem = "is missing" if name not in tensors else "does not fit the networks"
                raise GazeError(
                    f"{origin} is not a whole {self.card.method} model: {name} {problem}."
                )
            if not tensors[name].isfinite().all():
                raise GazeError(f"{origin} cannot be used: {name} is not finite.")
        self.load_state_dict(tensors)
        return self

    def save(self, path: Path, steps: int | None = None) -> None:
        card = self.card.model_copy(update={"steps": steps})
        write_tensors(path, self.state_dict(), card.model_dump(mode="json"))

    @classmethod
    def read(cls, model: AnyPath) -> "Bundle":
        path = model_path(model)
        tensors, facts = read_tensors(path)
        try:
            bundle = cls(Card.model_validate(facts))
        except ValidationError:
            raise GazeError(
                f"{path} is not a model. Give its run folder, or {MODEL_FILE}."
            ) from None
        return bundle.fill(tensors, path)
