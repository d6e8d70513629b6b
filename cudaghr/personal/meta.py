"""Meta-learning a start for each number of calibration strips, all at once, and storing them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gazeprep.errors import GazeError
from gazeprep.progress import progress_bar

from ..tensor_files import read_tensors, write_tensors
from .heads import Heads
from .people import People
from .settings import FewShot

TASKS = 5
STARTS_FILE = "starts.safetensors"


def outer_loss(heads: Heads, codes: Tensor, directions: Tensor, settings: FewShot) -> Tensor:
    """For (tasks, strips, ...) draws: head i's support is the first `shots[i]`, its query last."""
    shots = torch.tensor(settings.shots, device=codes.device)[:, None]
    shares = (torch.arange(max(settings.shots), device=codes.device) < shots) / shots

    def errors(networks: Heads, tasks: slice, strips: slice) -> Tensor:
        inputs = (
            values[tasks, strips].flatten(0, 1).expand(len(shots), -1, -1)
            for values in (codes, directions)
        )
        return networks.errors(*inputs)  # type: ignore[arg-type]

    def support(tasks: slice) -> Tensor:
        found = errors(heads, tasks, slice(shares.shape[1]))
        return (found.unflatten(1, (-1, shares.shape[1])) * shares[:, None]).sum()

    def query(loss: Tensor, task: slice) -> Tensor:
        adapted = heads.stepped(loss, settings.inner_rate)
        return errors(adapted, task, slice(-settings.query, None)).mean(1).sum()

    each = [slice(task, task + 1) for task in range(len(codes))]
    if settings.rule == "textbook":
        return torch.stack([query(support(task), task) for task in each]).sum()
    # In the released code, gradients pile up over the tasks, and only the last one's query counts.
    piled = support(slice(None))
    return piled + query(piled, each[-1])


def meta_train(people: People, settings: FewShot, progress: bool = False) -> Heads:
    fresh = Heads.fresh(len(settings.shots), people.codes.shape[1], settings.seed)
    heads = Heads(*(part.to(people.codes.device).requires_grad_() for part in fresh))
    adam, rng = (
        torch.optim.Adam(heads, settings.meta_rate, fused=True),
        np.random.default_rng(settings.seed),
    )
    size, starts = max(settings.shots) + settings.query, people.starts
    with progress_bar("meta-training", settings.meta_steps, "step", progress) as bar:
        for _ in range(settings.meta_steps):
            chosen = rng.integers(len(starts), size=TASKS)
            rows = np.array(
                [starts[at] + rng.choice(people.counts[at], size, replace=False) for at in chosen]
            )
            adam.zero_grad()
            outer_loss(heads, *people.at(rows), settings).backward()
            adam.step()
            bar.update()
    return Heads(*(part.detach() for part in heads))


@dataclass(frozen=True)
class Starts:
    heads: Heads
    shots: tuple[int, ...]
    """The k of each head. Empty for an imported one, which does not say."""
    encoder: str | None
    """The digest of the DT-ED whose codes they take. None for an imported one."""

    def nearest(self, shots: int, copies: int) -> Heads:
        which = min(range(len(self.shots)), key=lambda at: abs(self.shots[at] - shots), default=0)
        return self.heads.copies(which, copies)

    def save(self, path: Path) -> None:
        write_tensors(path, self.heads._asdict(), {"shots": self.shots, "encoder": self.encoder})

    @classmethod
    def read(cls, path: Path, encoder: str, is_imported: bool) -> "Starts":
        """From that file, or from the folder that `gaze few-shot` wrote."""
        file = path / STARTS_FILE if path.is_dir() else path
        tensors, facts = read_tensors(file) if file.is_file() else ({}, {})
        if set(tensors) != set(Heads._fields):
            raise GazeError(f"{path} holds no few-shot starts. `gaze few-shot MODEL` makes them.")
        if facts["encoder"] != encoder and not (facts["encoder"] is None and is_imported):
            raise GazeError(
                f"{path} was learned on the codes of another model. Run `gaze few-shot`."
            )
        return cls(Heads(**tensors), tuple(facts["shots"]), facts["encoder"])
