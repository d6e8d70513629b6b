"""What the adapters of other projects' checkpoints share."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor

DENSENET_KEYS = {
    r"initial\.conv(\d)": lambda m: f"stem.{int(m[1]) - 1}",
    r"block(\d)\.compo(\d)\.conv": lambda m: f"blocks.{int(m[1]) - 1}.{int(m[2]) - 1}",
    r"trans(\d)\.composite\.conv": lambda m: f"downs.{int(m[1]) - 1}",
    r"trans(\d)\.conv": lambda m: f"ups.{int(m[1]) - 1}",
    r"last\.conv(\d)": lambda m: f"tail.{int(m[1]) - 1}",
}


@dataclass(frozen=True)
class Converted:
    """A checkpoint under our names, with the fields of its card."""

    description: str
    tensors: dict[str, Tensor]
    card: dict[str, Any]


def renamed(key: str, renames: Mapping[str, Any]) -> str:
    for pattern, replacement in renames.items():
        key = re.sub(pattern, replacement, key)
    return key


def dense_weights(stored: Mapping[str, Tensor], encoder: str) -> dict[str, Tensor]:
    """Give the DenseNet parts our names and layout. Other keys stay as they are."""
    tensors = {}
    for key, tensor in stored.items():
        if key.startswith("decoder.block") and tensor.ndim == 4:  # Transposed, with stride 1.
            tensor = tensor.transpose(0, 1).flip(2, 3)
        tensors[re.sub(r"^encoder\.", f"{encoder}.", renamed(key, DENSENET_KEYS))] = tensor
    return tensors


def is_weights(value: Any) -> bool:
    return isinstance(value, Mapping) and all(
        isinstance(key, str) and isinstance(tensor, Tensor) for key, tensor in value.items()
    )
