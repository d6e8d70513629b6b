"""Video files as upright RGB frames."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import av
import numpy as np

from . import archives
from .entries import Entry
from .errors import UnusableFrame
from .pictures import MAX_PIXELS

SUFFIXES = (".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm")
# Playlists are formats too, and would make FFmpeg open other files or addresses.
_CONTAINERS = {"format_whitelist": "mov,avi,matroska"}


@contextmanager
def _opened(file: Entry) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
    try:
        with file.open() as stream, av.open(stream, "r", options=_CONTAINERS) as container:
            if not container.streams.video:
                raise UnusableFrame("corrupt video", f"{file} has no pictures")
            video = container.streams.video[0]
            if video.codec_context.width * video.codec_context.height > MAX_PIXELS:
                raise UnusableFrame("image too large", f"the limit is {MAX_PIXELS:,} pixels")
            yield container, video
    except (av.FFmpegError, *archives.READ_ERRORS) as error:
        raise UnusableFrame("corrupt video", f"{file}: {error}") from None


def frame_count(file: Entry) -> int:
    """By its header, so an estimate."""
    try:
        with _opened(file) as (container, video):
            seconds = (container.duration or 0) / av.time_base
            return max(1, video.frames or round(seconds * (video.guessed_rate or 30)))
    except UnusableFrame:
        return 1  # Reading its frames reports it.


def video_frames(file: Entry) -> Iterator[Callable[[], np.ndarray]]:
    """Labels go by a frame's index, so damage ends the video instead of shifting what follows."""
    with _opened(file) as (container, video):
        video.codec_context.options = {"err_detect": "explode"}
        video.codec_context.thread_count = 1
        packets = 0
        for packet in container.demux(video):
            packets += packet.size > 0
            for frame in packet.decode():
                if frame.is_corrupt:
                    raise UnusableFrame("corrupt video", str(file))
                yield partial(_upright, frame)
        # An AVI's header also counts the gaps that a camera left.
        if packets < video.frames and "mov" in container.format.name:
            raise UnusableFrame("corrupt video", f"{file} is cut short")


def _upright(frame: av.VideoFrame) -> np.ndarray:
    return np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))


def frame_name(video: str, index: int) -> str:
    return f"{video}#{index}"


def write_video(path: Path, images: Iterable[np.ndarray], size: tuple[int, int]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        video = container.add_stream("libx264", 30, {"crf": "14", "preset": "veryfast"})
        video.codec_context.width, video.codec_context.height = size
        for image in images:
            container.mux(video.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(video.encode())
