"""What a kind of model declares about itself."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from torch import nn

from gazeprep.geometry.camera import VirtualCamera

from ..config import NetworkConfig

Ability = Literal["estimate", "gaze", "head", "flow", "calibrate"]
"""It can read angles, turn the gaze, turn the head, give a flow, or be fitted to one person."""


@dataclass(frozen=True)
class Architecture:
    """How to build a redirection method's networks, and what they can do.

    `build(config, crop)` returns the networks by name, for the crop's `VirtualCamera`. It raises
    `GazeError` for a crop that they cannot take. The one named `redirector` is called as
    `redirector(images, target_angles, input_angles)`. It takes (N, 3, H, W) images from -1 to 1,
    (N, K, 4) angles in which NaN keeps an image's own, and a function that gives those (N, 4).
    It returns N * K images. With the ability `flow`, `flow(images, input_angles, gaze)` returns
    (N, 5, h, w) planes, which are enlarged bilinearly. The first two are the pixels across and down
    to each place's source, and the rest are a residual to add.
    """

    config: type[NetworkConfig]
    build: Callable[[Any, VirtualCamera], dict[str, nn.Module]]
    abilities: tuple[Ability, ...] = ("gaze", "head")
