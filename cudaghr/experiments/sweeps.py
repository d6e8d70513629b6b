"""Controllability (Figure 4): one strip, with gaze and then the head taken through a grid."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from gazeprep.errors import GazeError
from gazeprep.files import AnyPath, atomic, creating, refuse_input
from gazeprep.inspection.checks import open_checked
from gazeprep.media.items import is_media
from gazeprep.pipeline.strips import strip_from_image

from ..data.images import tiled
from ..evaluation.measures import drawn_by
from ..inference.model import Model, load
from ..locations import TARGET
from ..models.bundle import ModelLike

REACH_DEGREES = 30
_STEPS, _FRAMES, _FRAME_MS = 5, 40, 60
_MARGIN, _HEADING = 90, 22


def _asked(degrees: np.ndarray, other: float) -> np.ndarray:
    """(2, N, 4): gaze at each of the (N, 2) angles, then the head."""
    still = np.full_like(degrees, other)
    return np.radians([np.c_[degrees, still], np.c_[still, degrees]])


def _drawn(model: Model, strip: np.ndarray, asked: np.ndarray, equalized: bool) -> np.ndarray:
    drawn, _ = drawn_by(model, strip[None], asked.reshape(1, -1, 4), equalized)
    return drawn.reshape(*asked.shape[:-1], *strip.shape)


def labelled(strips: np.ndarray, title: str, rows: list[str], columns: list[str]) -> np.ndarray:
    """(rows, columns) of strips as one picture with headings."""
    grid = np.pad(tiled(strips), [(_HEADING, 8), (_MARGIN, 0), (0, 0)], constant_values=255)
    picture = Image.fromarray(grid)
    height, width = np.add(strips.shape[2:4], 2)
    texts = [(6, _HEADING / 2, title, "lm")]
    texts += [(6, _HEADING + (at + 0.5) * height, text, "lm") for at, text in enumerate(rows)]
    texts += [
        (_MARGIN + (at + 0.5) * width, _HEADING / 2, text, "mm") for at, text in enumerate(columns)
    ]
    for x, y, text, anchor in texts:
        ImageDraw.Draw(picture).text((x, y), text, "black", anchor=anchor, font_size=14)
    return np.array(picture)


def grids(model: Model, strip: np.ndarray, equalized: bool = False) -> np.ndarray:
    """Up is at the top and image left at the left. The other factor stays the strip's own."""
    steps = np.linspace(REACH_DEGREES, -REACH_DEGREES, _STEPS)
    angles = np.stack(np.meshgrid(steps, steps, indexing="ij"), -1).reshape(-1, 2)
    drawn = _drawn(model, strip, _asked(angles, np.nan), equalized).reshape(
        2, _STEPS, _STEPS, *strip.shape
    )
    rows, columns = ([f"{name} {step:+g}°" for step in steps] for name in ("pitch", "yaw"))
    halves = zip(("GAZE", "HEAD"), drawn, strict=True)
    return np.vstack([labelled(strips, title, rows, columns) for title, strips in halves])


def lines(model: Model, strip: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """(4, N) strips: gaze yaw, gaze pitch, head yaw and head pitch, with the rest at zero."""
    moving = np.vstack([np.outer(degrees, axis) for axis in ([0, 1], [1, 0])])
    return _drawn(model, strip, _asked(moving, 0).reshape(4, -1, 4), False)


def _strip(model: Model, file: Path, subject: str | None, row: int) -> tuple[np.ndarray, bool]:
    """A row of a strip file, or a photo's largest face. Also whether it is equalized."""
    if is_media(file):
        if subject or row:
            raise GazeError("--subject and --row are for a strip file.")
        return strip_from_image(file, crop=model.card.virtual_camera).pixels, False
    strips = open_checked(file, labels=False)
    model.card.require_camera_of(strips)
    (subject,) = strips.select(subject or strips.subjects[-1])
    if not 0 <= row < strips.counts[subject]:
        raise GazeError(f"--row {row} is not from 0 to {strips.counts[subject] - 1} for {subject}.")
    return strips.read(subject, row)[0], strips.equalized


def sweep(
    model: ModelLike,
    file: AnyPath = TARGET,
    output: AnyPath = "sweep.png",
    *,
    subject: str | None = None,
    row: int = 0,
    overwrite: bool = False,
) -> tuple[Path, Path]:
    """Draw one strip at a grid of gazes and head poses, as a PNG with a GIF beside it.

    `file` is a photo, or a strip file from which `subject` and `row` pick. It returns both paths.
    """
    model = load(model)
    still, moving = Path(output), Path(output).with_suffix(".gif")
    refuse_input(still, file)
    refuse_input(moving, file)
    with creating({moving: ("-o", ()), still: ("-o", ".png")}, overwrite):
        strip, equalized = _strip(model, Path(file), subject, row)
        picture = Image.fromarray(grids(model, strip, equalized))
        first, *rest = _animation(model, strip, equalized)
        with atomic(still) as temporary:
            picture.save(temporary)
        with atomic(moving) as temporary:
            first.save(temporary, save_all=True, append_images=rest, duration=_FRAME_MS, loop=0)
    return still, moving


def _animation(model: Model, strip: np.ndarray, equalized: bool) -> list[Image.Image]:
    turns = np.linspace(0, 2 * np.pi, _FRAMES, endpoint=False)
    circle = _asked(REACH_DEGREES * np.c_[np.sin(turns), np.cos(turns)], np.nan)
    return [
        Image.fromarray(labelled(frame[None], "", [], ["gaze", "head"])[:, _MARGIN:])
        for frame in _drawn(model, strip, circle.swapaxes(0, 1), equalized)
    ]
