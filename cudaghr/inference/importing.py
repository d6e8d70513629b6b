"""The whole of `gaze import`."""

from pathlib import Path
from typing import Any

import torch

from gazeprep.errors import GazeError
from gazeprep.files import AnyPath, creating, refuse_input

from ..locations import refuse_models
from ..models.bundle import Bundle, ModelLike
from ..models.card import Card
from ..models.checkpoints import is_weights
from ..models.methods.faze_maml import adapt_start
from ..models.registry import ADAPTERS


def import_checkpoint(
    checkpoint: AnyPath, output: AnyPath, overwrite: bool = False, task_net: ModelLike | None = None
) -> str:
    """Convert a checkpoint of the papers' authors to a model file, and say what it held.

    `task_net` is a model whose task network is added, for a checkpoint that has none.
    No code in the checkpoint is ever run.
    """
    path, output = Path(checkpoint), Path(output)
    refuse_input(output, path)
    refuse_models(output, task_net)
    with creating({output: ("-o", ())}, overwrite):
        stored = _unpickled(path)
        if is_weights(stored):
            stored = {key.removeprefix("module."): tensor for key, tensor in stored.items()}
        found = next(filter(None, (adapt(stored) for adapt in ADAPTERS)), None)
        if task_net and (not found or "estimator" in found.card):
            raise GazeError(f"--task-net is only for a redirector with none, which {path} is not.")
        if start := adapt_start(stored):
            start.save(output)
            return "a few-shot start"
        if not found:
            raise GazeError(f"{path} is not a checkpoint of the papers' authors that gaze knows.")
        fields: dict[str, Any] = {"estimator": None, "imported": True} | found.card
        tensors = found.tensors
        if task_net and (task := Bundle.read(task_net)).card.estimator:
            task.card.require_input(Card(**fields), "--task-net")
            fields |= {"estimator": task.card.estimator, "seen": task.card.seen}
            tensors = tensors | task.estimator.state_dict(prefix="estimator.")
        Bundle(Card(**fields)).fill(tensors, path).save(output)
        return found.description


def _unpickled(path: Path) -> Any:
    with path.open("rb") as file:
        try:
            return torch.load(file, "cpu", weights_only=True)
        except Exception:  # The unpickler raises whatever the bytes lead it to.
            raise GazeError(
                f"{path} is damaged, or is not a PyTorch file of plain tensors. "
                "Files that need code to load are never opened. One from before PyTorch 1.6 may "
                "need PyTorch 2.10."
            ) from None
