"""A run's folder: whose it is, its checkpoint and its logs."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from gazeprep.errors import GazeError
from gazeprep.files import atomic, exclusive, write_json

from ..locations import MODEL_FILE

_OWN_FOLDERS = ("samples", "tensorboard")


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def model(self) -> Path:
        return self.path / MODEL_FILE

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.safetensors"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def config(self) -> Path:
        return self.path / "config.json"

    def stored_config(self) -> dict[str, Any] | None:
        """None if there is no run here, in which case nothing else may be here either."""
        if self.path.is_file():
            raise GazeError(f"{self.path} is a file. Give -o the name of a folder.")
        if not any(self.path.glob("[!.]*")):
            return None
        try:
            stored = json.loads(self.config.read_bytes())
            return {key: dict(stored[key]) for key in ("identity", "execution")}
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            raise GazeError(
                f"{self.path} holds files but no run. Choose another with -o."
            ) from None

    def resumed(self, identity: Mapping[str, Any], overwrite: bool) -> dict[str, Any] | None:
        """The configuration of the run to carry on, or None to start. Another run is an error."""
        stored = self.stored_config()
        if stored is None or overwrite:
            return None
        difference = _difference(stored["identity"], identity)
        if difference and (self.checkpoint.exists() or self.model.exists()):
            raise GazeError(
                f"{self.path} holds a run with another {difference}. "
                "Choose another folder with -o, or pass --overwrite."
            )
        return None if difference else stored

    @contextmanager
    def claimed(self, config: Mapping[str, Any], overwrite: bool) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        with exclusive(self.path / ".lock", self.path):
            if self.resumed(config["identity"], overwrite) is None:
                for file in (self.checkpoint, self.model, self.metrics):
                    file.unlink(missing_ok=True)
                for name in _OWN_FOLDERS:
                    shutil.rmtree(self.path / name, ignore_errors=True)
            for unfinished in self.path.glob(".*.tmp.*"):
                unfinished.unlink()
            write_json(self.config, config)
            yield

    def logged(self) -> list[dict[str, float]]:
        """A last line without its end was cut off by a crash."""
        text = self.metrics.read_text() if self.metrics.exists() else ""
        return [json.loads(line) for line in text.split("\n")[:-1]]


def _difference(old: Any, new: Any, name: str = "") -> str:
    if isinstance(old, dict) and isinstance(new, dict):
        found = (_difference(old.get(key), new.get(key), f"{name}.{key}") for key in old | new)
        return next(filter(None, found), "")
    return "" if old == new else f"{name[1:]} ({old!s:.40}, not {new!s:.40})"


class Log:
    """metrics.jsonl, TensorBoard and sample pictures. What came after the checkpoint is dropped."""

    def __init__(self, folder: RunFolder, resumed_at: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self._folder = folder
        kept = [record for record in folder.logged() if record["step"] <= resumed_at]
        with atomic(folder.metrics) as temporary:
            temporary.write_text("".join(json.dumps(record) + "\n" for record in kept))
        self._board = SummaryWriter(str(folder.path / "tensorboard"), purge_step=resumed_at + 1)

    def record(self, step: int, values: Mapping[str, float]) -> None:
        with self._folder.metrics.open("a") as file:
            file.write(json.dumps({"step": step, **values}) + "\n")
        for name, value in values.items():
            self._board.add_scalar(name, value, step)

    def picture(self, step: int, pixels: np.ndarray) -> None:
        with atomic(self._folder.path / "samples" / f"{step:07}.png") as temporary:
            Image.fromarray(pixels).save(temporary)
        self._board.add_image("samples", pixels, step, dataformats="HWC")

    def close(self) -> None:
        self._board.close()
