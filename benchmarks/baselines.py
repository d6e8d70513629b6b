"""FAZE's and ST-ED's full-width steps, and the few-shot test stage, beside plain PyTorch."""

import time
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

from cudaghr.experiments.few_shot.people import People
from cudaghr.experiments.few_shot.settings import FewShotConfig
from cudaghr.experiments.few_shot.study import calibrated_errors
from cudaghr.models.methods.faze_maml import BatchedMlp, MamlInit

from .measuring import row
from .networks import command, rendered_files, step_seconds

ROUNDS = 3
"""In turn, because a shared machine's speed drifts."""
_SETTINGS = {
    "faze": "batch_size = 8\nfewest_strips = 1\n",
    "sted": "batch_size = 8\n[loss_network]\nbatch_size = 2\n",
}


def baselines(scratch: Path) -> None:
    source, _ = rendered_files(scratch, people=20, frames=20)
    folder, config = scratch / "baselines/run", scratch / "baseline.toml"
    for method, settings in _SETTINGS.items():
        config.write_text(settings + "[task]\nbatch_size = 2\n")
        line = ("train", "--method", method, "--source", source, "--config", config)
        line += ("--task-steps", 1, "--log-every", 1, "--steps", 8)
        plain, ours = [], []
        for _ in range(ROUNDS):
            command(folder, *line, "--precision", "fp32", "--no-compile", PLAIN_LAYERS="1")
            plain.append(step_seconds(folder))
            command(folder, *line)
            ours.append(step_seconds(folder))
        ratios = np.divide(plain, ours)
        middle, note = ratios.argsort()[ROUNDS // 2], f"peer: plain fp32. Rounds: {ratios.round(1)}"
        row(f"Step of {method}, 8 pairs", ours[middle], "s", plain[middle], note)
    few_shot()


def few_shot() -> None:
    """15 people, 10 repeats and k = 9. The loop is timed on 5 of its 150 equal runs."""
    settings, count = FewShotConfig(shots=(9,)), 15 * 1500
    people = People(
        [f"p{n}" for n in range(15)],
        np.full(15, 1500),
        torch.randn(count, 6),
        F.normalize(torch.randn(count, 3)),
    )
    heads, start = BatchedMlp.fresh(1, 6, seed=0), time.perf_counter()
    calibrated_errors(heads, MamlInit(heads, (9,), None), people, settings)
    ours, start = time.perf_counter() - start, time.perf_counter()
    codes, directions = people.at(np.arange(9))
    for activation in [torch.nn.SELU(), torch.nn.ReLU()] * 5:
        network = torch.nn.Sequential(torch.nn.Linear(6, 64), activation, torch.nn.Linear(64, 3))
        descent = torch.optim.SGD(network.parameters(), settings.inner_rate)
        for _ in range(settings.adapt_steps):
            descent.zero_grad()
            F.cosine_similarity(network(codes), directions).acos().rad2deg().mean().backward()
            descent.step()
    row(
        "Few-shot test stage",
        ours,
        "s",
        30 * (time.perf_counter() - start),
        "peer: a loop over people and repeats",
    )
