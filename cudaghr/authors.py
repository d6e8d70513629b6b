"""Checkpoints of CUDA-GHR's authors. Their key names appear here and nowhere else."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gazeprep.errors import GazeError
from gazeprep.files import AnyPath, refuse_existing

from .config import EstimatorNetwork, Networks
from .model_file import Bundle, Card
from .networks.pretrained import from_torchvision_resnet

_PARTS = {
    "image_encoder": "redirector.appearance",
    "gaze_encoder": "redirector.gaze",
    "generator": "redirector.generator",
    "source_discriminator": "critics.source",
    "target_discriminator": "critics.target",
    "latent_discriminator": "critics.latent",
    "task_net": "estimator",
}
_UNUSED = r"learned_input_layer\.weight|map_3d.*instance_norm_2d|map_2d.*instance_norm_3d"
_RENAMES = {
    r"^encoder_\.initial\.conv(\d)": lambda m: f"trunk.stem.{int(m[1]) - 1}",
    r"^encoder_\.block(\d)\.compo(\d)\.conv": lambda m: (
        f"trunk.blocks.{int(m[1]) - 1}.{int(m[2]) - 1}"
    ),
    r"^encoder_\.trans(\d)\.composite\.conv": lambda m: f"trunk.downs.{int(m[1]) - 1}",
    r"^fc_appearance": "head",
    r"^map\.6": "last",
    r"^map\.(\d)": lambda m: f"hidden.{int(m[1]) // 2}",
    r"^conv(\d)": lambda m: f"convs.{int(m[1]) - 1}",
    r"^learned_input_layer\.bias": "constant",
    r"^map_3d_0": "coarse",
    r"^map_3d_1": "fine",
    r"^map_3d_post\.(\d)": lambda m: f"mixing.{int(m[1]) // 2}",
    r"^projection_conv\.0": "projection",
    r"^projection_conv\.1": "projection_norm",
    r"^map_2d_(\d)": r"drawing.\1",
    r"^map_final": "colour",
    r"\.map_[23]d\.0": ".conv",
    r"\.adain\.adain_mlp": ".style",
    r"\.adain\.instance_norm_[23]d": ".norm",
    r"^resnet50\.(.*)": lambda m: from_torchvision_resnet(m[1]),
}


def our_name(part: str, key: str) -> str | None:
    """None for a tensor that they store and never use."""
    key = key.removeprefix("module.")
    if re.match(_UNUSED, key):
        return None
    for pattern, replacement in _RENAMES.items():
        key = re.sub(pattern, replacement, key)  # type: ignore[call-overload]
    return f"{_PARTS[part]}.{key}"


def import_checkpoint(checkpoint: AnyPath, output: AnyPath, overwrite: bool = False) -> Card:
    """Write their whole checkpoint, or their task network's, as a weights file."""
    path, output = Path(checkpoint), Path(output)
    refuse_existing(output, overwrite)
    if output.exists() and output.samefile(path):
        raise GazeError(f"-o {output} is the checkpoint itself. Choose another name.")
    parts = _parts(path)
    is_whole = set(parts) != {"task_net"}
    card = Card(
        method="cudaghr" if is_whole else "estimator",
        estimator=EstimatorNetwork(),
        networks=Networks() if is_whole else None,
        pose_source="faze",
        imported=True,
    )
    tensors = {
        name: tensor
        for part, weights in parts.items()
        for key, tensor in weights.items()
        if (name := our_name(part, key))
    }
    bundle, constant = Bundle(card), "redirector.generator.constant"
    if is_whole and constant in tensors:
        wanted = bundle.redirector.generator.constant
        if tensors[constant].numel() == wanted.numel():
            tensors[constant] = tensors[constant].reshape(wanted.shape)
    bundle.fill(tensors, path).save(output)
    return card


def _parts(path: Path) -> dict[str, Mapping[str, Tensor]]:
    with path.open("rb") as file:
        try:
            stored = torch.load(file, "cpu", weights_only=True)
        except Exception:  # The unpickler raises whatever the bytes lead it to.
            raise GazeError(
                f"{path} is damaged, or is not a PyTorch file of plain tensors. "
                "Files that need code to load are never opened."
            ) from None
    if _is_weights(stored) and any("resnet50." in key for key in stored):
        return {"task_net": stored}
    parts = {part: stored.get(part) for part in _PARTS} if isinstance(stored, Mapping) else {}
    found = {part: weights for part, weights in parts.items() if weights and _is_weights(weights)}
    if not found:
        raise GazeError(
            f"{path} is not a checkpoint of CUDA-GHR's authors, or of their task network."
        )
    return found


def _is_weights(value: Any) -> bool:
    return isinstance(value, Mapping) and all(
        isinstance(key, str) and isinstance(tensor, Tensor) for key, tensor in value.items()
    )
