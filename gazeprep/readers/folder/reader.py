"""A user's own photos and videos: a subfolder per person, with optional gaze and calibration."""

import posixpath
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from ...errors import GazeError, UnusableFrame
from ...geometry.screen import Screen
from ...media import video
from ...media.calibration import Calibration
from ...media.entries import Entry, digest
from ...media.listing import further_frames, is_video, walk, why_unread
from ...media.pictures import Lens, Picture
from ..frames import Frame, Recording, Skipped
from .annotations import Annotations, Targets

ONE_PERSON = "one_person.txt"
"""Says that the subfolders beside it are one person's sessions."""
_PHOTOS_PER_RECORDING = 4096


@dataclass(frozen=True)
class _File:
    name: str
    entry: Entry
    targets: Targets
    calibration: Calibration | None
    screen: Screen | None

    @property
    def lens(self) -> Lens:
        return self.calibration.camera_for if self.calibration else Picture.likely_camera

    @property
    def stamp(self) -> str:
        """Of the rows that concern it, since one table can serve every person."""
        gaze = {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in self.targets.items()}
        return f"{self.name} {self.entry.stamp} {gaze} {self.calibration}{self.screen or ''}"


def read(raw: Entry) -> Iterator[Recording]:
    root = raw.entered()
    if not root.is_folder:
        raise GazeError(f"{raw} is a file. Put it in a folder, and name that.")
    files = dict(walk(root))
    media = [path for path in files if not why_unread(path)]
    if not media:
        example = "".join(f" {path} is left out ({why_unread(path)})." for path in list(files)[:1])
        raise GazeError(
            f"{raw} has no photos or videos.{example} Name a folder with a subfolder per person."
        )
    root, wrapper = _unwrapped(root, media)
    annotations = Annotations(files, media)
    people: dict[str, list[_File]] = {}
    names = [path.removeprefix(wrapper) for path in media]
    if any("/" not in name for name in names) and any(n.startswith(f"{root.name}/") for n in names):
        raise GazeError(f"{raw} has loose files and a subfolder {root.name}. Move them into one.")
    for path, name in zip(media, names, strict=True):
        if "/" not in name:
            name = f"{root.name}/{name}"
        setup = annotations.calibration(path), annotations.screen(path)
        file = _File(name, files[path], annotations.targets(path), *setup)
        people.setdefault(name.partition("/")[0], []).append(file)
    left_out: dict[str, list[Skipped]] = {subject: [] for subject in people}
    for skipped in annotations.left_out:
        if posixpath.basename(name := skipped.name.removeprefix(wrapper)) != ONE_PERSON:
            own = left_out.get(name.partition("/")[0], next(iter(left_out.values())))
            own.append(replace(skipped, name=name))
    for subject, own_files in people.items():
        describe = _screen_attributes(own_files).copy
        *recordings, last = (replace(r, describe=describe) for r in _recordings(subject, own_files))
        yield from recordings
        yield replace(
            last, frames=partial(_with_left_out, last.frames, own_files, left_out[subject])
        )


def _unwrapped(root: Entry, media: list[str]) -> tuple[Entry, str]:
    """The folder of people, past those that packing or unpacking put around it, and its path."""
    shared = posixpath.commonpath([posixpath.dirname(path) for path in media])
    wrapper, inner, is_wrapper = "", root, True
    for name in filter(None, shared.split("/")):
        outer, inner = inner, inner.child(name)
        if (inner / ONE_PERSON).exists():
            return root, wrapper
        is_wrapper &= not outer.path or name.casefold() == outer.name.casefold()
        if is_wrapper:
            root, wrapper = inner, f"{wrapper}{name}/"
    below = (path.removeprefix(f"{shared}/").partition("/") for path in media)
    folders = list(dict.fromkeys(name for name, slash, _ in below if slash))
    if inner != root and len(folders) > 1:
        raise GazeError(
            f"Every photo and video is in {inner}, which has {folders[0]} and {folders[1]}. If "
            f"those are people, {'unpack it and ' * bool(inner.archive)}name that folder. If they "
            f"are one person's, put an empty file {ONE_PERSON} beside them."
        )
    return root, wrapper


def _screen_attributes(files: list[_File]) -> dict[str, str]:
    """A strip file records one screen for a subject, so none for a person who had several."""
    screen, *others = {file.screen for file in files}
    return screen.as_attributes() if screen and not others else {}


def _recordings(subject: str, files: list[_File]) -> Iterator[Recording]:
    photos = [file for file in files if not is_video(file.name)]
    for start in range(0, len(photos), _PHOTOS_PER_RECORDING):
        some = photos[start : start + _PHOTOS_PER_RECORDING]
        stamp = digest(file.stamp for file in some)
        yield Recording(subject, partial(_photos, some), len(some), stamp=stamp)
    for file in (file for file in files if is_video(file.name)):
        count, unread = video.survey(file.entry)
        frames = partial(_video, file, count, unread)
        sample = partial(_video_sample, file)
        yield Recording(subject, frames, count, False, digest([file.stamp]), sample=sample)


def _photos(photos: list[_File]) -> Iterator[Frame]:
    for file in photos:
        yield Frame(file.name, file.entry, file.lens, file.targets.get(None))


def _video(file: _File, count: int, unread: list[str]) -> Iterator[Frame | Skipped]:
    done, display = 0, None
    try:
        for video_frame in video.decoded_frames(file.entry):
            yield Frame(
                video.frame_name(file.name, video_frame.index),
                partial(getattr, video_frame, "pixels"),
                partial(video_frame.display.camera, file.lens),
                file.targets.get(video_frame.index),
                follows=display in (None, video_frame.display),
            )
            done, display = done + 1, video_frame.display
    except UnusableFrame as problem:
        yield Skipped(file.name, problem.reason, problem.detail, max(1, count - done))
    else:
        for beyond in (number for number in file.targets if number and number >= done):
            yield Skipped(video.frame_name(file.name, beyond), "missing frame", "a table names it")
    yield from (Skipped(file.name, "further stream", stream) for stream in unread)


def _video_sample(file: _File, count: int) -> Iterator[Frame]:
    for video_frame in video.sampled_frames(file.entry, count):
        yield Frame(file.name, video_frame.pixels, partial(video_frame.display.camera, file.lens))


def _with_left_out(
    frames: Callable[[], Iterable[Frame | Skipped]], files: list[_File], left_out: list[Skipped]
) -> Iterator[Frame | Skipped]:
    """They come last, so that only one worker opens the photos to count their frames."""
    animations = (
        Skipped(file.name, "further frames", "only a picture's first is read", count)
        for file in files
        if not is_video(file.name) and (count := further_frames(file.entry))
    )
    return chain(frames(), animations, left_out)
