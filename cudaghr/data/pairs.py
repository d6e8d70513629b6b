"""What every model is asked to do. It depends on the seed and the subject alone."""

import zlib
from dataclasses import dataclass

import numpy as np

from gazeprep.store.splits import source_split
from gazeprep.store.strip_file import StripFile

from .datasets import LabelledStrips, is_trusted


class Density:
    """A Gaussian kernel density of (N, 4) labels, with Scott's bandwidth."""

    def __init__(self, labels: np.ndarray) -> None:
        self._labels = labels
        self._kernel = np.cov(labels.T, ddof=int(len(labels) > 1)) * len(labels) ** (-2 / (4 + 4))

    @classmethod
    def of(cls, source: StripFile) -> "Density":
        return cls(LabelledStrips(source, source_split(source).train).labels)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        drawn = rng.choice(self._labels, count)
        drawn += rng.multivariate_normal(np.zeros(4), self._kernel, count, method="eigh")
        return drawn.clip(-1.57, 1.57)


def subject_rng(seed: int, subject: str) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(subject.encode())])


@dataclass(frozen=True, eq=False)
class Pairs:
    """One row for each strip of a subject."""

    subject: str
    labels: np.ndarray
    """NaN where they are unknown or in doubt."""
    wanted: np.ndarray
    partners: np.ndarray
    """Another labelled row of that subject, for LPIPS. A strip with no other is its own."""

    @classmethod
    def draw(cls, file: StripFile, subject: str, density: Density, seed: int) -> "Pairs":
        rng, rows = subject_rng(seed, subject), np.arange(file.counts[subject])
        trusted = is_trusted(file, [subject])
        wanted, known, partners = density.draw(len(rows), rng), rows[trusted], rows
        if len(known):
            ahead = rng.integers(np.maximum(1, len(known) - trusted))
            partners = known[(np.searchsorted(known, rows, "right") + ahead) % len(known)]
        return cls(
            subject, np.where(trusted[:, None], file.labels(subject), np.nan), wanted, partners
        )
