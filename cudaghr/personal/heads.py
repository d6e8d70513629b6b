"""Small networks from a gaze code to a direction: any number of them, as batched tensors."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..geometry import angle_between

HIDDEN = 64
Activation = Callable[[Tensor], Tensor]


class Heads(NamedTuple):
    """The first axis of each tensor is the network."""

    first: Tensor
    first_bias: Tensor
    second: Tensor
    second_bias: Tensor

    @classmethod
    def fresh(cls, count: int, inputs: int, seed: int) -> "Heads":
        dice = torch.Generator().manual_seed(seed)
        first, second = (
            torch.randn(shape, generator=dice).repeat(count, 1, 1) / shape[1] ** 0.5
            for shape in ((HIDDEN, inputs), (3, HIDDEN))
        )
        return cls(first, torch.zeros(count, HIDDEN), second, torch.zeros(count, 3))

    @classmethod
    def of(cls, network: nn.Module) -> "Heads":
        return cls(*(parameter.detach()[None] for parameter in network.parameters()))

    def copies(self, which: int, count: int) -> "Heads":
        return Heads(*(part[which].expand(count, *part.shape[1:]).clone() for part in self))

    def errors(self, codes: Tensor, directions: Tensor, activation: Activation = F.selu) -> Tensor:
        """(networks, strips) degrees, for (networks, strips, ...) codes and unit directions."""
        hidden = activation(torch.baddbmm(self.first_bias[:, None], codes, self.first.mT))
        outputs = torch.baddbmm(self.second_bias[:, None], hidden, self.second.mT)
        return angle_between(F.normalize(outputs, dim=2), directions)

    def stepped(self, loss: Tensor, rate: float) -> "Heads":
        """One step down `loss`, which can itself be differentiated."""
        gradients = torch.autograd.grad(loss, self, create_graph=True)
        return Heads(*(part - rate * slope for part, slope in zip(self, gradients, strict=True)))

    @torch.enable_grad()
    def adapted(
        self,
        codes: Tensor,
        directions: Tensor,
        steps: int,
        rate: float,
        activation: Activation = F.selu,
    ) -> "Heads":
        """Each network after full-batch SGD on its own strips."""
        heads = Heads(
            *(part.detach().to(codes.device, copy=True).requires_grad_() for part in self)
        )
        descent = torch.optim.SGD(heads, rate, fused=True)
        for _ in range(steps):
            descent.zero_grad()
            heads.errors(codes, directions, activation).mean(1).sum().backward()
            descent.step()
        return Heads(*(part.detach() for part in heads))
