"""Applying a flow and a residual to uint8 pixels, one picture at a time.

A picture stays in the cache, so on a CPU this is several times as fast as a batch of tensors.
"""

from functools import lru_cache

import cv2
import numpy as np


@lru_cache(4)  # A face in a video changes its size from frame to frame.
def pixel_grid(rows: int, columns: int) -> np.ndarray:
    """Return each pixel's own (across, down) place."""
    return cv2.merge(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in (columns, rows))))


def enlarged(fields: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Turn a network's (5, h, w) planes into the flow and the residual for pixels of `shape`."""
    flow, residual = (cv2.resize(cv2.merge(list(p)), shape[1::-1]) for p in np.split(fields, [2]))
    return flow, residual


def moved(
    pixels: np.ndarray, flow: np.ndarray, residual: np.ndarray, sharp: bool = False
) -> np.ndarray:
    """Sample bilinearly as in training, or bicubically if `sharp`. The border repeats."""
    places, method = (
        flow + pixel_grid(*flow.shape[:2]),
        cv2.INTER_CUBIC if sharp else cv2.INTER_LINEAR,
    )
    sampled = cv2.remap(pixels, places, None, method, borderMode=cv2.BORDER_REPLICATE)
    return cv2.add(sampled, residual, dtype=cv2.CV_8U)
