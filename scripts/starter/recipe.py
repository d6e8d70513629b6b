"""The three trainings of `starter`."""

from pathlib import Path

import cudaghr

_NO_CHOOSING = {"equalized": False, "task": {"validate_every": 10**6}}
_WARP = {
    "networks": {"eye_widths": (48, 64, 96), "head_widths": (32, 48, 64)},
    "schedule": {"steps": 14_000, "rate": 2e-3},
    # The pairs are lined up and have one light, so their pixels teach enough, and most cheaply.
    "weights": {"perceptual": 0, "texture": 0, "consistency": 0, "coarse": 0.2},
    "relight": False,
    "target_share": 0,
}


def first_estimator(strips: Path, folder: Path) -> Path:
    settings = {"preset": "small", "config": _NO_CHOOSING, "steps": 5000}
    return cudaghr.train_estimator(strips, folder, **settings).folder


def warp(pairs: Path, folder: Path, estimator: Path) -> Path:
    settings = {"method": "warp", "preset": "small", "config": _WARP, "task_net": estimator}
    return cudaghr.train(pairs, None, folder, **settings).folder


def last_estimator(strips: Path, folder: Path, first: Path) -> Path:
    config = {"task": {"validate_every": 10**6, "schedule": {"rate": 2.5e-3}}}
    return cudaghr.train_estimator(strips, folder, init=first, steps=7000, config=config).folder
