"""FAZE's small networks from a gaze code to a direction, and their meta-learned starts."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gazeprep.errors import GazeError

from ...nn.geometry import angle_between
from ...tensor_files import read_tensors, write_tensors
from ..checkpoints import is_weights

HIDDEN = 64
STARTS_FILE = "starts.safetensors"
_THEIR_KEYS = ("layer01.weights", "layer01.bias", "layer02.weights", "layer02.bias")
Activation = Callable[[Tensor], Tensor]


class BatchedMlp(NamedTuple):
    """The first axis of each tensor is the network."""

    first: Tensor
    first_bias: Tensor
    second: Tensor
    second_bias: Tensor

    @classmethod
    def fresh(cls, count: int, inputs: int, seed: int) -> BatchedMlp:
        dice = torch.Generator().manual_seed(seed)
        first, second = (
            torch.randn(shape, generator=dice).repeat(count, 1, 1) / shape[1] ** 0.5
            for shape in ((HIDDEN, inputs), (3, HIDDEN))
        )
        return cls(first, torch.zeros(count, HIDDEN), second, torch.zeros(count, 3))

    @classmethod
    def of(cls, network: nn.Module) -> BatchedMlp:
        return cls(*(parameter.detach()[None] for parameter in network.parameters()))

    def copies(self, which: int, count: int) -> BatchedMlp:
        return BatchedMlp(*(part[which].expand(count, *part.shape[1:]).clone() for part in self))

    def errors(self, codes: Tensor, directions: Tensor, activation: Activation = F.selu) -> Tensor:
        """(networks, strips) degrees, for (networks, strips, ...) codes and unit directions."""
        hidden = activation(torch.baddbmm(self.first_bias[:, None], codes, self.first.mT))
        outputs = torch.baddbmm(self.second_bias[:, None], hidden, self.second.mT)
        return angle_between(F.normalize(outputs, dim=2), directions)

    def stepped(self, loss: Tensor, rate: float) -> BatchedMlp:
        """One step down `loss`, which can itself be differentiated."""
        gradients = torch.autograd.grad(loss, self, create_graph=True)
        return BatchedMlp(
            *(part - rate * slope for part, slope in zip(self, gradients, strict=True))
        )

    @torch.enable_grad()
    def adapted(
        self,
        codes: Tensor,
        directions: Tensor,
        steps: int,
        rate: float,
        activation: Activation = F.selu,
    ) -> BatchedMlp:
        """Each network after full-batch SGD on its own strips."""
        heads = BatchedMlp(
            *(part.detach().to(codes.device, copy=True).requires_grad_() for part in self)
        )
        descent = torch.optim.SGD(heads, rate, fused=True)
        for _ in range(steps):
            descent.zero_grad()
            heads.errors(codes, directions, activation).mean(1).sum().backward()
            descent.step()
        return BatchedMlp(*(part.detach() for part in heads))


def starts_file(path: Path) -> Path:
    return path / STARTS_FILE if path.is_dir() else path


@dataclass(frozen=True)
class MamlInit:
    heads: BatchedMlp
    shots: tuple[int, ...]
    """The k of each head. Empty for an imported one, which does not say."""
    encoder: str | None
    """The digest of the DT-ED whose codes they take. None for an imported one."""

    def nearest(self, shots: int, copies: int) -> BatchedMlp:
        which = min(range(len(self.shots)), key=lambda at: abs(self.shots[at] - shots), default=0)
        return self.heads.copies(which, copies)

    def save(self, path: Path) -> None:
        write_tensors(path, self.heads._asdict(), {"shots": self.shots, "encoder": self.encoder})

    @classmethod
    def read(cls, path: Path, encoder: str, is_imported: bool) -> MamlInit:
        """From that file, or from the folder that `gaze few-shot` wrote."""
        file = starts_file(path)
        tensors, facts = read_tensors(file) if file.is_file() else ({}, {})
        if set(tensors) != set(BatchedMlp._fields):
            raise GazeError(f"{path} holds no few-shot starts. `gaze few-shot MODEL` makes them.")
        if facts["encoder"] != encoder and not (facts["encoder"] is None and is_imported):
            raise GazeError(
                f"{path} was learned on the codes of another model. Run `gaze few-shot`."
            )
        return cls(BatchedMlp(**tensors), tuple(facts["shots"]), facts["encoder"])


def adapt_start(stored: Any) -> MamlInit | None:
    """Convert the authors' meta-learned parameters."""
    if not (is_weights(stored) and set(stored) == set(_THEIR_KEYS)):
        return None
    heads = BatchedMlp(*(stored[key].detach().float()[None] for key in _THEIR_KEYS))
    if [part.shape for part in heads] != [part.shape for part in BatchedMlp.fresh(1, 6, 0)]:
        raise GazeError("That file does not have the shapes of FAZE's few-shot network.")
    return MamlInit(heads, (), None)
