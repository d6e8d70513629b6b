"""The whole of `gaze estimate`."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gazeprep.errors import UnusableFrame
from gazeprep.files import AnyPath
from gazeprep.geometry.arrows import draw_arrows, with_arrows
from gazeprep.geometry.camera import VirtualCamera
from gazeprep.geometry.head_pose import Pose
from gazeprep.geometry.normalization import View
from gazeprep.inspection.checks import open_checked
from gazeprep.media.copies import Copies
from gazeprep.media.items import Item, is_media, items_in, lens_for, save_photo
from gazeprep.media.pictures import Lens
from gazeprep.media.video import Video, whole_length
from gazeprep.media.video_copy import VideoCopy
from gazeprep.progress import progress_bar
from gazeprep.sampling import spread
from gazeprep.store.strip_format import Flag

from ...data.datasets import Strips
from ...data.images import tiled
from ...models.bundle import ModelLike
from ..model import Model, load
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


def estimate(
    model: ModelLike,
    source: AnyPath,
    *,
    overlay: AnyPath | None = None,
    face: int | None = None,
    subjects: Sequence[str] | None = None,
    calibration: AnyPath | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Iterator[Estimate]:
    """Estimate gaze and head pose in a photo, a video, a folder of them or a strip file.

    The work is done as the estimates are taken. `overlay` gets a copy with arrows.
    """
    options = overlay, face, subjects, calibration, overwrite, progress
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
) -> Iterator[tuple[Iterator[Estimate], bool]]:
    """Like `estimate`, but the job counts as unfinished until the caller has saved the rows.

    It also says whether this carries on from an interrupted run.
    """
    source, overlay = Path(source), None if overlay is None else Path(overlay)
    refuse_misplaced(source, face, subjects, calibration)
    items, lens = items_in(source, overlay, "--overlay"), lens_for(calibration)
    job = job_stamp(model, lens, "estimate", face, subjects) if overlay else ""

    def work(item: Item) -> Iterator[Estimate]:
        if item.is_video:
            return _video(model, item, face, lens, progress)
        return _photo(model, item, face, lens)

    def recorded(item: Item) -> Iterator[Estimate]:
        assert copies
        rows = copies.results(lambda item: map(_packed, work(item)), item)
        return (_unpacked(row, model.card.virtual_camera) for row in rows)

    def of_media() -> Generator[Estimate, None, None]:
        for item, result in each_item(model, items, recorded if copies else work, source, progress):
            if isinstance(result, UnusableFrame):
                result = Estimate(_place(item), remark=str(result))
            yield result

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
            yield _strips(model, items[0], copies, subjects, progress), carries_on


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
    model: Model, item: Item, copies: Copies | None, subjects: Sequence[str] | None, progress: bool
) -> Iterator[Estimate]:
    file = open_checked(item.path)
    model.card.require_camera_of(file)
    chosen = file.select(subjects)

    def draw(item: Item) -> list[None]:
        assert item.output
        save_photo(item.output, _sheet(model, Strips(file, chosen, model.card.equalized)))
        return []

    if copies:
        yield from copies.results(draw, item)
    total = sum(file.counts[subject] for subject in chosen)
    with progress_bar(file.path.name, total, "strip", progress) as bar:
        for subject in chosen:
            poses = (
                file.column("head_pose", subject) if file.has_column("head_pose", subject) else None
            )
            intrinsics = file.subject_attributes(subject).get("intrinsics")
            flags = file.flags(subject).tolist()
            for row, labels in enumerate(model.estimate_all(Strips(file, [subject], False))):
                view = None if poses is None else View.of(Pose.from_vector(poses[row]), file.crop)
                place: Place = {"subject": subject, "row": row}
                yield Estimate(place, labels, view, intrinsics, Flag(flags[row]).words)
            bar.update(file.counts[subject])


def _sheet(model: Model, strips: Strips) -> np.ndarray:
    pixels = strips.pixels(spread(len(strips), _SHEET_STRIPS))
    rows = zip(pixels, np.hstack(model.estimate(pixels, strips.equalized)), strict=True)
    drawn = [with_arrows(*row, model.card.virtual_camera) for row in rows]
    drawn += [np.full_like(drawn[0], 255)] * (-len(drawn) % _SHEET_COLUMNS)
    return tiled(np.reshape(drawn, (-1, _SHEET_COLUMNS, *drawn[0].shape)))
