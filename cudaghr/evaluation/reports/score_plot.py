"""The picture of `gaze score --plot`: an estimator's error by angle, and over the screen."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gazeprep.errors import printable
from gazeprep.files import atomic

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CELLS = (5, 3)


def plot_scores(path: Path, scores: dict[str, Any], shares: np.ndarray) -> None:
    """`shares` is (2, N, 2): where each strip's label and estimate fall, from 0 to 1 on screen."""
    from matplotlib.figure import Figure

    known = shares[:, np.isfinite(shares).all((0, 2))]
    rows = np.reshape(list(scores["by_angle"]), (2, 2)).tolist()
    figure = Figure((14 if known.size else 8, 5.5), layout="constrained")
    panels = figure.subplot_mosaic([row + ["screen"] * 3 * bool(known.size) for row in rows])
    most = max(
        each[key]
        for bins in scores["by_angle"].values()
        for each in bins
        for key in ("gaze_error", "constant_gaze_error")
    )
    for name, bins in scores["by_angle"].items():
        column = {key: np.array([each[key] for each in bins]) for key in bins[0]}
        axes, across = panels[name], column["degrees"]
        axes.plot(across, column["constant_gaze_error"], ".--", c="grey", label="constant guess")
        axes.plot(across, column["gaze_error"], label="model (area: strips)")
        axes.scatter(across, column["gaze_error"], 80 * column["strips"] / column["strips"].max())
        axes.set(xlabel=f"{name} (degrees)", ylim=(0, 1.1 * most))
        axes.grid(alpha=0.3)
    for row in rows:
        panels[row[0]].set_ylabel("gaze error (degrees)")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower left", ncols=2)
    if known.size:
        _screen(panels["screen"], *known)
    title = f"{scores['model']} on {scores['file']}: {scores['gaze_error']:.2f} degrees"
    figure.suptitle(printable(title), parse_math=False)
    with atomic(path) as temporary:
        figure.savefig(temporary)


def _screen(axes: Axes, true: np.ndarray, found: np.ndarray) -> None:
    """An arrow for each part of the screen, from its dots' mean to their estimates' mean."""
    axes.plot([0, 1, 1, 0, 0], [0, 0, 1, 1, 0], c="black")
    some = found[:: 1 + len(found) // 2000]
    axes.scatter(some[:, 0], some[:, 1], 6, alpha=0.3, label="estimates")
    cells = np.clip(true * _CELLS, 0, np.subtract(_CELLS, 1)).astype(int) @ (1, _CELLS[0])
    starts, ends = (
        np.array([points[cells == cell].mean(0) for cell in np.unique(cells)])
        for points in (true, found)
    )
    axes.scatter(starts[:, 0], starts[:, 1], c="black", label="where people looked")
    axes.quiver(*starts.T, *(ends - starts).T, angles="xy", scale_units="xy", scale=1, width=0.003)
    axes.set(xlim=(-0.3, 1.3), ylim=(1.3, -0.3), title="mean miss in each part of the screen")
    axes.set(xlabel="share of the screen's width", ylabel="share of its height")
    axes.legend(loc="lower right", ncols=2)
