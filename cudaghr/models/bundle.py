"""A model's networks, and the file that stores them with its card."""

import copy
import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import torch
from pydantic import ValidationError
from torch import Tensor, nn

from gazeprep.errors import GazeError
from gazeprep.files import AnyPath

from ..locations import MODEL_FILE, model_path
from ..nn.geometry import angles_of
from ..nn.layers import frozen
from ..tensor_files import read_tensors, write_tensors
from .card import Calibrated, Card
from .correction import GazeCorrection
from .estimator import Estimator
from .registry import architecture_for


class Loaded(Protocol):
    bundle: Bundle


ModelLike = AnyPath | Loaded
"""A run folder, a weights file, a Hub repository, or a model that `load` returned."""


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
    personal: Any

    def __init__(self, card: Card, seed: int = 0) -> None:
        super().__init__()
        self.card = card
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            if card.networks is not None:
                architecture = architecture_for(card.method)
                built = architecture.build(
                    architecture.config(**card.networks), card.virtual_camera
                )
                for name in sorted(built, key=lambda name: name != "redirector"):
                    self.add_module(name, built[name])
            if card.estimator:
                self.estimator = Estimator(card.estimator, card.virtual_camera)
            if card.corrected_at:
                self.personal = GazeCorrection(card.corrected_at, self.estimator.feature_count)
            elif card.personal:
                self.personal = self.redirector.personal_head()

    def with_calibration(self, fit: Calibrated | None, network: nn.Module | None = None) -> Bundle:
        """Return the same networks, with this calibration or none in place of their own."""
        other = copy.copy(self)
        other.card = self.card.model_copy(update={"personal": bool(fit), "calibration": fit})
        other._modules = {name: n for name, n in self._modules.items() if name != "personal"}
        if fit:
            other.personal = network
        return other

    def for_inference(self, device: torch.device, dtype: torch.dtype) -> Bundle:
        """Return a frozen copy, without the networks that only training uses."""
        kept = copy.copy(self)
        kept._modules = {name: n for name, n in self._modules.items() if name != "critics"}
        return frozen(kept, device, dtype)

    def task_angles(self, images: Tensor) -> Tensor:
        self.card.require("estimate")
        return self.estimator(images)

    def estimate(self, images: Tensor) -> Tensor:
        """Return (N, 4) labels. A calibrated model with no task network gives NaN for the head."""
        if not self.card.personal:
            return self.task_angles(images)
        if self.card.corrected_at:
            readings = self.estimator.with_features(images)
            return torch.cat([self.personal(readings), readings[:, 2:4]], 1)
        codes = self.redirector.gaze_code(images)
        with torch.autocast(images.device.type, enabled=False):
            gaze = angles_of(self.personal(codes))
        head = self.estimator(images)[:, 2:] if self.card.estimator else gaze * torch.nan
        return torch.cat([gaze, head], 1)

    def fill(self, tensors: Mapping[str, Tensor], origin: Path) -> Bundle:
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
    def read(cls, model: ModelLike) -> Bundle:
        """Read a MODEL, or copy the networks of a loaded one."""
        if not isinstance(model, str | os.PathLike):
            return copy.deepcopy(model.bundle)
        path = model_path(model)
        tensors, facts = read_tensors(path)
        try:
            bundle = cls(Card.model_validate(facts))
        except ValidationError:
            raise GazeError(
                f"{path} is not a model. Give its run folder, or {MODEL_FILE}."
            ) from None
        return bundle.fill(tensors, path)
