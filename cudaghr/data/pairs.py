"""What every model is asked to do. It depends on the seed and the subject alone."""

import zlib
from dataclasses import dataclass

import numpy as np

from gazeprep.angles import to_direction
from gazeprep.store.splits import source_split
from gazeprep.store.strip_file import StripFile

from .datasets import LabelledStrips, is_trusted

NO_PARTNER = -1
SAME_DEGREES = 3
"""Two head poses, or two gazes, count as the same up to this angle."""
_CANDIDATES, _ROWS_AT_ONCE = 4096, 512


class Density:
    """A Gaussian kernel density of (N, 4) labels, with Scott's bandwidth."""

    def __init__(self, labels: np.ndarray) -> None:
        self._labels = labels
        self._kernel = np.cov(labels.T, ddof=int(len(labels) > 1)) * len(labels) ** (-2 / (4 + 4))

    @classmethod
    def of(cls, source: StripFile) -> Density:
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
    """Another labelled row of that subject. A strip with no other is its own."""

    @classmethod
    def draw(cls, file: StripFile, subject: str, density: Density, seed: int) -> Pairs:
        rng, rows = subject_rng(seed, subject), np.arange(file.counts[subject])
        trusted = is_trusted(file, [subject])
        wanted, known, partners = density.draw(len(rows), rng), rows[trusted], rows
        if len(known):
            ahead = rng.integers(np.maximum(1, len(known) - trusted))
            partners = known[(np.searchsorted(known, rows, "right") + ahead) % len(known)]
        return cls(
            subject, np.where(trusted[:, None], file.labels(subject), np.nan), wanted, partners
        )

    def partner_rows(self, seed: int) -> np.ndarray:
        """Return (N, 2) rows: any partner, and one with the same head pose. Or NO_PARTNER."""
        is_labelled = np.isfinite(self.labels[self.partners, 0])
        return np.c_[np.where(is_labelled, self.partners, NO_PARTNER), self._same_head(seed)]

    def _same_head(self, seed: int) -> np.ndarray:
        """For each row, a random one of those with its head pose and another gaze."""
        # A stream of its own leaves the other draws of a seed as they were released.
        (rng,), partners = (
            subject_rng(seed, self.subject).spawn(1),
            np.full(len(self.labels), NO_PARTNER),
        )
        known = np.flatnonzero(np.isfinite(self.labels[:, 0]))
        # Bounding the candidates keeps the time linear in the length of a recording.
        candidates = rng.permutation(known)[:_CANDIDATES]
        gaze, head = to_direction(self.labels.reshape(-1, 2, 2)).swapaxes(0, 1)
        least_cosine = np.cos(np.radians(SAME_DEGREES))
        for start in range(0, len(known), _ROWS_AT_ONCE):
            rows = known[start : start + _ROWS_AT_ONCE]
            fits = head[rows] @ head[candidates].T >= least_cosine
            fits &= gaze[rows] @ gaze[candidates].T < least_cosine
            counts = fits.sum(1)
            chosen = (fits.cumsum(1) > rng.integers(counts.clip(1))[:, None]).argmax(1)
            partners[rows] = np.where(counts, candidates[chosen], NO_PARTNER)
        return partners
