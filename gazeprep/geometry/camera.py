"""Real cameras, and the virtual camera that strips are seen through."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np

from .. import manifests
from ..errors import GazeError

MAX_CROP_SIDE = 1024
_SETS = manifests.load("virtual_cameras")["sets"]


@dataclass(frozen=True)
class Camera:
    """A pinhole camera in pixels. Whole coordinates are pixel centres, as in OpenCV."""

    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = (0.0,) * 5
    """k1, k2, p1, p2, k3."""
    source: Literal["supplied", "looked up", "guessed"] = "supplied"

    def __post_init__(self) -> None:
        numbers = (self.fx, self.fy, self.cx, self.cy, *self.distortion)
        if not all(map(math.isfinite, numbers)) or min(self.fx, self.fy) <= 0:
            raise GazeError(f"A camera needs finite numbers and a positive focal length: {self}")
        if any(self.distortion[5:]):
            raise GazeError("Only the distortion terms k1, k2, p1, p2 and k3 are supported.")
        object.__setattr__(self, "distortion", (*self.distortion, *(0.0,) * 5)[:5])

    @classmethod
    def from_matrix(cls, matrix: np.ndarray, distortion: np.ndarray | None = None) -> Camera:
        (fx, _, cx), (_, fy, cy), _ = np.asarray(matrix, float).tolist()
        terms = () if distortion is None else tuple(np.ravel(distortion).tolist())
        return cls(fx, fy, cx, cy, terms)

    @property
    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], float)

    def scaled(self, factor: float) -> Camera:
        """The camera of the same frame, resized by `factor`."""
        cx, cy = ((centre + 0.5) * factor - 0.5 for centre in (self.cx, self.cy))
        return replace(self, fx=self.fx * factor, fy=self.fy * factor, cx=cx, cy=cy)

    def project(self, points: np.ndarray) -> np.ndarray:
        """(N, 3) points in the camera's frame as (N, 2) pixels."""
        x, y = points[:, 0] / points[:, 2], points[:, 1] / points[:, 2]
        if any(self.distortion):
            k1, k2, p1, p2, k3 = self.distortion
            r2 = x * x + y * y
            radial = 1 + r2 * (k1 + r2 * (k2 + r2 * k3))
            x, y = (
                x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x),
                y * radial + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y,
            )
        return np.array([self.fx * x + self.cx, self.fy * y + self.cy]).T.copy()

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """(N, 2) pixels as undistorted (x / z, y / z)."""
        points = np.asarray(pixels, float).reshape(-1, 1, 2)
        return cv2.undistortPoints(points, self.matrix, np.array(self.distortion)).reshape(-1, 2)


@dataclass(frozen=True)
class VirtualCamera:
    """The camera of a normalized crop (Zhang et al. 2018)."""

    width: int
    height: int
    focal: float
    """Pixels."""
    distance: float
    """mm from the camera to `origin`."""
    origin: tuple[float, ...] | None = None
    """What it aims at, in mm in the head's axes. None is midway between the inner eye corners."""

    def __post_init__(self) -> None:
        if not all(1 <= side <= MAX_CROP_SIDE for side in (self.width, self.height)):
            raise GazeError(f"A crop's sides must be from 1 to {MAX_CROP_SIDE} pixels.")
        if not all(0 < length < math.inf for length in (self.focal, self.distance)):
            raise GazeError("A crop's focal length and distance must be positive.")
        if self.origin is not None:
            if len(self.origin) != 3 or not all(map(math.isfinite, self.origin)):
                raise GazeError("A crop's origin is three numbers: X,Y,Z in mm.")
            object.__setattr__(self, "origin", tuple(self.origin))

    @classmethod
    def named(cls, name: str) -> VirtualCamera:
        """A crop such as `strip` or `xgaze`, or `WIDTHxHEIGHT,FOCAL,DISTANCE[,X,Y,Z]`."""
        known = manifests.load("virtual_cameras")["cameras"]
        if name in known:
            return cls(**known[name])
        if name in _SETS:
            raise GazeError(f"{name} is several crops. Name one: {' or '.join(_SETS[name])}.")
        try:
            size, *numbers = name.split(",")
            width, height = map(int, size.lower().split("x"))
            focal, distance, *origin = map(float, numbers)
        except ValueError:
            names = ", ".join([*known, *_SETS])
            raise GazeError(
                f"--crop {name} is not {names} or WIDTHxHEIGHT,FOCAL,DISTANCE[,X,Y,Z]."
            ) from None
        return cls(width, height, focal, distance, tuple(origin) or None)

    @property
    def camera(self) -> Camera:
        return Camera(self.focal, self.focal, self.width / 2, self.height / 2)


def crops_named(name: str) -> dict[str, VirtualCamera]:
    """The crops of a set such as `eyes`, or else the one crop, by name."""
    return {own: VirtualCamera.named(own) for own in _SETS.get(name, [name])}


STRIP = VirtualCamera.named("strip")
XGAZE_CROPS = {crop.width: crop for crop in map(VirtualCamera.named, ("xgaze", "xgaze448"))}
"""Those of ETH-XGaze's two normalized releases, by their side."""
