"""A run's folder: whose it is, its checkpoint and its logs."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from gazeprep.errors import GazeError
from gazeprep.files import atomic, exclusive, write_json

from ..locations import CONFIG_FILE, MODEL_FILE
from ..models.bundle import short_hash
from ..tensor_files import steps_in

_CHECKPOINT, _METRICS = "checkpoint.safetensors", "metrics.jsonl"
_CONTENTS = (MODEL_FILE, _CHECKPOINT, _METRICS, "samples", "tensorboard", CONFIG_FILE)
_ARRIVING = ".arriving"
"""A finished replacement, while its files move up one by one."""


class Occupied(GazeError):
    """A folder holds trained weights that the run cannot carry on from."""

    def __init__(self, problem: str) -> None:
        super().__init__(f"{problem} Choose another folder with -o, or pass --overwrite.")
        self.problem = problem


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def model(self) -> Path:
        return self._file(MODEL_FILE)

    @property
    def checkpoint(self) -> Path:
        return self._file(_CHECKPOINT)

    @property
    def metrics(self) -> Path:
        return self._file(_METRICS)

    @property
    def config(self) -> Path:
        return self._file(CONFIG_FILE)

    def _file(self, name: str) -> Path:
        arriving = self.path / _ARRIVING / name
        return arriving if arriving.exists() else self.path / name

    def stored_config(self) -> dict[str, Any] | None:
        """None if there is no run here, in which case nothing else may be here either."""
        if self.path.is_file():
            raise GazeError(f"{self.path} is a file. Give -o the name of a folder.")
        if not any(self.path.glob("[!.]*")):
            return None
        try:
            stored = json.loads(self.config.read_bytes())
            return {key: dict(stored[key]) for key in ("identity", "execution")}
        except FileNotFoundError, ValueError, KeyError, TypeError:
            raise GazeError(
                f"{self.path} holds files but no run. Choose another with -o."
            ) from None

    def resumed(self, identity: Mapping[str, Any]) -> dict[str, Any] | None:
        """The stored configuration, if it is that of the same run."""
        stored = self.stored_config()
        return None if not stored or _difference(stored["identity"], identity) else stored

    def destination(self, identity: Mapping[str, Any], until: int, overwrite: bool) -> RunFolder:
        """Where that run trains: here, or in a subfolder until it can replace what is here."""
        stored, aside = self.stored_config(), self.path / f"partial-{short_hash(identity)}"
        if not (stored and (self.checkpoint.exists() or self.model.exists())):
            return RunFolder(aside) if aside.exists() else self
        if difference := _difference(stored["identity"], identity):
            problem = f"{self.path} holds a run with another {difference}."
        elif steps_in(self.checkpoint) or steps_in(self.model) >= until:
            return self
        else:
            problem = f"{self.checkpoint} is missing or damaged, so this run cannot go further."
            if steps := steps_in(self.model):
                problem += f" A new run can start from its model of step {steps:,} with --init."
        if not overwrite:
            raise Occupied(problem)
        return RunFolder(aside)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other runs out, and clear up after one that was killed."""
        with exclusive(self.path / ".lock", self.path):
            self._move_in()
            for own in ("", "samples/", "partial-*/", "partial-*/samples/"):
                for unfinished in list(self.path.glob(f"{own}.{'[0-9a-f]' * 16}*.tmp.*")):
                    unfinished.unlink()
            yield

    def tidy(self) -> None:
        """For a finished run that others may be reading, or that may be read-only."""
        if (self.path / ".lock").exists():
            with suppress(GazeError, OSError), self.claimed():
                pass

    def begin(self, config: Mapping[str, Any]) -> None:
        if not self.checkpoint.exists():
            for name in _CONTENTS[2:-1]:
                _remove(self.path / name)
        write_json(self.config, config)

    def replace_by(self, finished: RunFolder) -> None:
        """Files that are no part of a run stay. After a kill, `claimed` completes the move."""
        for name in _CONTENTS:
            if not (finished.path / name).exists():
                _remove(self.path / name)
        finished.path.rename(self.path / _ARRIVING)
        self._move_in()

    def _move_in(self) -> None:
        arriving = self.path / _ARRIVING
        if arriving.exists():
            for new in filter(Path.exists, (arriving / name for name in _CONTENTS)):
                if new.is_dir():
                    _remove(self.path / new.name)
                new.replace(self.path / new.name)
            for other in [*self.path.glob(f"partial-{'[0-9a-f]' * 10}"), arriving]:
                _remove(other)

    def logged(self) -> list[dict[str, float]]:
        """Without the lines that a crash or an editor has damaged."""
        records = []
        for line in self.metrics.read_bytes().splitlines() if self.metrics.exists() else ():
            with suppress(ValueError, KeyError, TypeError):
                record = json.loads(line)
                if record["step"] > 0 and all(isinstance(v, int | float) for v in record.values()):
                    records.append(record)
        return records


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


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
