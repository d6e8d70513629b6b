"""A loss through a frozen network, a few images at a time."""

from collections.abc import Callable

import torch
from torch import Tensor

Loss = Callable[[Tensor, Tensor], Tensor]


def in_microbatches(loss: Loss, size: int) -> Loss:
    """`loss` is a mean over images, each with its own reference, and trains nothing but them.

    Each microbatch's gradient is taken at once, so its activations stay in the cache and are freed.
    """

    def whole(images: Tensor, references: Tensor) -> Tensor:
        learns = torch.is_grad_enabled() and images.requires_grad
        values: list[Tensor] = []
        gradients: list[Tensor] = []
        for part, reference in zip(
            images.detach().split(size), references.split(size), strict=True
        ):
            value = loss(part.requires_grad_(learns), reference) * (len(part) / len(images))
            gradients += torch.autograd.grad(value, part) if learns else []
            values.append(value.detach())
        total = torch.stack(values).sum()
        # The added term is zero, and has the gradient that the microbatches had.
        return (
            total + ((images - images.detach()) * torch.cat(gradients)).sum() if learns else total
        )

    return whole
