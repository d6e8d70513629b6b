"""Meta-learning a start for each number of calibration strips, all at once, and storing them."""

import time
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gazeprep.progress import progress_bar

from ...models.methods.faze_maml import BatchedMlp
from ...tensor_files import read_tensors, steps_in, under, write_tensors
from ...training.loop import SAVE_SECONDS, Pace, Stopped, stop_requests
from .people import People
from .settings import FewShotConfig

TASKS = 5


def outer_loss(
    heads: BatchedMlp, codes: Tensor, directions: Tensor, settings: FewShotConfig
) -> Tensor:
    """For (tasks, strips, ...) draws: head i's support is the first `shots[i]`, its query last."""
    shots = torch.tensor(settings.shots, device=codes.device)[:, None]
    shares = (torch.arange(max(settings.shots), device=codes.device) < shots) / shots

    def errors(networks: BatchedMlp, tasks: slice, strips: slice) -> Tensor:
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


def meta_train(
    people: People,
    settings: FewShotConfig,
    pace: Pace | None = None,
    checkpoint: Path | None = None,
) -> BatchedMlp:
    """With a `checkpoint`, it saves and resumes as the training loop does."""
    pace = pace or Pace(progress=False)
    fresh = BatchedMlp.fresh(len(settings.shots), people.codes.shape[1], settings.seed)
    heads = BatchedMlp(*(part.to(people.codes.device).requires_grad_() for part in fresh))
    adam = torch.optim.Adam(heads, settings.meta_rate, fused=True)
    rng = np.random.default_rng(settings.seed)
    done = _restore(checkpoint, heads, adam, rng) if checkpoint and steps_in(checkpoint) else 0
    size, starts, until = max(settings.shots) + settings.query, people.starts, settings.meta_steps
    saved_at = time.monotonic()
    with (
        progress_bar("meta-training", until, "step", pace.progress, done) as bar,
        stop_requests() as signalled,
    ):
        for steps in range(done + 1, until + 1):
            chosen = rng.integers(len(starts), size=TASKS)
            rows = np.array(
                [starts[at] + rng.choice(people.counts[at], size, replace=False) for at in chosen]
            )
            adam.zero_grad()
            outer_loss(heads, *people.at(rows), settings).backward()
            adam.step()
            bar.update()
            stops, due = signalled.is_set(), time.monotonic() - saved_at > SAVE_SECONDS
            if checkpoint and (stops or due or pace.saves_at(steps, until)):
                _save(checkpoint, heads, adam, rng, steps)
                saved_at = time.monotonic()
            if stops:
                raise Stopped(steps) if checkpoint else KeyboardInterrupt
    return BatchedMlp(*(part.detach() for part in heads))


def _save(
    path: Path, heads: BatchedMlp, adam: torch.optim.Adam, rng: np.random.Generator, steps: int
) -> None:
    tensors = heads._asdict()
    for name, part in heads._asdict().items():
        tensors |= {f"{name}.{kind}": value for kind, value in adam.state[part].items()}
    write_tensors(path, tensors, {"steps": steps, "random": rng.bit_generator.state})


def _restore(
    path: Path, heads: BatchedMlp, adam: torch.optim.Adam, rng: np.random.Generator
) -> int:
    tensors, facts = read_tensors(path)
    for name, part in heads._asdict().items():
        part.detach().copy_(tensors[name])
        moments = under(f"{name}.", tensors)
        adam.state[part] = {kind: t.to(part.device, copy=True) for kind, t in moments.items()}
    rng.bit_generator.state = facts["random"]
    return facts["steps"]
