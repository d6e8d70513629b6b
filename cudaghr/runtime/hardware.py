"""Which device to use, and in which precision."""

import os
import shutil
import sysconfig
import threading
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import cast

import cv2
import torch
from torch import nn

from gazeprep.errors import GazeError
from gazeprep.runtime.gpus import gpu_count, require_working
from gazeprep.runtime.workers import Workers, thread_workers

from .compiling import fusing

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_LARGE_NETWORK = 2_000_000
"""Parameters. Below this, casting costs what half precision saves."""
_cudnn_settings = threading.RLock()
"""They are global, so threads take turns with them."""
_thread_settings = threading.Lock()


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str = "fp32"
    compiles: bool = False

    @classmethod
    def choose(
        cls,
        device: str | None,
        precision: str | None,
        compiles: bool | None,
        large: bool,
        half: bool = False,
    ) -> Hardware:
        """Whatever is None becomes the fastest safe choice. `half` is for a small network that is
        faster in half precision.
        """
        chosen = pick_device(device)
        if precision is None:
            precision = half_precision(chosen) if large or half else "fp32"
        if precision not in DTYPES:
            raise GazeError(f"--precision {precision} is not one of {', '.join(DTYPES)}.")
        if not supports(chosen, precision):
            raise GazeError(f"This {chosen.type} has no {precision}. Use --precision fp32.")
        if compiles and (lacking := compiler_needs(chosen)):
            raise GazeError(f"--compile needs {' and '.join(lacking)}. Pass --no-compile.")
        return cls(
            chosen, precision, large and can_compile(chosen) if compiles is None else compiles
        )

    @classmethod
    def for_networks(
        cls, networks: nn.Module, device: str | None, precision: str | None, compiles: bool | None
    ) -> Hardware:
        """A network with wide layers sets `gains_from_half`, however few they are."""
        half = all(getattr(each, "gains_from_half", False) for each in networks.children())
        return cls.choose(device, precision, compiles, is_large(networks), half)

    def __str__(self) -> str:
        card = f" ({torch.cuda.get_device_name(self.device)})" if self.is_gpu else ""
        compiling = "compiled" if self.compiles else "not compiled"
        return f"{self.device}{card}, {self.precision}, {compiling}"

    @property
    def dtype(self) -> torch.dtype:
        return DTYPES[self.precision]

    @property
    def is_gpu(self) -> bool:
        return self.device.type == "cuda"

    def autocast(self) -> torch.autocast:
        # Cached casts would outlive the update in the middle of a step.
        return torch.autocast(self.device.type, self.dtype, self.precision != "fp32", False)

    @contextmanager
    def working(self, repeats: bool) -> Iterator[None]:
        """`repeats` says that the same shapes come often enough to repay cuDNN's search."""
        # Left alone, cuDNN would round fp32 to TF32's 10 bits.
        with (
            _cudnn_settings if self.is_gpu else nullcontext(),
            torch.backends.cudnn.flags(enabled=True, benchmark=repeats, allow_tf32=False),
            fusing(self.compiles and not self.is_gpu),
        ):
            yield


@contextmanager
def single_threaded(networks_too: bool) -> Iterator[None]:
    """While other threads have the cores. Idle helpers of small jobs would spin on them."""
    images, networks = cv2.getNumThreads(), torch.get_num_threads()
    cv2.setNumThreads(1)
    torch.set_num_threads(1 if networks_too else networks)
    try:
        yield
    finally:
        cv2.setNumThreads(images)
        torch.set_num_threads(networks)


@contextmanager
def a_core_each(tasks: int) -> Iterator[Workers]:
    """Turn PyTorch's threads into workers, because a small network's operations divide badly.

    With too few tasks to keep them busy, or inside another such block, the caller does the work.
    """
    count = torch.get_num_threads()
    if not (1 < count <= tasks and _thread_settings.acquire(blocking=False)):
        yield Workers(0)
        return
    try:
        with single_threaded(True), thread_workers(count) as threads:
            yield threads
    finally:
        _thread_settings.release()


def on_one_thread[Item](items: Iterator[Item], networks_too: bool) -> Iterator[Item]:
    """Make each item as in `single_threaded`, but leave the caller its own threads between them."""
    with closing(cast(Generator, items)):
        while True:
            with single_threaded(networks_too):
                made = list(islice(items, 1))
            if not made:
                return
            yield made[0]


def is_large(network: nn.Module) -> bool:
    return sum(parameter.numel() for parameter in network.parameters()) > _LARGE_NETWORK


def pick_device(name: str | None) -> torch.device:
    """Under torchrun, each process gets the GPU of its local rank."""
    kind, _, number = (name or ("cuda" if gpu_count() else "cpu")).partition(":")
    if kind == "cpu":
        return torch.device(kind)
    number = number or os.environ.get("LOCAL_RANK", "0")
    if kind != "cuda" or not number.isdigit():
        raise GazeError(f"--device {name} is not cpu, cuda or cuda:N.")
    if int(number) >= (count := gpu_count()):
        raise GazeError(f"There is no cuda:{number}: PyTorch sees {count} GPU(s).")
    require_working(int(number))
    return torch.device(kind, int(number))


def half_precision(device: torch.device) -> str:
    """The fastest precision that the hardware has instructions for. Emulation is far slower."""
    if device.type == "cuda":
        major, _ = torch.cuda.get_device_capability(device)
        return "bf16" if major >= 8 else "fp16" if major == 7 else "fp32"
    return "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"


def supports(device: torch.device, precision: str) -> bool:
    return precision in ["fp32", half_precision(device), *["fp16"] * (device.type == "cuda")]


def compiler_needs(device: torch.device) -> list[str]:
    """List what Inductor lacks here to build C++ for a CPU, or Triton's kernels for a GPU."""
    present = {
        "g++": shutil.which(os.environ.get("CXX", "g++")),
        "Python's headers (python3-dev)": Path(sysconfig.get_path("include"), "Python.h").exists(),
        "Triton": device.type != "cuda" or find_spec("triton"),
        "a Volta or newer GPU": device.type != "cuda" or half_precision(device) != "fp32",
    }
    return [name for name, found in present.items() if not found]


def can_compile(device: torch.device) -> bool:
    return not compiler_needs(device)
