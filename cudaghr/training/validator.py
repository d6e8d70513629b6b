"""Scores during training, in which a fooled task network shows as a gap between two judges."""

import numpy as np

from ..data.datasets import Strips
from ..data.pairs import Density
from ..evaluation.measures import drawn_by, errors_of, one_at_a_time, read
from ..inference.model import Model
from ..models.bundle import Bundle
from ..runtime.hardware import Hardware

_STRIPS = 48


class Validator:
    def __init__(self, bundle: Bundle, judge: Model, seen: Strips, density: Density) -> None:
        self._bundle, self._judge = bundle, judge
        self._pixels = seen.pixels(seen.spread(_STRIPS))
        self._equalized = seen.equalized
        self._wanted = density.draw(_STRIPS, np.random.default_rng(0))

    def __call__(self, hardware: Hardware) -> dict[str, float]:
        model = Model(self._bundle, Hardware(hardware.device, hardware.precision))
        scores: dict[str, float] = {}
        drawn = drawn_by(model, self._pixels, one_at_a_time(self._wanted), self._equalized)
        for name, judge in (("task", model), ("judge", self._judge)):
            gaze, head, *_ = errors_of(read(judge, *drawn), self._wanted).mean(0).tolist()
            scores[f"{name}_gaze_error"] = gaze
            if "head" in model.card.abilities:
                scores[f"{name}_head_error"] = head
        return scores
