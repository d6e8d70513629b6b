"""Making a method's plain functions and modules fast."""

from collections.abc import Callable
from dataclasses import dataclass, field

from torch import nn

from .compiling import compiled
from .hardware import Hardware, is_large
from .microbatches import Loss, in_microbatches
from .processes import Processes

_CPU_MICROBATCH = 10


@dataclass(frozen=True)
class Runtime:
    hardware: Hardware
    processes: Processes = field(default_factory=Processes)

    def fast[**Arguments, Result](
        self, function: Callable[Arguments, Result]
    ) -> Callable[Arguments, Result]:
        """In the run's precision. On a GPU it is compiled whole, and on a CPU as in `compiling`."""
        hardware = self.hardware

        def forward(*args: Arguments.args, **options: Arguments.kwargs) -> Result:
            with hardware.autocast():
                return function(*args, **options)

        return (
            compiled(forward, dynamic=False) if hardware.compiles and hardware.is_gpu else forward
        )

    def frozen_loss(self, loss: Loss, network: nn.Module) -> Loss:
        """Like `fast`, for a loss through a network that does not learn."""
        if self.hardware.is_gpu or not is_large(network):
            return self.fast(loss)
        return in_microbatches(self.fast(loss), _CPU_MICROBATCH)
