"""The result of one check."""

from dataclasses import dataclass
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class Check:
    name: str
    verdict: Literal["ok", "FAILED", "undecided"]
    detail: str

    @classmethod
    def that(cls, name: str, holds: bool | np.bool_, detail: str) -> Check:
        return cls(name, "ok" if holds else "FAILED", detail)
