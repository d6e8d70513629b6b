"""Checkpoints of CUDA-GHR's and FAZE's authors. Their key names appear here and nowhere else."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gazeprep.errors import GazeError
from gazeprep.files import AnyPath, creating, refuse_input

from .config import EstimatorNetwork, Networks
from .locations import refuse_models
from .model_file import Bundle, Card
from .networks.dted import DtedNetworks
from .networks.pretrained import from_torchvision_resnet
from .personal.heads import Heads
from .personal.meta import Starts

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
_DENSE = {
    r"initial\.conv(\d)": lambda m: f"stem.{int(m[1]) - 1}",
    r"block(\d)\.compo(\d)\.conv": lambda m: f"blocks.{int(m[1]) - 1}.{int(m[2]) - 1}",
    r"trans(\d)\.composite\.conv": lambda m: f"downs.{int(m[1]) - 1}",
    r"trans(\d)\.conv": lambda m: f"ups.{int(m[1]) - 1}",
    r"last\.conv(\d)": lambda m: f"tail.{int(m[1]) - 1}",
}
_DTED = {
    "^fc_enc": "encoder.head",
    "^fc_dec": "expand",
    "^gaze1": "gaze_head.0",
    "^gaze2": "gaze_head.2",
}
_FEW_SHOT = ("layer01.weights", "layer01.bias", "layer02.weights", "layer02.bias")
_RENAMES = {
    **_DENSE,
    r"^encoder_\.": "trunk.",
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
    return f"{_PARTS[part]}.{_renamed(key, _RENAMES)}"


def _renamed(key: str, renames: Mapping[str, Any]) -> str:
    for pattern, replacement in renames.items():
        key = re.sub(pattern, replacement, key)
    return key


def import_checkpoint(
    checkpoint: AnyPath, output: AnyPath, overwrite: bool = False, task_net: AnyPath | None = None
) -> str:
    """Write it as a weights file, and say what it was. FAZE has no task network but `task_net`."""
    path, output = Path(checkpoint), Path(output)
    refuse_input(output, path)
    refuse_models(output, task_net)
    with creating({output: ("-o", ())}, overwrite):
        return _import(path, output, task_net)


def _import(path: Path, output: Path, task_net: AnyPath | None) -> str:
    stored = _unpickled(path)
    if _is_weights(stored):
        stored = {key.removeprefix("module."): tensor for key, tensor in stored.items()}
    if _is_weights(stored) and "fc_enc.weight" in stored:
        _dted(stored, path, Bundle.read(task_net) if task_net else None).save(output)
        return "FAZE's DT-ED"
    if task_net:
        raise GazeError(f"--task-net is only for FAZE's DT-ED, which {path} is not.")
    if _is_weights(stored) and set(stored) == set(_FEW_SHOT):
        heads = Heads(*(stored[key].detach().float()[None] for key in _FEW_SHOT))
        if [part.shape for part in heads] != [part.shape for part in Heads.fresh(1, 6, 0)]:
            raise GazeError(f"{path} does not have the shapes of FAZE's few-shot network.")
        Starts(heads, (), None).save(output)
        return "FAZE's few-shot start"
    bundle = _cudaghr(_parts(stored, path), path)
    bundle.save(output)
    return "CUDA-GHR with its task network" if bundle.card.networks else "a task network"


def _cudaghr(parts: dict[str, Mapping[str, Tensor]], path: Path) -> Bundle:
    is_whole = set(parts) != {"task_net"}
    card = Card(
        method="cudaghr" if is_whole else "estimator",
        estimator=EstimatorNetwork(),
        networks=Networks().model_dump(mode="json") if is_whole else None,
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
    return bundle.fill(tensors, path)


def dense_weights(stored: Mapping[str, Tensor], encoder: str) -> dict[str, Tensor]:
    """With the DenseNet parts of FAZE or ST-ED as ours. Other keys stay as they are."""
    tensors = {}
    for key, tensor in stored.items():
        if key.startswith("decoder.block") and tensor.ndim == 4:  # Transposed, with stride 1.
            tensor = tensor.transpose(0, 1).flip(2, 3)
        tensors[re.sub(r"^encoder\.", f"{encoder}.", _renamed(key, _DENSE))] = tensor
    return tensors


def _dted(stored: Mapping[str, Tensor], path: Path, task: Bundle | None) -> Bundle:
    card = Card(
        method="faze",
        estimator=task.card.estimator if task else None,
        networks=DtedNetworks().model_dump(mode="json"),
        pose_source="faze",
        seen=task.card.seen if task else (),
        imported=True,
    )
    tensors = {
        f"redirector.{_renamed(key, _DTED)}": t
        for key, t in dense_weights(stored, "encoder.trunk").items()
    }
    if task and task.card.estimator:
        tensors |= task.estimator.state_dict(prefix="estimator.")
    return Bundle(card).fill(tensors, path)


def _unpickled(path: Path) -> Any:
    with path.open("rb") as file:
        try:
            return torch.load(file, "cpu", weights_only=True)
        except Exception:  # The unpickler raises whatever the bytes lead it to.
            raise GazeError(
                f"{path} is damaged, or is not a PyTorch file of plain tensors. "
                "Files that need code to load are never opened."
            ) from None


def _parts(stored: Any, path: Path) -> dict[str, Mapping[str, Tensor]]:
    if _is_weights(stored) and any("resnet50." in key for key in stored):
        return {"task_net": stored}
    parts = {part: stored.get(part) for part in _PARTS} if isinstance(stored, Mapping) else {}
    found = {part: weights for part, weights in parts.items() if weights and _is_weights(weights)}
    if not found:
        raise GazeError(f"{path} is not a checkpoint of CUDA-GHR, of its task network or of FAZE.")
    return found


def _is_weights(value: Any) -> bool:
    return isinstance(value, Mapping) and all(
        isinstance(key, str) and isinstance(tensor, Tensor) for key, tensor in value.items()
    )
