"""The few-shot protocol. Every default is FAZE's."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from ...config import Config


class FewShotConfig(Config):
    shots: tuple[PositiveInt, ...] = Field(default=tuple(range(1, 19)), min_length=1)
    """The numbers of calibration strips, k. Each gets its own meta-learned start."""
    fewest_strips: PositiveInt = 1001
    """People with fewer take no part."""
    query: PositiveInt = 100
    rule: Literal["released", "textbook"] = "released"
    meta_steps: PositiveInt = 100_000
    meta_rate: PositiveFloat = 1e-3
    inner_rate: PositiveFloat = 1e-5
    adapt_steps: PositiveInt = 1000
    test_strips: PositiveInt = 500
    """Each person's last ones."""
    repeats: PositiveInt = 10
    seed: NonNegativeInt = 0


PRESETS = {
    "paper": FewShotConfig(),
    "tiny": FewShotConfig(
        shots=(1, 2, 3, 5, 9),
        fewest_strips=1,
        query=10,
        meta_steps=3000,
        meta_rate=3e-3,
        test_strips=20,
    ),
}
