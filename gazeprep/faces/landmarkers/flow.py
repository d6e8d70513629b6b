"""Carrying landmarks over a few frames by optical flow, in a fifth of the mesh's time."""

from dataclasses import replace

import cv2
import numpy as np

from ...geometry.head_pose import POSE_LANDMARKS
from ...geometry.resampling import affine_crop
from ..detected import DetectedFace

MOST_FRAMES = 3
_SIDE = 80
_MOST_SHIFT, _MOST_STRAIN, _MOST_CHANGE = 4, 0.25, 6
"""In the crop: its pixels, which are about 2 mm, and the mean change of grey level at a point."""


class KeyFrame:
    """A face that the mesh has fitted, from which the next frames' landmarks are carried."""

    def __init__(self, face: DetectedFace) -> None:
        self._face, self._carried = face, 0

    def _crop(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        box = self._face.box
        crop, back = affine_crop(image, (box.x, box.y), box.side / _SIDE, box.roll, (_SIDE, _SIDE))
        return cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY), back

    def carry(self, image: np.ndarray) -> DetectedFace | None:
        """Return the face in a later frame if it has only slid. A turn needs the mesh."""
        face = self._face
        if self._carried == MOST_FRAMES or image.shape != face.image.shape:
            return None
        if not self._carried:
            self._grey, back = self._crop(face.image)
            self._turn, points = back[:, :2], face.landmarks[None]
            self._points = cv2.transform(points, cv2.invertAffineTransform(back))[0] @ [1, 1j]
        start = self._points[POSE_LANDMARKS].astype(np.complex64)
        end, found, changes = cv2.calcOpticalFlowPyrLK(
            self._grey, self._crop(image)[0], start[:, None].view(np.float32), None,
            winSize=(11, 11), maxLevel=1,
        )  # fmt: skip
        flow, centre = end.view(np.complex64).ravel() - start, start.sum() / len(start)
        # The least-squares similarity: a shift, and one complex factor for scale and roll.
        shift, arms = flow.sum() / len(flow), start - centre
        factor = np.vdot(arms, flow) / np.vdot(arms, arms)
        strain = np.abs(flow - shift - factor * arms).max()
        has_slid = abs(shift) < _MOST_SHIFT and strain < _MOST_STRAIN
        if not (has_slid and found.all() and changes.max() < _MOST_CHANGE):
            return None
        self._carried += 1
        moves = shift + factor * (self._points - centre)
        moves[POSE_LANDMARKS] = flow
        moves = moves[:, None].view(float) @ self._turn.T
        box = replace(face.box, x=face.box.x + moves[30, 0], y=face.box.y + moves[30, 1])
        return DetectedFace(image, face.landmarks + moves, box, face)
