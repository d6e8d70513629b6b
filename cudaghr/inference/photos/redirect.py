"""The whole of `gaze redirect`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from gazeprep.errors import GazeError, UnusableFrame
from gazeprep.files import AnyPath, claimed, refuse_existing, refuse_input
from gazeprep.inspection.checks import open_checked
from gazeprep.media.copies import Copies
from gazeprep.media.items import Item, is_media, items_in, lens_for, save_photo
from gazeprep.media.pictures import Lens
from gazeprep.media.video import Video, whole_length
from gazeprep.media.video_copy import VideoCopy
from gazeprep.progress import progress_bar

from ...models.bundle import ModelLike
from ..model import Model, load
from .editing import RedirectStats, edited_photo
from .reading import camera_of, each_item, faces_read, job_stamp, refuse_misplaced
from .stream import Stream
from .strip_files import redirect_strip_file
from .target import RedirectTarget

ONLY_STRIPS = "A strip cannot turn a whole head, so a new head pose gives only the eye strip."


@dataclass(frozen=True)
class Redirected:
    output: Path
    files: int
    faces: int
    """Counted once for each photo, frame or strip."""
    left_alone: dict[str, int]
    """By reason."""
    skipped: dict[str, str]
    """A folder's files that got no copy, and why."""
    only_strips: bool
    left_out: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each file, the streams or frames that its copy lacks, and why."""


def redirect(
    model: ModelLike,
    source: AnyPath,
    output: AnyPath,
    gaze: ArrayLike | None = None,
    by: ArrayLike | None = None,
    head: ArrayLike | None = None,
    *,
    face: int | None = None,
    subjects: Sequence[str] | None = None,
    calibration: AnyPath | None = None,
    force: bool = False,
    overwrite: bool = False,
    progress: bool = True,
) -> Redirected:
    """Copy a photo, a video, a folder of them or a strip file, with another gaze.

    Angles are as in `redirect_image`. With `head`, the result is strips as the network draws them.
    After an interruption, the same call keeps the copies that are finished and makes the rest.
    """
    model = load(model)
    source = Path(source)
    output = Path(output)
    target = RedirectTarget.of(model.card, gaze, by, head, force)
    refuse_misplaced(source, face, subjects, calibration)
    if not is_media(source):
        refuse_input(output, source)
        file = open_checked(source)
        with claimed(output):
            refuse_existing(output, overwrite, suffix=".h5")
            stats = redirect_strip_file(model, file, output, subjects, target, progress)
        return Redirected(
            output, 1, stats.redirected, dict(stats.left_alone), {}, target.turns_head
        )

    items, lens = items_in(source, output), lens_for(calibration)
    if target.turns_head and any(item.is_video for item in items):
        raise GazeError(
            f"{ONLY_STRIPS} For a video, run `gaze preprocess folder` and redirect that file."
        )

    def work(item: Item) -> Iterator[tuple[int, Counter[str], dict[str, str]]]:
        if item.is_video:
            stream = Stream(model, gaze, by, face=face, force=force)
            own, lacks = stream.stats, _video(stream, item, lens, progress)
        else:
            own, lacks = _photo(model, item, target, face, lens), item.unread_frames()
        yield own.redirected, own.left_alone, lacks

    stats, skipped, left_out = RedirectStats(), {}, {}
    job = job_stamp(
        model, lens, "redirect", face, force, np.r_[target.gaze, target.by, target.head].tolist()
    )
    with Copies.at(output, source, items, job, overwrite) as copies:
        for item, result in each_item(
            model, items, partial(copies.results, work), source, progress
        ):
            if isinstance(result, UnusableFrame):
                skipped[item.name] = str(result)
                continue
            redirected, left_alone, lacks = result
            stats.add(RedirectStats(redirected, Counter(left_alone)))
            if lacks:
                left_out[item.name] = lacks
    if not stats.redirected:
        name = next(item.name for item in items if not item.unread)
        raise GazeError(
            f"No file in {source} can be used. The first, {name}, has: {skipped[name]}."
        )
    written, left_alone = len(items) - len(skipped), dict(stats.left_alone)
    return Redirected(
        output, written, stats.redirected, left_alone, skipped, target.turns_head, left_out
    )


def _photo(
    model: Model, item: Item, target: RedirectTarget, face: int | None, lens: Lens
) -> RedirectStats:
    assert item.output
    picture, stats = item.picture(), RedirectStats()
    image, _ = picture.pixels()
    readings = faces_read(model, image, lens(picture), face, target.trusts_reading)
    edited = edited_photo(model, image, readings, target, stats)
    save_photo(item.output, edited, None if target.turns_head else item.path)
    return stats


def _video(stream: Stream, item: Item, lens: Lens, progress: bool) -> dict[str, str]:
    """Returns the streams that the copy lacks."""
    assert item.output
    with (
        progress_bar(item.name, whole_length(item.entry), "frame", progress) as bar,
        Video.opened(item.entry) as video,
        VideoCopy.at(item.output, video) as copy,
    ):
        for video_frame in chain.from_iterable(copy.batches()):
            stream.camera = camera_of(video_frame, lens)
            copy.write(video_frame, stream(video_frame.pixels, video_frame.seconds))
            bar.update()
        stream.stats.require_some()
    return copy.left_out
