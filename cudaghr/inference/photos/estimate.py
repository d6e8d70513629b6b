"""The whole of `gaze estimate`."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gazeprep.errors import GazeError, UnusableFrame
from gazeprep.files import AnyPath
from gazeprep.geometry.arrows import draw_arrows, with_arrows
from gazeprep.geometry.camera import VirtualCamera
from gazeprep.geometry.head_pose import Pose
from gazeprep.geometry.normalization import View
from gazeprep.geometry.screen import Screen
from gazeprep.inspection.checks import open_checked
from gazeprep.media.calibration import read_screen
from gazeprep.media.copies import Copies
from gazeprep.media.items import Item, is_media, items_in, lens_for, save_photo
from gazeprep.media.pictures import Lens
from gazeprep.media.video import Video, whole_length
from gazeprep.media.video_copy import VideoCopy
from gazeprep.progress import progress_bar
from gazeprep.sampling import spread
from gazeprep.store.strip_file import StripFile
from gazeprep.store.strip_format import Flag

from ...data.datasets import Strips
from ...data.images import tiled
from ...models.bundle import ModelLike
from ..model import Model, load
from ..rendered import require_known_file
from .reading import (
    NO_FACE,
    Reading,
    each_item,
    job_stamp,
    read_faces,
    read_frames,
    refuse_misplaced,
)

Place = dict[str, str | float | None]
_SHEET_COLUMNS, _SHEET_STRIPS = 4, 48


@dataclass(frozen=True, eq=False)
class Estimate:
    """One face or strip. A frame or a file that gives none has one with only its `remark`."""

    place: Place
    """`file`, `frame`, `seconds` and `face`, or `subject` and `row`."""
    labels: np.ndarray | None = None
    """Gaze pitch, gaze yaw, head pitch and head yaw, in radians, as in a strip file."""
    view: View | None = None
    """`view.direction(labels[:2])` is the gaze in the real camera's frame, from `view.origin`."""
    intrinsics: str | None = None
    remark: str = ""
    screen_px: np.ndarray | None = None
    screen_mm: np.ndarray | None = None
    """The point of gaze, right of and below the screen's top left corner. None without a screen,
    and NaN if the gaze is unknown or points away from it."""

    def on(self, screen: Screen | None) -> Estimate:
        """Return it with its point of gaze, which is NaN if the screen is not known."""
        pixels = millimetres = np.full(2, np.nan)
        if screen and self.view and self.labels is not None:
            pixels = screen.point_of_gaze(self.view.origin, self.view.direction(self.labels[:2]))
            millimetres = pixels * screen.pixel_mm
        return replace(self, screen_px=pixels, screen_mm=millimetres)


def estimate(
    model: ModelLike,
    source: AnyPath,
    *,
    overlay: AnyPath | None = None,
    face: int | None = None,
    subjects: Sequence[str] | None = None,
    calibration: AnyPath | None = None,
    screen: AnyPath | Screen | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Iterator[Estimate]:
    """Estimate gaze and head pose in a photo, a video, a folder of them or a strip file.

    The work is done as the estimates are taken. `overlay` gets a copy with arrows. With a `screen`,
    or a strip file that records one, each estimate has its point of gaze.
    """
    options = overlay, face, subjects, calibration, overwrite, progress, screen
    with estimating(load(model), source, *options) as (estimates, _):
        yield from estimates


@contextmanager
def estimating(
    model: Model,
    source: AnyPath,
    overlay: AnyPath | None,
    face: int | None,
    subjects: Sequence[str] | None,
    calibration: AnyPath | None,
    overwrite: bool,
    progress: bool,
    screen: AnyPath | Screen | None = None,
) -> Iterator[tuple[Iterator[Estimate], bool]]:
    """Like `estimate`, but the job counts as unfinished until the caller has saved the rows.

    It also says whether this carries on from an interrupted run.
    """
    source, overlay = Path(source), None if overlay is None else Path(overlay)
    refuse_misplaced(source, face, subjects, calibration)
    items, lens = items_in(source, overlay, "--overlay"), lens_for(calibration)
    screen = _opened(screen)
    job = job_stamp(model, lens, "estimate", face, subjects) if overlay else ""

    def work(item: Item) -> Iterator[Estimate]:
        if item.is_video:
            return _video(model, item, face, lens, progress)
        return _photo(model, item, face, lens)

    def recorded(item: Item) -> Iterator[Estimate]:
        assert copies
        rows = copies.results(lambda item: map(_packed, work(item)), item)
        return (_unpacked(row, model.card.virtual_camera) for row in rows)

    def of_media() -> Generator[Estimate]:
        for item, result in each_item(model, items, recorded if copies else work, source, progress):
            if isinstance(result, UnusableFrame):
                result = Estimate(_place(item), remark=str(result))
            yield result.on(screen) if screen else result

    with (
        Copies.at(overlay, source, items, job, overwrite, "--overlay")
        if overlay
        else nullcontext() as copies
    ):
        carries_on = bool(copies and copies.carries_on)
        if is_media(source):
            with closing(of_media()) as estimates:
                yield estimates, carries_on
        else:
            yield _strips(model, items[0], copies, subjects, screen, progress), carries_on


def _opened(screen: AnyPath | Screen | None) -> Screen | None:
    return screen if screen is None or isinstance(screen, Screen) else read_screen(screen)


def screens_of(
    file: StripFile, subjects: Sequence[str], given: AnyPath | Screen | None
) -> dict[str, Screen | None]:
    """Each subject's screen, which is the one that the file records unless another is `given`."""
    screen = _opened(given)
    posed = {name for name in subjects if file.has_column("head_pose", name)}
    if screen and len(posed) < len(set(subjects)):
        raise GazeError(f"--screen needs to know where the eyes are, and {file.path} has no poses.")
    return {
        name: screen or Screen.from_attributes(file.subject_attributes(name))
        if name in posed
        else None
        for name in subjects
    }


def views_of(file: StripFile, subject: str, rows: Iterable[int]) -> list[View]:
    poses = file.column("head_pose", subject)
    return [View.of(Pose.from_vector(poses[row]), file.crop) for row in rows]


def _packed(estimate: Estimate) -> list[Any]:
    labels, view = estimate.labels, estimate.view
    angles = None if labels is None else labels.tolist()
    pose = view and view.pose.vector.tolist()
    return [estimate.place, angles, pose, estimate.intrinsics, estimate.remark]


def _unpacked(row: list[Any], crop: VirtualCamera) -> Estimate:
    place, labels, pose, *rest = row
    view = pose and View.of(Pose.from_vector(np.array(pose)), crop)
    return Estimate(place, labels and np.array(labels, np.float32), view, *rest)


def _left_out(item: Item, parts: dict[str, str]) -> Iterator[Estimate]:
    return (Estimate(_place(item), remark=f"left out {part}: {why}") for part, why in parts.items())


def _place(item: Item, frame: int | None = None, seconds: float | None = None) -> Place:
    return {"file": item.name, "frame": frame, "seconds": seconds, "face": None}


def _estimates(place: Place, readings: list[Reading]) -> Iterator[Estimate]:
    if not readings:
        yield Estimate(place, remark=NO_FACE)
    for reading in readings:
        face = reading.face
        own = place | {"face": face.number}
        yield Estimate(own, reading.labels, face.view, face.camera.source, face.flags.words)


def _with_arrows(image: np.ndarray, readings: list[Reading]) -> np.ndarray:
    drawn = image.copy()
    for reading in readings:
        face = reading.face
        draw_arrows(drawn, face.view, face.camera, reading.labels, str(face.number))
    return drawn


def _photo(model: Model, item: Item, face: int | None, lens: Lens) -> Iterator[Estimate]:
    picture = item.picture()
    image, _ = picture.pixels()
    readings = read_faces(model, image, lens(picture), face)
    if item.output:
        save_photo(item.output, _with_arrows(image, readings), item.path)
    yield from _estimates(_place(item), readings)
    yield from _left_out(item, item.unread_frames())


def _video(
    model: Model, item: Item, face: int | None, lens: Lens, progress: bool
) -> Iterator[Estimate]:
    """Not smoothed: a filter would change the saccades that people measure."""
    with (
        progress_bar(item.name, whole_length(item.entry), "frame", progress) as bar,
        Video.opened(item.entry) as video,
        VideoCopy.at(item.output, video) if item.output else nullcontext() as copy,
    ):
        for batch in read_frames(model, (copy or video).batches(), lens, face):
            for video_frame, readings in batch:
                if copy:
                    copy.write(video_frame, _with_arrows(video_frame.pixels, readings))
                yield from _estimates(
                    _place(item, video_frame.index, round(video_frame.seconds, 6)), readings
                )
            bar.update(len(batch))
        unread = dict.fromkeys(video.unread(), "only one video is read")
    yield from _left_out(item, copy.left_out if copy else unread)


def _strips(
    model: Model,
    item: Item,
    copies: Copies | None,
    subjects: Sequence[str] | None,
    screen: Screen | None,
    progress: bool,
) -> Iterator[Estimate]:
    file = open_checked(item.path)
    model.card.require_camera_of(file)
    require_known_file(model, file, chosen := file.select(subjects))
    screens = screens_of(file, chosen, screen)
    has_screens = any(screens.values())

    def draw(item: Item) -> list[None]:
        assert item.output
        save_photo(item.output, _sheet(model, Strips(file, chosen, model.card.equalized)))
        return []

    if copies:
        yield from copies.results(draw, item)
    total = sum(file.counts[subject] for subject in chosen)
    with progress_bar(file.path.name, total, "strip", progress) as bar:
        for subject in chosen:
            rows = range(file.counts[subject])
            views = views_of(file, subject, rows) if file.has_column("head_pose", subject) else None
            intrinsics = file.subject_attributes(subject).get("intrinsics")
            flags = file.flags(subject).tolist()
            for row, labels in enumerate(model.estimate_all(Strips(file, [subject], False))):
                view = views[row] if views else None
                place: Place = {"subject": subject, "row": row}
                found = Estimate(place, labels, view, intrinsics, Flag(flags[row]).words)
                yield found.on(screens[subject]) if has_screens else found
            bar.update(file.counts[subject])


def _sheet(model: Model, strips: Strips) -> np.ndarray:
    pixels = strips.pixels(spread(len(strips), _SHEET_STRIPS))
    rows = zip(pixels, np.hstack(model.estimate(pixels, strips.equalized)), strict=True)
    drawn = [with_arrows(*row, model.card.virtual_camera) for row in rows]
    drawn += [np.full_like(drawn[0], 255)] * (-len(drawn) % _SHEET_COLUMNS)
    return tiled(np.reshape(drawn, (-1, _SHEET_COLUMNS, *drawn[0].shape)))
