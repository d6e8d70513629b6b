"""What a landmarker finds: a face in a picture."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..geometry.head_pose import EYE_CORNERS, POSE_LANDMARKS
from .appearance import appearance
from .eye_state import Eyes, read_eyes

EYE_LANDMARKS = POSE_LANDMARKS[EYE_CORNERS]
_CONVINCING_LOG_ODDS = 2


@dataclass(frozen=True)
class Box:
    """A square, turned so that the eyes in it are level. Pixels and radians."""

    x: float
    y: float
    side: float
    roll: float

    def holds(self, other: Box) -> bool:
        """Whether the other's centre is within half a side of this one's."""
        return math.hypot(self.x - other.x, self.y - other.y) < self.side / 2

    def is_near(self, other: Box) -> bool:
        """Whether a crop made for one frames the other as well as a detector's would."""
        moved = math.hypot(self.x - other.x, self.y - other.y) + abs(self.side - other.side)
        return moved < 0.12 * self.side and self.roll_from(other) < 0.1

    def roll_from(self, other: Box) -> float:
        return abs(math.remainder(self.roll - other.roll, math.tau))

    @classmethod
    def around(cls, points: np.ndarray, eyes: tuple[int, int]) -> Box:
        """Around (N, 2) points, of which those numbered `eyes` are the outer eye corners."""
        dx, dy = (points[eyes[1]] - points[eyes[0]]).tolist()
        roll = math.atan2(dy, dx)
        cos, sin = math.cos(roll), math.sin(roll)
        level = np.array([[cos, sin], [-sin, cos]]) @ points.T
        (left, top), (right, bottom) = level.min(1).tolist(), level.max(1).tolist()
        x, y = (left + right) / 2, (top + bottom) / 2
        return cls(x * cos - y * sin, x * sin + y * cos, max(right - left, bottom - top), roll)


@dataclass(frozen=True, eq=False)
class DetectedFace:
    image: np.ndarray
    landmarks: np.ndarray
    """The (68, 2) iBUG points, in the pixels of `image`."""
    box: Box
    carried_from: DetectedFace | None = None

    @cached_property
    def eyes(self) -> Eyes:
        return read_eyes(self.image, self.landmarks[EYE_LANDMARKS])

    @cached_property
    def appearance(self) -> np.ndarray:
        earlier = self.carried_from
        return earlier.appearance if earlier else appearance(self.image, self.landmarks)

    @property
    def score(self) -> float:
        """Log-odds that the landmarks lie on two upright eyes.

        Landmarkers give a confident answer for a mouth, a wall or a face that is upside down.
        """
        return min(*self.eyes.presence, self.eyes.upright)

    @property
    def is_convincing(self) -> bool:
        return self.score > _CONVINCING_LOG_ODDS
