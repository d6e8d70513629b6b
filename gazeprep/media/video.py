"""Video files as RGB frames, the way a player displays them."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import count, islice, takewhile
from pathlib import Path

import av
import cv2
import numpy as np
from av.stream import Disposition
from av.video.reformatter import VideoReformatter

from ..errors import UnusableFrame
from ..geometry.camera import Camera
from ..runtime.workers import Workers, thread_workers
from ..sampling import middles
from . import archives
from .entries import Entry
from .orientation import Orientation
from .pictures import Picture

SUFFIXES = (
    ".mp4", ".mov", ".m4v", ".3gp", ".3g2", ".avi", ".mkv", ".webm",
    ".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".flv", ".wmv", ".ogv",
)  # fmt: skip
MAX_PIXELS = 64_000_000
"""Of one frame. 8K has 33 million."""
# Playlists are formats too, and would make FFmpeg open other files or addresses.
_CONTAINERS = {"format_whitelist": "mov,avi,matroska,mpeg,mpegts,mpegvideo,flv,asf,ogg"}
_BROADCAST = ("mpeg", "mpegts")
"""These state no length, their clocks start anywhere, and pieces may be joined end to end."""
_JUMP_SECONDS = 10
_SLACK_SECONDS = 0.5
"""By which a header may overstate the length of a whole file."""
_BATCH_SHOTS, _BATCH_PIXELS = 8, 8 * 1280 * 720

Others = Callable[[av.Packet], None] | None


@dataclass(frozen=True)
class Display:
    """How a player shows stored frames: with square pixels, and then upright."""

    stored_size: tuple[int, int]
    pixel_aspect: Fraction
    """A stored pixel's width over its height."""
    orientation: Orientation

    @classmethod
    def of(cls, frame: av.VideoFrame, pixel_aspect: Fraction) -> Display:
        matrix = display_matrix(frame)
        turn = Orientation.from_display_matrix(matrix) if matrix else Orientation()
        display = cls((frame.width, frame.height), pixel_aspect, turn)
        _require_size(*display.square_size)
        return display

    @property
    def square_size(self) -> tuple[int, int]:
        width, height = self.stored_size
        return max(1, round(width * self.pixel_aspect)), height

    def shown(self, stored: np.ndarray) -> np.ndarray:
        return self.orientation.upright(resized(stored, self.square_size))

    def stored(self, shown: np.ndarray) -> np.ndarray:
        return resized(self.orientation.stored(shown), self.stored_size)

    def camera(self, lens: Callable[[Picture], Camera], picture: Picture) -> Camera:
        """What `lens` gives for a frame that is shown in this way."""
        across = self.square_size[0] / self.stored_size[0]
        picture.stretch = (1, across) if self.orientation.transposed else (across, 1)
        return lens(picture)


def display_matrix(frame: av.VideoFrame) -> list[int] | None:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    return np.frombuffer(bytes(matrix), np.int32).tolist() if matrix else None


def resized(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    if pixels.shape[1::-1] == size:
        return pixels
    shrinks = 2 * size[0] <= pixels.shape[1]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)


def _require_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnusableFrame("image too large", f"the limit is {MAX_PIXELS:,} pixels")


@dataclass(frozen=True, eq=False)
class VideoFrame:
    """One frame of a video."""

    index: int
    seconds: float
    frame: av.VideoFrame
    display: Display
    _converter: VideoReformatter

    @cached_property
    def pixels(self) -> np.ndarray:
        stored = self._converter.reformat(self.frame, format="rgb24", threads=1).to_ndarray()
        return self.display.shown(stored)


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
        _require_size(self.stream.codec_context.width, self.stream.codec_context.height)
        self.rate = self.stream.guessed_rate or 30

    @classmethod
    @contextmanager
    def opened(cls, file: Entry) -> Iterator[Video]:
        if not file.size:
            raise UnusableFrame("corrupt video", f"{file} is cut short, to nothing")
        with file.open() as stream:
            with _as_damage(file):
                container = av.open(stream, "r", options=_CONTAINERS)
            with container, thread_workers(1) as reader:
                yield cls(file, container, reader)

    def other_streams(self) -> list[av.stream.Stream]:
        return [stream for stream in self.container.streams if stream is not self.stream]

    def unread(self) -> list[str]:
        """The further streams of moving pictures, such as a second camera's."""
        return [
            stream_name(stream)
            for stream in self.other_streams()
            if stream.type == "video" and not stream.disposition & Disposition.attached_pic
        ]

    def packets(self) -> Iterator[av.Packet]:
        """Of every stream. A file that ends before its header says so is an error."""
        pictures, reached = 0, 0.0
        with _as_damage(self.file):
            if self.container.format.name in _BROADCAST:
                yield from _on_one_clock(self.container)
                return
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

    def batches(self, others: Others = None) -> Iterator[list[VideoFrame]]:
        """Its shots, a few at a time, decoded and turned into pixels ahead by a thread."""
        shots, codec = self.shots(others), self.stream.codec_context
        size = np.clip(_BATCH_PIXELS // max(1, codec.width * codec.height), 1, _BATCH_SHOTS)

        def batch(_: int) -> list[VideoFrame]:
            for shot in (some := list(islice(shots, size))):
                shot.pixels  # noqa: B018  It keeps them.
            return some

        return takewhile(bool, self._reader.map(batch, count()))

    def shots(self, others: Others = None) -> Iterator[VideoFrame]:
        """Labels go by a frame's index, so damage ends the video instead of shifting the rest.

        `others` gets the packets of the other streams.
        """
        codec, converter = self.stream.codec_context, VideoReformatter()
        stated, last = self.stream.sample_aspect_ratio, None
        for index, frame in enumerate(self._frames(others)):
            if not index:
                first_aspect = aspect = codec.sample_aspect_ratio
            elif frame.key_frame:  # The decoder is a few frames ahead, and only these change it.
                aspect = codec.sample_aspect_ratio
            if last != (last := (frame.width, frame.height, frame.rotation, aspect)):
                # The container's figure overrides the codec's, until the codec's changes.
                ratio = (stated if aspect == first_aspect else None) or aspect or Fraction(1)
                display = Display.of(frame, Fraction(ratio.numerator, ratio.denominator))
            seconds = float(index / self.rate) if frame.time is None else frame.time
            yield VideoFrame(index, seconds, frame, display, converter)

    def _frames(self, others: Others) -> Iterator[av.VideoFrame]:
        codec = self.stream.codec_context
        # H.264 marks its damaged frames. Told to be strict, it also refuses whole ones that
        # mention a frame from before a trim.
        codec.options = {} if codec.name == "h264" else {"err_detect": "explode"}
        codec.thread_type = "FRAME"
        # An AVI stores no times. Its packets' places are its frames' times, whatever their order.
        places, is_avi = deque[int | None](), self.container.format.name == "avi"
        has_begun = self.container.format.name not in _BROADCAST
        for packet in self.packets():
            if packet.stream is not self.stream:
                if others:
                    others(packet)
                continue
            if not (has_begun := has_begun or packet.is_keyframe):
                continue  # A broadcast can be joined anywhere, and shows from its next key frame.
            if is_avi:
                places.append(packet.dts)
            with _as_damage(self.file):
                frames = self.stream.decode(packet)
            for frame in frames:
                if frame.is_corrupt or frame.decode_error_flags:
                    raise UnusableFrame("corrupt video", f"{self.file} is damaged or cut short")
                if places:
                    frame.pts = places.popleft()
                yield frame


def _on_one_clock(container: av.container.InputContainer) -> Iterator[av.Packet]:
    """Times that start at zero, and carry on where the file's own jump."""
    start = Fraction(container.start_time or 0, av.time_base)
    clocks: dict[int, tuple[int, int]] = {}
    for packet in container.demux():
        if packet.dts is not None and packet.stream and packet.stream.type in ("video", "audio"):
            per_second = 1 / float(packet.time_base)
            shift, last = clocks.get(packet.stream_index) or (-round(start * per_second), None)
            if last is not None and not 0 <= packet.dts + shift - last < _JUMP_SECONDS * per_second:
                shift = last + (packet.duration or 1) - packet.dts
            packet.dts += shift
            packet.pts = None if packet.pts is None else packet.pts + shift
            clocks[packet.stream_index] = shift, packet.dts
        yield packet


def stream_name(stream: av.stream.Stream) -> str:
    is_cover = stream.disposition & Disposition.attached_pic
    return f"stream {stream.index} ({'cover picture' if is_cover else stream.type})"


@contextmanager
def _as_damage(file: Entry) -> Iterator[None]:
    try:
        yield
    except (av.FFmpegError, *archives.READ_ERRORS) as error:
        cause = getattr(error, "strerror", error)
        raise UnusableFrame("corrupt video", f"{file} is damaged or cut short ({cause})") from None


def survey(file: Entry) -> tuple[int, list[str]]:
    """An estimate of its frames from its header, and its unread streams of pictures."""
    try:
        with Video.opened(file) as video:
            seconds = (video.container.duration or 0) / av.time_base
            return max(1, video.stream.frames or round(seconds * float(video.rate))), video.unread()
    except UnusableFrame:
        return 1, []  # Reading its frames reports it.


def frame_count(file: Entry) -> int:
    return survey(file)[0]


def whole_length(file: Entry) -> int:
    """Its frames, counted without decoding, so that a cut is found before any work is done."""
    with Video.opened(file) as video:
        return sum(
            packet.stream is video.stream and packet.size > 0 and not packet.is_discard
            for packet in video.packets()
        )


def decoded_frames(file: Entry) -> Iterator[VideoFrame]:
    with Video.opened(file) as video:
        video.stream.codec_context.thread_count = 1  # Preprocessing has a process on each core.
        video_frame = None
        for video_frame in video.shots():
            yield video_frame
        if not video_frame:
            raise UnusableFrame("corrupt video", f"{file} has no frame that can be decoded")


def sampled_frames(file: Entry, count: int) -> Iterator[VideoFrame]:
    """About `count` frames from all over a video: key frames where it has enough, for speed."""
    with Video.opened(file) as video:
        keys = [p.is_keyframe for p in video.packets() if p.stream is video.stream and p.size]
    has_enough = sum(keys) >= count
    wanted = middles(sum(keys) if has_enough else len(keys), count)
    with Video.opened(file) as video:
        video.stream.codec_context.thread_count = 1
        video.stream.codec_context.skip_frame = "NONKEY" if has_enough else "DEFAULT"
        yield from (s for s in islice(video.shots(), max(wanted) + 1) if s.index in wanted)


def video_frames(file: Entry) -> Iterator[Callable[[], np.ndarray]]:
    for video_frame in decoded_frames(file):
        yield lambda video_frame=video_frame: video_frame.pixels  # type: ignore[misc]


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
