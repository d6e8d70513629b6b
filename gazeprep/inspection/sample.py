"""Some rows of a strip file. Reading all of GazeCapture's pixels would take an hour."""

from collections.abc import Iterable

import numpy as np

from ..strip_file import StripFile

_SUBJECTS, _BYTES = 50, 100 * 2**20


class Sample:
    def __init__(self, strips: StripFile, rows: Iterable[tuple[str, int]]) -> None:
        self._strips = strips
        self.rows: list[tuple[str, int]] = []
        self.unreadable = 0
        pixels, labels = [], []
        for subject, row in rows:
            try:
                picture, angles = strips.read(subject, row)
            except OSError:
                self.unreadable += 1
                continue
            self.rows.append((subject, row))
            pixels.append(picture)
            labels.append(angles)
        self.pixels = np.array(pixels, np.uint8).reshape(-1, *strips.shape)
        self.labels = np.reshape(labels, (-1, 4))

    @classmethod
    def spread_over(cls, strips: StripFile) -> "Sample":
        subjects = [strips.subjects[at] for at in spread(len(strips.counts), _SUBJECTS)]
        each = max(1, _BYTES // int(np.prod(strips.shape)) // len(subjects))
        return cls(strips, [(s, row) for s in subjects for row in spread(strips.counts[s], each)])

    def column(self, name: str) -> list[np.ndarray]:
        subjects = dict.fromkeys(subject for subject, _ in self.rows)
        return [
            value
            for subject in subjects
            for value in self._strips.column(name, subject)[
                [r for s, r in self.rows if s == subject]
            ]
        ]


def spread(count: int, most: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()
