"""Video files as upright RGB frames."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice, takewhile
from pathlib import Path

import av
import cv2
import numpy as np
from av.stream import Disposition
from av.video.reformatter import VideoReformatter

from . import archives
from .entries import Entry
from .errors import UnusableFrame
from .pictures import MAX_PIXELS
from .workers import Workers, thread_workers

SUFFIXES = (".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm")
# Playlists are formats too, and would make FFmpeg open other files or addresses.
_CONTAINERS = {"format_whitelist": "mov,avi,matroska"}
_SLACK_SECONDS = 0.5
"""By which a header may overstate the length of a whole file."""
_BATCH_SHOTS, _BATCH_PIXELS = 8, 8 * 1280 * 720
_UPRIGHT = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}

Others = Callable[[av.Packet], None] | None


@dataclass(frozen=True, eq=False)
class Shot:
    """One frame of a video."""

    index: int
    seconds: float
    frame: av.VideoFrame
    _converter: VideoReformatter

    @property
    def turns(self) -> int:
        """Anticlockwise quarter turns from the stored picture to the upright one."""
        return round(self.frame.rotation / 90) % 4

    @cached_property
    def pixels(self) -> np.ndarray:
        stored = self._converter.reformat(self.frame, format="rgb24", threads=1).to_ndarray()
        return cv2.rotate(stored, _UPRIGHT[self.turns]) if self.turns else stored


class Video:
    """An open file, to be read once from its start."""

    def __init__(
        self, file: Entry, container: av.container.InputContainer, reader: Workers
    ) -> None:
        self._reader = reader
        # A cover picture is a stream too.
        moving = [
            s for s in container.streams.video if not s.disposition & Disposition.attached_pic
        ]
        if not moving:
            raise UnusableFrame("corrupt video", f"{file} has no pictures")
        self.file, self.container, self.stream = file, container, moving[0]
        if self.stream.codec_context is None:
            raise UnusableFrame("corrupt video", f"{file} has a codec that FFmpeg cannot decode")
        if self.stream.codec_context.width * self.stream.codec_context.height > MAX_PIXELS:
            raise UnusableFrame("image too large", f"the limit is {MAX_PIXELS:,} pixels")
        self.rate = self.stream.guessed_rate or 30

    @classmethod
    @contextmanager
    def opened(cls, file: Entry) -> Iterator["Video"]:
        if not file.size:
            raise UnusableFrame("corrupt video", f"{file} is cut short, to nothing")
        with file.open() as stream:
            with _as_damage(file):
                container = av.open(stream, "r", options=_CONTAINERS)
            with container, thread_workers(1) as reader:
                yield cls(file, container, reader)

    def packets(self) -> Iterator[av.Packet]:
        """Of every stream. A file that ends before its header says so is an error."""
        pictures, reached = 0, 0.0
        with _as_damage(self.file):
            for packet in self.container.demux():
                if packet.is_corrupt:
                    raise UnusableFrame("corrupt video", f"{self.file} is cut short")
                pictures += packet.size > 0 and packet.stream is self.stream
                if (start := packet.dts if packet.pts is None else packet.pts) is not None:
                    end = (start + (packet.duration or 0)) * packet.time_base
                    reached = max(reached, float(end))
                yield packet
        stated = (self.container.duration or 0) / av.time_base
        if self.container.format.name == "avi":  # There, FFmpeg scales it by the file's size.
            stated = float(self.stream.frames / self.rate)
        # Too few pictures alone prove nothing: an AVI counts its gaps, and an MP4 what was trimmed.
        slack = 0.5 / self.rate if pictures < self.stream.frames else _SLACK_SECONDS
        if reached < stated - slack:
            raise UnusableFrame("corrupt video", f"{self.file} is cut short")

    def batches(self, others: Others = None) -> Iterator[list[Shot]]:
        """Its shots, a few at a time, decoded ahead by a thread."""
        shots, codec = self.shots(others), self.stream.codec_context
        size = np.clip(_BATCH_PIXELS // max(1, codec.width * codec.height), 1, _BATCH_SHOTS)
        return takewhile(bool, self._reader.map(lambda _: list(islice(shots, size)), count()))

    def shots(self, others: Others = None) -> Iterator[Shot]:
        """Labels go by a frame's index, so damage ends the video instead of shifting the rest.

        `others` gets the packets of the other streams.
        """
        self.stream.codec_context.options = {"err_detect": "explode"}
        self.stream.codec_context.thread_type = "FRAME"
        converter, indices = VideoReformatter(), count()
        # An AVI stores no times. Its packets' places are its frames' times, whatever their order.
        places, is_avi = deque[int | None](), self.container.format.name == "avi"
        for packet in self.packets():
            if packet.stream is not self.stream:
                if others:
                    others(packet)
                continue
            if is_avi:
                places.append(packet.dts)
            with _as_damage(self.file):
                frames = self.stream.decode(packet)
            for frame, index in zip(frames, indices, strict=False):
                if frame.is_corrupt:
                    raise UnusableFrame("corrupt video", str(self.file))
                if places:
                    frame.pts = places.popleft()
                seconds = float(index / self.rate) if frame.time is None else frame.time
                yield Shot(index, seconds, frame, converter)


@contextmanager
def _as_damage(file: Entry) -> Iterator[None]:
    try:
        yield
    except (av.FFmpegError, *archives.READ_ERRORS) as error:
        cause = getattr(error, "strerror", error)
        raise UnusableFrame("corrupt video", f"{file} is damaged or cut short ({cause})") from None


def frame_count(file: Entry) -> int:
    """By its header, so an estimate."""
    try:
        with Video.opened(file) as video:
            seconds = (video.container.duration or 0) / av.time_base
            return max(1, video.stream.frames or round(seconds * float(video.rate)))
    except UnusableFrame:
        return 1  # Reading its frames reports it.


def whole_length(file: Entry) -> int:
    """Its frames, counted without decoding, so that a cut is found before any work is done."""
    with Video.opened(file) as video:
        return sum(
            packet.stream is video.stream and packet.size > 0 and not packet.is_discard
            for packet in video.packets()
        )


def video_frames(file: Entry) -> Iterator[Callable[[], np.ndarray]]:
    with Video.opened(file) as video:
        video.stream.codec_context.thread_count = 1  # Preprocessing has a process on each core.
        for shot in video.shots():
            yield lambda shot=shot: shot.pixels  # type: ignore[misc]


def frame_name(video: str, index: int) -> str:
    return f"{video}#{index}"


def write_video(path: Path, images: Iterable[np.ndarray], size: tuple[int, int]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path.absolute(), "w") as container:
        video = container.add_stream("libx264", 30, {"crf": "14", "preset": "veryfast"})
        video.codec_context.width, video.codec_context.height = size
        for image in images:
            container.mux(video.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(video.encode())
