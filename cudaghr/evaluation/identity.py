"""Whether a picture shows the right person: whose real strip is nearest to it."""

from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from gazeprep.errors import GazeError
from gazeprep.sampling import spread
from gazeprep.store.dataset import StripDataset
from gazeprep.store.strip_file import StripFile

from ..nn.layers import frozen
from ..nn.pretrained import imagenet_resnet
from ..runtime.hardware import Hardware

_GALLERY_STRIPS, _FEWEST_PER_PERSON, _BATCH = 8192, 4, 32
_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Embedder:
    """ImageNet's ResNet-50, pooled after `layer3`."""

    def __init__(self, hardware: Hardware) -> None:
        try:
            resnet = imagenet_resnet("resnet50")
        except GazeError as error:
            raise GazeError(f"{error} Or pass --no-identity, or --lpips none.") from None
        to_layer3 = nn.Sequential(*list(resnet.children())[:-3])
        self._network, self._hardware = frozen(to_layer3, hardware.device, hardware.dtype), hardware

    @torch.no_grad()
    def __call__(self, strips: np.ndarray) -> np.ndarray:
        """Return (N, 1024) unit vectors for equalized strips."""
        hardware = self._hardware
        levels = torch.from_numpy(strips).to(hardware.device) / 255
        images = (levels - levels.new_tensor(_IMAGENET_MEAN)) / levels.new_tensor(
            _IMAGENET_DEVIATION
        )
        with hardware.working(repeats=False), hardware.autocast():
            features = self._network(images.permute(0, 3, 1, 2))
        return F.normalize(features.float().mean((2, 3))).cpu().numpy()


class Gallery:
    """Real strips of every person in a file. A row here counts from the file's first strip."""

    def __init__(self, file: StripFile, embed: Embedder) -> None:
        self.embed, self._strips = embed, StripDataset(file, equalized=True)
        counts = np.array(list(file.counts.values()))
        self._ends = counts.cumsum()
        each = max(_FEWEST_PER_PERSON, _GALLERY_STRIPS // len(counts))
        self.rows = np.concatenate(
            [end - n + np.array(spread(n, each)) for n, end in zip(counts, self._ends, strict=True)]
        )

    @cached_property
    def _embeddings(self) -> np.ndarray:
        batches = np.split(self.rows, range(_BATCH, len(self.rows), _BATCH))
        return np.vstack(
            [self.embed(np.array([self._strips[r]["pixels"] for r in rows])) for rows in batches]
        )

    def embed_real(self, rows: np.ndarray, strips: np.ndarray) -> np.ndarray:
        """Like `embed` for the strips of those rows, but what the gallery holds is looked up."""
        places = np.searchsorted(self.rows, rows).clip(max=len(self.rows) - 1)
        embeddings = self._embeddings[places]
        if (absent := self.rows[places] != rows).any():
            embeddings[absent] = self.embed(strips[absent])
        return embeddings

    def recognizes(
        self, embeddings: np.ndarray, inputs: np.ndarray, partners: np.ndarray
    ) -> np.ndarray:
        """Return 1 where the nearest strip, but for those two rows, is of the input's person.

        It is NaN where the gallery has no other strip of that person to find.
        """
        allowed = (self.rows != inputs[:, None]) & (self.rows != partners[:, None])
        is_same = self._person(self.rows) == self._person(inputs)[:, None]
        nearest = np.where(allowed, embeddings @ self._embeddings.T, -np.inf).argmax(1)
        return np.where((allowed & is_same).any(1), is_same[range(len(inputs)), nearest], np.nan)

    def _person(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._ends, rows, "right")
