"""Draws conventions.png."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from gazeprep.geometry.arrows import with_arrows
from gazeprep.inspection.report import LABELS
from gazeprep.synth.datasets import person_and_rng
from gazeprep.synth.render import render
from gazeprep.synth.scene import DAYLIGHT, Scene

figure = Figure((10, 4.2), layout="constrained")
panels = figure.subplot_mosaic([["axes", f"+{name}", f"-{name}"] for name in LABELS])
person, _ = person_and_rng("strips", 2, 0)
for index, name in enumerate(LABELS):
    for sign, degrees in (("+", 22), ("-", -22)):
        labels = np.radians(degrees) * np.eye(4)[index]
        strip = render(person, Scene.strip(labels, DAYLIGHT, seed=1))
        panels[sign + name].imshow(with_arrows(strip, labels))
        panels[sign + name].set_title(f"{name} {degrees:+}°", fontsize=10)
ARROWS = {"x": (1, 0), "y": (0, -1), "z, into the scene": (0.55, 0.55)}
ARROWS |= {"+ pitch": (0, 1), "+ yaw": (-1, 0)}
for name, tip in ARROWS.items():
    colour = "darkorange" if name.startswith("+") else "black"
    style = {"arrowstyle": "<-", "color": colour, "linewidth": 2}
    panels["axes"].annotate(
        name, (0, 0), tip, arrowprops=style, color=colour, ha="center", va="center"
    )
panels["axes"].set(xlim=(-1.3, 1.3), ylim=(-1.2, 1.2), aspect=1, title="As the image is viewed")
for panel in panels.values():
    panel.set_axis_off()
figure.savefig(Path(__file__).with_name("conventions.png"), dpi=90)
