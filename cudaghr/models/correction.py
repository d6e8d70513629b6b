"""One person's correction to an estimator's gaze, as a Gaussian process over its last features."""

import math

import torch
from torch import Tensor, nn

# The prior's deviations, chosen on Columbia's people 41 to 50.
_OFFSET, _BEND, _NOISE = map(math.radians, (6, 4, 1.4))
_GAIN = 0.15
_REACH, _LEAST_REACH = 1.6, 0.05
"""How far a bend extends: in the samples' spread, and at least in their features' length."""
_OUTLIER, _ROUNDS = math.radians(4), 5
"""A sample that is missed by this much counts half, since people do look away from a dot."""


class GazeCorrection(nn.Module):
    """It gives pitch and yaw an offset and a gain, and bends them for strips like each sample.

    It takes rows of an estimator's four angles followed by its features, and returns (N, 2) gaze.
    The bends fade, so for a strip unlike every sample only the offset and the gain are left.
    """

    middle: Tensor
    reach: Tensor
    samples: Tensor
    bends: Tensor
    gain: Tensor
    offset: Tensor

    def __init__(self, count: int, features: int) -> None:
        super().__init__()
        shapes = {"middle": (features,), "samples": (count, features), "bends": (count, 2)}
        for name, shape in (shapes | {"reach": (1,), "gain": (2,), "offset": (2,)}).items():
            self.register_buffer(name, torch.zeros(shape))

    def forward(self, readings: Tensor) -> Tensor:
        with torch.autocast(readings.device.type, enabled=False):
            bend = self._likeness(readings[:, 4:]) @ self.bends
        return self.offset + self.gain * readings[:, :2] + bend

    def _likeness(self, features: Tensor) -> Tensor:
        """exp(-distance^2 / 2) to each sample, without a tensor of every difference."""
        points, samples = (features - self.middle) / self.reach, self.samples
        lengths = points.square().sum(1, keepdim=True) + samples.square().sum(1)
        return (points @ samples.T - lengths / 2).exp()

    @classmethod
    def fitted(cls, readings: Tensor, gaze: Tensor, only_offset: bool = False) -> GazeCorrection:
        """Return the posterior mean, for some readings and their (N, 2) true gaze."""
        read, features = readings[:, :2].double(), readings[:, 4:].double()
        fit = cls(*features.shape)
        fit.middle = features.mean(0)
        spread = features.var(0, correction=0).sum(0, keepdim=True).sqrt()
        fit.reach = (_REACH * spread).clamp_min(_LEAST_REACH * fit.middle.norm() + 1e-6)
        fit.samples = (features - fit.middle) / fit.reach
        # Pitch and yaw each have their own process, along the first axis.
        centred, misses = ((read - origin).T[..., None] for origin in (read.mean(0), gaze))
        gain, bend = (0, 0) if only_offset else (_GAIN**2, _BEND**2)
        prior = _OFFSET**2 + gain * centred @ centred.mT + bend * fit._likeness(features)
        left = torch.zeros_like(misses)
        for _ in range(_ROUNDS):  # Reweighted least squares, with Cauchy's weights.
            noise = _NOISE**2 * (1 + left.square().sum((0, 2)) / _OUTLIER**2)
            weights = torch.linalg.solve(prior + noise.diag(), -misses)
            left = misses + prior @ weights
        slope = gain * (centred * weights).sum((1, 2))
        fit.bends, fit.gain = bend * weights[..., 0].T, 1 + slope
        fit.offset = _OFFSET**2 * weights.sum((1, 2)) - slope * read.mean(0)
        return fit.float()
