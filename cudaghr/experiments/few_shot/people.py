"""Each person's gaze codes and true directions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gazeprep.progress import progress_bar
from gazeprep.store.strip_file import StripFile

from ...data.datasets import LabelledStrips
from ...inference.model import Model
from ...nn.geometry import unit_vectors


@dataclass(frozen=True, eq=False)
class People:
    """Labelled strips in stored order, one person after another."""

    names: list[str]
    counts: np.ndarray
    codes: Tensor
    directions: Tensor

    @classmethod
    def encode(
        cls, model: Model, file: StripFile, names: Sequence[str], progress: bool = False
    ) -> People:
        strips, codes = LabelledStrips(file, names, equalized=False), []
        with progress_bar(file.path.name, len(strips), "strip", progress) as bar:
            for pixels in strips.batches():
                codes.append(model.gaze_codes(pixels, strips.equalized))
                bar.update(len(pixels))
        stacked = torch.from_numpy(np.vstack(codes)).to(model.hardware.device)
        directions = unit_vectors(stacked.new_tensor(strips.labels[:, :2]))
        return cls(list(names), np.bincount(strips.owners), stacked, directions)

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.counts) - self.counts

    def at(self, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        return self.codes[rows], self.directions[rows]
