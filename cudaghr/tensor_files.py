"""Tensors with a JSON description, as safetensors. Reading one never runs code."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from gazeprep.errors import GazeError
from gazeprep.files import atomic

VERSION = 1
_KEY = "gaze"


def write_tensors(path: Path, tensors: Mapping[str, Tensor], facts: Mapping[str, Any]) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    description = json.dumps({"format_version": VERSION, **facts})
    with atomic(path) as temporary:
        temporary.write_bytes(save(plain, {_KEY: description}))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            facts = json.loads((file.metadata() or {})[_KEY])
            if facts.pop("format_version") > VERSION:
                raise GazeError(f"{path} was written by a newer release. Upgrade gaze.")
            return {name: file.get_tensor(name) for name in file.keys()}, facts  # noqa: SIM118
    except SafetensorError, KeyError, ValueError:
        raise GazeError(
            f"{path} is damaged, or gaze did not write it. "
            "The authors' checkpoints go through `gaze import` first."
        ) from None


def steps_in(path: Path) -> int:
    """Of a model or a checkpoint, from its header alone. 0 if it is missing or damaged."""
    try:
        with safe_open(path, "pt") as file:
            return int(json.loads((file.metadata() or {})[_KEY])["steps"])
    except FileNotFoundError, SafetensorError, KeyError, ValueError, TypeError:
        return 0


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): t for key, t in tensors.items() if key.startswith(prefix)}
