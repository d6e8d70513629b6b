"""Whether this machine has an NVIDIA GPU, and whether the installed PyTorch can use it."""

import os
import re
import shutil
import subprocess
from functools import cache

from ..errors import GazeError

_DRIVER_FOR_CUDA_12, _DRIVER_FOR_CUDA_13 = 525, 580
_OLDEST_FOR_CUDA_13 = (7, 5)
_INSTALL = "pip install --force-reinstall torch torchvision --index-url https://download.pytorch.org/whl/{}"
_OTHERWISE = "To work without it, pass --device cpu or set CUDA_VISIBLE_DEVICES=-1."


@cache
def driver() -> str | None:
    """Return the driver's version, if it has a GPU that this process is meant to see."""
    is_hidden = not re.match(r"\d|GPU-|MIG-", os.environ.get("CUDA_VISIBLE_DEVICES", "0"))
    if is_hidden or not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True).stdout
    if "version mismatch" in answer:
        raise GazeError(f"NVIDIA's driver has changed, and needs a reboot. {_OTHERWISE}")
    return version[0] if (version := re.match(r"\d+\.[\d.]+", answer)) else None


def gpu_count() -> int:
    """Count the GPUs. One that PyTorch cannot reach is an error, and not a slow run on the CPU."""
    import torch

    if torch.cuda.is_available():
        return torch.cuda.device_count()
    if not (version := driver()):
        return 0
    major = int(version.partition(".")[0])
    remedy = f"Run `{_INSTALL.format('cu130' if major >= _DRIVER_FOR_CUDA_13 else 'cu126')}`."
    if major < _DRIVER_FOR_CUDA_12:
        remedy = f"It needs driver {_DRIVER_FOR_CUDA_12} or newer."
    raise GazeError(
        f"This machine has a GPU with driver {version}, which PyTorch {torch.__version__} "
        f"cannot use. {remedy} {_OTHERWISE}"
    )


@cache
def require_working(index: int) -> None:
    """Run one kernel, which fails on a GPU that this build of PyTorch has no code for."""
    import torch

    try:
        torch.ones(1, device=f"cuda:{index}").item()
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        if "no kernel image" not in cause:
            raise GazeError(f"cuda:{index} cannot be used ({cause}). {_OTHERWISE}") from error
        is_old = torch.cuda.get_device_capability(index) < _OLDEST_FOR_CUDA_13
        raise GazeError(
            f"PyTorch {torch.__version__} has no code for the {torch.cuda.get_device_name(index)}. "
            f"Run `{_INSTALL.format('cu126' if is_old else 'cu130')}`. {_OTHERWISE}"
        ) from error
