"""A flat screen in front of a person: from its pixels to the camera's frame, and back."""

import json
import math
from dataclasses import asdict, dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..errors import GazeError
from .head_pose import Pose

_FINEST_PIXEL_MM, _COARSEST_PIXEL_MM = 0.04, 20
"""A phone's pixels are 0.05 mm or more. Finer ones mean a size in centimetres or inches."""
_MOST_STRETCH = 1.5
_NEAREST_CORNER_MM = 3


@dataclass(frozen=True)
class Screen:
    """A screen's size, its resolution and its pose in the camera's frame.

    Its x runs right and its y runs down from the top left corner, as the person sees it. The point
    (x, y) in mm lies at `R(rvec) @ (x, y, 0) + tvec`, as in MPIIFaceGaze.

    >>> screen = Screen.with_camera_at((344, 194), (1920, 1080), (172, -8, 0))
    >>> screen.target([960, 540]).round()  # 105 mm below the camera
    """

    size_mm: tuple[float, ...]
    size_px: tuple[float, ...]
    """Each is the width, then the height."""
    rvec: tuple[float, ...]
    tvec: tuple[float, ...]
    """A Rodrigues vector, and the top left corner in mm, for a camera that does not mirror."""
    mirrored: bool = False
    """The recordings show a mirror image, so the screen is mirrored to match them."""

    def __post_init__(self) -> None:
        for name, count in {"size_mm": 2, "size_px": 2, "rvec": 3, "tvec": 3}.items():
            values = np.ravel(getattr(self, name)).astype(float)
            if len(values) != count or not np.isfinite(values).all():
                raise GazeError(f"A screen's {name} must be {count} finite numbers.")
            object.__setattr__(self, name, tuple(values.tolist()))
        if min(*self.size_mm, *self.size_px) <= 0:
            raise GazeError("A screen's size and resolution must be positive.")
        fine, coarse = sorted(self.pixel_mm)
        if not _FINEST_PIXEL_MM <= fine <= coarse <= min(_COARSEST_PIXEL_MM, _MOST_STRETCH * fine):
            raise GazeError(
                "The screen's pixels would be {:.3g} by {:.3g} mm. Give its size in millimetres, "
                "with the width first.".format(*self.pixel_mm)
            )
        if math.hypot(*self.rvec) > 2 * math.pi or math.hypot(*self.tvec) < _NEAREST_CORNER_MM:
            raise GazeError("A screen's rvec must be in radians, and its position in millimetres.")
        if self._pose.rotation[2, 2] > 0:
            raise GazeError(
                "The screen faces away from the person. With x to their right and y down, a screen "
                "that faces as the camera does has rvec = [0, 3.1416, 0]."
            )

    @classmethod
    def with_camera_at(
        cls,
        size_mm: tuple[float, ...],
        size_px: tuple[float, ...],
        camera_mm: ArrayLike,
        tilt: float = 0,
        mirrored: bool = False,
    ) -> Screen:
        """Make a screen from where its camera is, as one would measure that with a ruler.

        `camera_mm` is how far the lens is to the right of the top left corner, below it, and in
        front of the glass. `tilt` is how far the camera points down from the screen's normal.
        """
        cos, sin = math.cos(tilt), math.sin(tilt)
        # The camera's right, down and forward in the screen's axes, whose z runs into the glass.
        rotation = np.array([[-1, 0, 0], [0, cos, sin], [0, sin, -cos]])
        corner = -rotation @ (np.asarray(camera_mm, float) * [1, 1, -1])
        # That is half a turn about the line halfway between the two y axes.
        axis = (0, math.cos(tilt / 2), math.sin(tilt / 2))
        return cls(size_mm, size_px, tuple(math.pi * a for a in axis), tuple(corner), mirrored)

    @property
    def pixel_mm(self) -> np.ndarray:
        """A pixel's width and height."""
        return np.divide(self.size_mm, self.size_px)

    @property
    def _pose(self) -> Pose:
        pose, flip = Pose.from_vector(np.r_[self.rvec, self.tvec]), np.ones(3)
        flip[0] = -1 if self.mirrored else 1
        return Pose(flip[:, None] * pose.rotation, flip * pose.translation)

    def target(self, pixels: ArrayLike) -> np.ndarray:
        """Return (..., 2) pixels of the screen as (..., 3) mm in the camera's frame."""
        return self._pose.apply(np.insert(np.asarray(pixels) * self.pixel_mm, 2, 0, -1))

    def point_of_gaze(self, origin: ArrayLike, direction: ArrayLike) -> np.ndarray:
        """Return the (..., 2) pixels at which rays in the camera's frame meet the screen's plane.

        They may lie beyond its edges. A ray that points away from the plane gives NaN.
        """
        pose = self._pose
        start = (np.asarray(origin, float) - pose.translation) @ pose.rotation
        heading = np.asarray(direction, float) @ pose.rotation
        approaches = start[..., 2:] * heading[..., 2:] < 0
        reach = -start[..., 2:] / np.where(approaches, heading[..., 2:], np.nan)
        return (start + reach * heading)[..., :2] / self.pixel_mm

    def as_attributes(self) -> dict[str, str]:
        """Return it as the attributes of a subject's group in a strip file."""
        return {"screen": json.dumps(asdict(self))}

    @classmethod
    def from_attributes(cls, attributes: dict) -> Screen | None:
        """Return the screen that a subject's attributes record, if they record one."""
        return cls(**json.loads(attributes["screen"])) if "screen" in attributes else None
