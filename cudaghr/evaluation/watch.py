"""Scores during training, in which a fooled task network shows as a gap between two judges."""

import numpy as np

from ..hardware import Hardware
from ..model import Model
from ..model_file import Bundle
from ..training.strips import Strips
from .measures import errors_of, one_at_a_time, read
from .pairs import Density

_STRIPS = 48


class Watch:
    def __init__(self, bundle: Bundle, judge: Model, seen: Strips, density: Density) -> None:
        self._bundle, self._judge = bundle, judge
        self._pixels = seen.pixels(seen.spread(_STRIPS))
        self._wanted = density.draw(_STRIPS, np.random.default_rng(0))

    def __call__(self, hardware: Hardware) -> dict[str, float]:
        model = Model(self._bundle, Hardware(hardware.device, hardware.precision))
        scores: dict[str, float] = {}
        drawn = model.variants(self._pixels, one_at_a_time(self._wanted), equalized=True)
        for name, judge in (("task", model), ("judge", self._judge)):
            gaze, head, *_ = errors_of(read(judge, drawn), self._wanted).mean(0).tolist()
            scores |= {f"{name}_gaze_error": gaze, f"{name}_head_error": head}
        return scores
