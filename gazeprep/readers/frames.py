"""What a dataset reader yields. Everything after that is the same for every dataset."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from ..angles import to_direction
from ..geometry.camera import Camera, VirtualCamera
from ..geometry.head_pose import Pose
from ..geometry.normalization import View
from ..media.entries import Entry
from ..media.pictures import Picture
from ..store.strip_format import NO_FLAGS, Flag


@dataclass(frozen=True)
class GazeAngles:
    """Gaze from the line between the eyes and the camera, in radians: up and image left are +."""

    pitch: float
    yaw: float


@dataclass(frozen=True)
class NormalizedGaze:
    """The label of a picture that is a normalized crop already, in radians."""

    pitch: float
    yaw: float
    crop: VirtualCamera

    def target(self, pose: Pose) -> np.ndarray:
        """The label has no length, so the target is put as far from the face as the camera is.

        The ray starts on the picture's axis at the face's depth, so that a face which is larger or
        smaller than the mean one keeps its angles.
        """
        depth = View.of(pose, self.crop).origin[2]
        return depth * (np.array([0, 0, 1]) + to_direction([self.pitch, self.yaw]))


@dataclass(frozen=True, eq=False)
class Frame:
    """One raw picture that a reader yields, with its camera and whatever labels it has."""

    name: str
    """The path from the dataset's root, subject included."""
    image: Entry | Path | np.ndarray | Callable[[], np.ndarray]
    """An image file, uint8 RGB pixels, or a function that makes them."""
    camera: Camera | Callable[[Picture], Camera]
    """The camera, or how to get it from the picture's size and EXIF."""
    target: np.ndarray | GazeAngles | NormalizedGaze | None = None
    """What the person looks at, in mm in the camera's frame. None if unknown."""
    pose: Pose | None = None
    """The dataset's own head pose, for `--landmarker dataset`."""
    landmarks: np.ndarray | None = None
    """The dataset's own (68, 2) iBUG landmarks, for `--landmarker dataset`."""
    follows: bool = False
    """It comes right after the last frame in a recording, so the face can be tracked."""
    upside_down: bool = False
    flags: Flag = NO_FLAGS
    """What the dataset's own annotations say is wrong with it."""
    head_yaw_hint: float | None = None
    """Radians. A pose far from it counts as flipped."""
    orientation: int = 0
    """How the device was held, from 1 to 4 as in GazeCapture. 0 if unknown."""

    def picture(self) -> Picture:
        image = (
            Entry(self.image.absolute().as_posix()) if isinstance(self.image, Path) else self.image
        )
        if isinstance(image, Entry):
            return Picture(image.read(), self.upside_down)
        return Picture(image() if callable(image) else image, self.upside_down)


@dataclass(frozen=True)
class Skipped:
    """A frame or a whole recording that gave no strip, with the reason."""

    name: str
    reason: str
    detail: str = ""
    frames: int = 1


@dataclass(frozen=True)
class Recording:
    """Some frames of one subject. A subject's recordings are joined in the order given."""

    subject: str
    frames: Callable[[], Iterable[Frame | Skipped]]
    """Called in a worker. It should not decode anything that is not asked for."""
    count: int
    """How many frames there are. An estimate will do."""
    divisible: bool = True
    """Workers can start in the middle cheaply, which a video or a .tar.gz does not allow."""
    stamp: str = ""
    """Changes when the annotations do, so that a resumed run never mixes old and new."""
    describe: Callable[[], Mapping[str, str]] = field(default=dict)
    """Attributes for the subject's group."""
    sample: Callable[[int], Iterable[Frame]] | None = None
    """About so many frames from all over it, where that is quicker than going through `frames`."""
    pose_source: str = ""
    """Whose poses its frames have, where the dataset's kind does not say."""

    @classmethod
    def left_out(cls, subject: str, reason: str, count: int, detail: str = "") -> Recording:
        """Stands in for frames that cannot be read, so that they are reported."""
        return cls(subject, partial(list, [Skipped(subject, reason, detail, count)]), 1)
