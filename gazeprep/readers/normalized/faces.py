"""A normalized face as a frame."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...errors import UnusableFrame
from ...geometry.camera import Camera, VirtualCamera
from ...geometry.normalization import posed
from ...media.entries import Entry
from ...media.pictures import Picture
from ..frames import Frame, NormalizedGaze, Skipped


@dataclass(frozen=True)
class Release:
    crops: Mapping[int, VirtualCamera]
    """By the side of its square pictures. They all aim at one point of the head."""
    distance: float
    """mm from the real camera to the face."""
    is_measured: bool = False
    """The distance is that picture's own, and not the dataset's usual one."""

    def camera(self, picture: Picture) -> Camera:
        """Normalization only zooms, so the perspective is still that of the real distance."""
        crop = self.crops.get(picture.width)
        if not crop or picture.height != picture.width:
            sizes = " or ".join(f"{side}x{side}" for side in self.crops)
            problem = f"the picture is {picture.width}x{picture.height}, and the release's {sizes}"
            raise UnusableFrame("calibration does not fit", problem)
        focal, centre = crop.focal * self.distance / crop.distance, crop.width / 2
        return Camera(
            focal, focal, centre, centre, source="supplied" if self.is_measured else "looked up"
        )

    def frame(
        self,
        name: str,
        image: Entry | Callable[[], np.ndarray],
        gaze: np.ndarray | None,
        head: np.ndarray | None,
    ) -> Frame | Skipped:
        """`gaze` and `head` are (pitch, yaw) in our convention, and None or NaN where unknown."""
        crop = next(iter(self.crops.values()))
        gaze, head = (a if a is not None and np.isfinite(a).all() else None for a in (gaze, head))
        if any(a is not None and (np.abs(a) > [np.pi / 2, np.pi]).any() for a in (gaze, head)):
            return Skipped(name, "bad annotation", "its angles are not pitch and yaw in radians")
        centred = partial(posed, np.array([0, 0, self.distance]), np.eye(3))
        return Frame(
            name,
            image,
            self.camera,
            None if gaze is None else NormalizedGaze(float(gaze[0]), float(gaze[1]), crop),
            None if head is None else centred(head, crop),
            head_yaw_hint=None if head is None else float(head[1]),
        )
