"""The processes of one run: one, or those that torchrun started."""

import atexit
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor

from gazeprep.errors import GazeError

from .rendezvous import join


@dataclass(frozen=True)
class Processes:
    rank: int = 0
    count: int = 1

    @property
    def writes(self) -> bool:
        return self.rank == 0

    def share(self, size: int) -> slice:
        """This process's part of a batch. The batch itself is the same for any number of them."""
        if size < self.count:
            raise GazeError(
                f"{self.count} processes cannot share a batch of {size}. "
                "Start fewer, or raise batch_size with --config."
            )
        return slice(self.rank * size // self.count, (self.rank + 1) * size // self.count)

    def weight(self, size: int) -> float:
        """Turns the mean over processes into the mean over the batch, when shares are uneven."""
        share = self.share(size)
        return (share.stop - share.start) * self.count / size

    def total(self, values: Tensor) -> Tensor:
        """Sums over processes, in place."""
        if self.count > 1:
            dist.all_reduce(values)
        return values

    def average(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor with its mean over the processes."""
        self._exchange(tensors, lambda flat: self.total(flat.div_(self.count)))

    def copy_first(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor with the first process's."""
        self._exchange(tensors, lambda flat: dist.broadcast(flat, 0))

    @torch.no_grad()
    def _exchange(self, tensors: Sequence[Tensor], collective: Callable[[Tensor], object]) -> None:
        if self.count > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors])
            collective(flat)
            for tensor, part in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
                tensor.copy_(part.view(tensor.shape))

    def joined(self, rows: Tensor, size: int) -> Tensor:
        """Every process's share of a batch, in order."""
        if self.count == 1:
            return rows
        whole = rows.new_zeros(size, *rows.shape[1:])
        whole[self.share(size)] = rows
        return self.total(whole)

    def anyone(self, *flags: bool) -> list[bool]:
        """Agreed on the host, so a GPU never waits for it."""
        return self.total(torch.tensor(flags, dtype=torch.int32)).bool().tolist()

    def wait(self) -> None:
        self.anyone(False)


def joined_processes(device: torch.device) -> Processes:
    """The group lasts until Python exits. A second one would meet the first one's addresses."""
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        return Processes()
    if not dist.is_initialized():
        join("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
        atexit.register(_leave)
    return Processes(dist.get_rank(), dist.get_world_size())


def _leave() -> None:
    # The group's threads would live on, and one that frees a tensor during Python's shutdown
    # aborts the process.
    if dist.is_initialized():
        dist.destroy_process_group()
