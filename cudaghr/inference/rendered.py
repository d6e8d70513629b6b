"""Telling the faces of `gaze synth` from real ones, which a model of those alone misreads.

It is a linear discriminant on what `starter`'s first layers see, which scripts/starter fits.
"""

from collections.abc import Iterable, Sequence
from functools import cache

import cv2
import numpy as np
import torch
import torch.nn.functional as F

from gazeprep import manifests
from gazeprep.errors import GazeError
from gazeprep.geometry.camera import STRIP, VirtualCamera
from gazeprep.geometry.normalization import eye_corners
from gazeprep.sampling import spread
from gazeprep.store.strip_file import StripFile

from ..data.datasets import Strips
from ..data.images import to_images
from ..locations import STARTER, STARTER_FILE
from ..models.bundle import Bundle
from ..models.siamese_net import SiameseNet
from .model import Model

_SAMPLE = 16


def require_known(model: Model, pixels: Sequence[np.ndarray], heads: Sequence[np.ndarray]) -> None:
    """Refuse real faces if the model has learned its angles from rendered ones only."""
    if model.card.knows_only_renders and not are_rendered(pixels, heads, model.card.virtual_camera):
        raise GazeError(
            f"{model} has learned from rendered faces only, and would misread where real ones "
            f"look. Use the model `{STARTER}`, or one that was trained on real people."
        )


def require_known_file(model: Model, file: StripFile, subjects: Sequence[str]) -> None:
    if model.card.knows_only_renders:
        require_known(model, *_sample(file, subjects))


def is_rendered(file: StripFile, subjects: Sequence[str]) -> bool:
    return are_rendered(*_sample(file, subjects), file.crop)


def _sample(file: StripFile, subjects: Sequence[str]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    strips = Strips(file, subjects, equalized=False)
    rows = spread(len(strips), _SAMPLE)
    return list(strips.pixels(rows)), list(np.nan_to_num(file.labels(subjects)[rows, 2:]))


def are_rendered(
    pixels: Iterable[np.ndarray], heads: Iterable[np.ndarray], crop: VirtualCamera
) -> bool:
    """Whether most of these crops, with these head poses, come from our renderer."""
    strips = [_as_strip(*each, crop) for each in zip(pixels, heads, strict=True)]
    probe = manifests.load("rendered_probe")
    return bool(np.median(textures(_trunk(), np.array(strips)) @ probe["weights"]) > -probe["bias"])


@torch.no_grad()
def textures(trunk: SiameseNet, strips: np.ndarray) -> np.ndarray:
    """For each strip, the first two stages' features in eight regions around an eye."""
    with torch.autocast("cpu", enabled=False):
        features, means = trunk.halves(to_images(torch.from_numpy(strips))), []
        for stage in trunk.stages[:2]:
            features = stage(features)
            means.append(F.adaptive_avg_pool2d(features, (2, 4)).unflatten(0, (2, -1)).mean(0))
    return torch.cat(means, 1).flatten(1).sqrt().numpy()


@cache
def _trunk() -> SiameseNet:
    return Bundle.read(STARTER_FILE).estimator.trunk.eval()


def _as_strip(pixels: np.ndarray, head: np.ndarray, crop: VirtualCamera) -> np.ndarray:
    if crop == STRIP:
        return pixels
    move, _ = cv2.estimateAffinePartial2D(eye_corners(head, crop), eye_corners(head, STRIP))
    size = STRIP.width, STRIP.height
    return cv2.warpAffine(pixels, move, size, borderMode=cv2.BORDER_REPLICATE)
