"""What one frame shows: where the head is, what it looks at, and how it is lit."""

from dataclasses import dataclass, replace

import numpy as np

from ..angles import to_angles, to_direction
from ..geometry.camera import STRIP, Camera
from ..geometry.head_pose import Pose
from ..geometry.normalization import View, aim, posed

HEAD_RANGE = np.radians([19, 21])
HEAD_FOLLOWS_GAZE = 0.25
ROLL_RANGE = np.radians(9)


@dataclass(frozen=True)
class Domain:
    """How one kind of recording looks."""

    brightness: tuple[float, float]
    cast: tuple[float, float, float]
    ambient: tuple[float, float]
    """The share of light that comes from everywhere."""
    lamp_spread: float
    blur: float
    """Pixels."""
    noise: float
    """Grey levels."""


DAYLIGHT = Domain((0.9, 1.15), (1.03, 1.0, 0.95), (0.45, 0.7), 0.55, blur=0.5, noise=1.5)
DIM_ROOM = Domain((0.55, 0.8), (0.9, 0.97, 1.12), (0.35, 0.55), 0.8, blur=0.85, noise=2.5)


@dataclass(frozen=True, eq=False)
class Scene:
    camera: Camera
    size: tuple[int, int]
    """Width and height."""
    pose: Pose
    target: np.ndarray
    """mm in the camera's frame."""
    domain: Domain
    seed: int
    """Decides the light, the background and the noise."""
    eyes_closed: bool = False

    @classmethod
    def random(
        cls,
        rng: np.random.Generator,
        camera: Camera,
        size: tuple[int, int],
        distance: float,
        target: np.ndarray,
        domain: Domain,
    ) -> Scene:
        """A head about `distance` mm away, near the middle of the frame, that looks at `target`."""
        pixel = np.array(size) * rng.uniform([0.42, 0.38], [0.58, 0.5])
        origin = np.append(camera.rays(pixel), 1) * distance * rng.uniform(0.88, 1.12)
        roll = rng.uniform(-ROLL_RANGE, ROLL_RANGE)
        rotation = aim(origin, np.array([np.cos(roll), np.sin(roll), 0]))
        gaze = to_angles(rotation @ (target - origin))
        head = HEAD_FOLLOWS_GAZE * gaze + rng.uniform(-HEAD_RANGE, HEAD_RANGE)
        pose = posed(origin, rotation, head)
        return cls(camera, size, pose, target, domain, int(rng.integers(2**31)))

    @classmethod
    def strip(cls, labels: np.ndarray, domain: Domain, seed: int) -> Scene:
        """The scene that the virtual camera itself sees, so its picture is a strip."""
        origin = np.array([0, 0, STRIP.distance], float)
        pose = posed(origin, np.eye(3), labels[2:])
        target = origin + STRIP.distance * to_direction(labels[:2])
        return cls(STRIP.camera, (STRIP.width, STRIP.height), pose, target, domain, seed)

    @property
    def labels(self) -> np.ndarray:
        return View.of(self.pose).labels(self.target)

    def relabelled(self, labels: np.ndarray) -> Scene:
        """The same frame with another gaze and head pose: what a perfect redirector would draw."""
        view = View.of(self.pose)
        reach = np.linalg.norm(self.target - view.origin)
        pose = posed(view.origin, view.rotation, labels[2:])
        return replace(self, pose=pose, target=view.origin + reach * view.direction(labels[:2]))
