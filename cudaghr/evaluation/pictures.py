"""Scoring generated strips against the real strips that they should look like."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..data.pairs import NO_PARTNER
from .identity import Gallery
from .similarity import Lpips, psnr, ssim

PICTURE_SCORES = ("lpips", "psnr", "ssim", "identity")
_CHUNK = 16
"""Strips at a time. LPIPS's features take up to 8 MB a strip."""


@dataclass(frozen=True)
class RealStrips:
    """Equalized strips, and their rows counted from the file's first strip."""

    pixels: np.ndarray
    rows: np.ndarray

    def __getitem__(self, index: slice | np.ndarray | tuple) -> RealStrips:
        return RealStrips(self.pixels[index], self.rows[index])


@dataclass(frozen=True)
class PictureScorer:
    """PSNR and SSIM need no network, and the other two scores are left out without theirs."""

    lpips: Lpips | None = None
    gallery: Gallery | None = None

    def __call__(
        self, inputs: RealStrips, partners: RealStrips, generated: Sequence[np.ndarray]
    ) -> np.ndarray:
        """Return (N, models + 1, K, 4) PICTURE_SCORES, with doing nothing as the last model.

        There are N inputs and (N, K) partners. Each model gives equalized strips for all K, or for
        the first of them alone. A score is NaN where there is no partner or no strip.
        """
        chunks = (slice(start, start + _CHUNK) for start in range(0, len(inputs.rows), _CHUNK))
        return np.concatenate(
            [self._score(inputs[c], partners[c], [each[c] for each in generated]) for c in chunks]
        )

    def _score(
        self, inputs: RealStrips, partners: RealStrips, generated: list[np.ndarray]
    ) -> np.ndarray:
        lpips, gallery, (count, kinds) = self.lpips, self.gallery, partners.rows.shape
        scores = np.full((count, len(generated) + 1, kinds, len(PICTURE_SCORES)), np.nan)
        input_features = lpips.features(inputs.pixels) if lpips else []
        embedded = gallery.embed_real(inputs.rows, inputs.pixels) if gallery else np.empty(0)
        for kind in range(kinds):
            if not len(paired := np.flatnonzero(partners.rows[:, kind] != NO_PARTNER)):
                continue
            real = partners[paired, kind]
            real_features = lpips.features(real.pixels) if lpips else []
            for place, model in enumerate([*generated, None]):
                if model is not None and kind >= model.shape[1]:
                    continue
                strips = inputs.pixels[paired] if model is None else model[paired, kind]
                found = {"psnr": psnr(strips, real.pixels), "ssim": ssim(strips, real.pixels)}
                if lpips:
                    features = (
                        [layer[paired] for layer in input_features]
                        if model is None
                        else lpips.features(strips)
                    )
                    found["lpips"] = lpips.distance(features, real_features)
                if gallery:
                    vectors = embedded[paired] if model is None else gallery.embed(strips)
                    found["identity"] = gallery.recognizes(vectors, inputs.rows[paired], real.rows)
                for name, values in found.items():
                    scores[paired, place, kind, PICTURE_SCORES.index(name)] = values
        return scores
