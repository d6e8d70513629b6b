"""A copy of a video with some pixels changed. Its sound, timing and looks stay, and no tags."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from av.video.frame import PictureType
from av.video.reformatter import ColorRange, Colorspace

from ..errors import UnusableFrame
from ..files import atomic
from .video import Display, Video, VideoFrame, display_matrix, resized
from .video_streams import OtherStreams

SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv")
H264 = {"crf": "20", "preset": "veryfast"}
_REPEATABLE = {"fflags": "+bitexact"}
"""Else Matroska gets random identifiers."""
_QUEUED_FRAMES = 16
_COLOUR_TAGS = ("colorspace", "color_range", "color_primaries", "color_trc")
_MATRICES = {1: Colorspace.ITU709, 9: Colorspace.BT2020}
"""By FFmpeg's number for a frame's colour space. The usual others are BT.601."""


class VideoCopy:
    """Take each frame from `batches`, and give it back to `write`, in order."""

    def __init__(
        self, video: Video, container: av.container.OutputContainer, thread: Executor
    ) -> None:
        self._video, self._container, self._thread = video, container, thread
        self._queued: deque[Future[None]] = deque()
        self._stream = container.add_stream("libx264", video.rate, H264)
        self._others = OtherStreams(video, container)
        self.left_out = self._others.left_out
        """The streams that the copy lacks, each with its reason."""
        self._waiting: deque[av.Packet] = deque()
        self._last_pts: int | None = None
        self._durations: dict[int, int] = {}

    @classmethod
    @contextmanager
    def at(cls, path: Path, video: Video) -> Iterator[VideoCopy]:
        """The file appears only when it is whole."""
        try:
            with (
                atomic(path) as temporary,
                # A path that is not absolute could pass for a protocol, as `a:b` does.
                av.open(temporary.absolute(), "w", options=_REPEATABLE) as container,
                ThreadPoolExecutor(1) as thread,
            ):
                copy = cls(video, container, thread)
                yield copy
                copy._finish()
        except av.FFmpegError as error:
            if isinstance(error, OSError):  # A full disk would fail the other files too.
                raise OSError(error.errno, error.strerror, str(path)) from None
            raise UnusableFrame("video cannot be copied", str(error.strerror)) from None

    def batches(self) -> Iterator[list[VideoFrame]]:
        return self._video.batches(self._waiting.append)

    def write(self, video_frame: VideoFrame, pixels: np.ndarray) -> None:
        """Only what differs from `shot.pixels` goes through RGB, so the rest is not rounded."""
        self._queued.append(self._thread.submit(self._write, video_frame, pixels))
        if len(self._queued) > _QUEUED_FRAMES:
            self._queued.popleft().result()

    def _finish(self) -> None:
        if not self._queued:
            raise UnusableFrame("corrupt video", f"{self._video.file} has no frames")
        for write in self._queued:
            write.result()
        self._encode(None)

    def _write(self, video_frame: VideoFrame, pixels: np.ndarray) -> None:
        codec = self._stream.codec_context
        if self._last_pts is None:
            self._describe(video_frame)
        if video_frame.display == self._display:
            frame = _as_yuv(video_frame.frame, codec.pix_fmt, video_frame.frame)
            if pixels is not video_frame.pixels:
                _add_difference(
                    frame, *map(video_frame.display.stored, (video_frame.pixels, pixels))
                )
        else:  # A call's size can change midway, and a file has only one.
            frame = av.VideoFrame.from_ndarray(_letterboxed(pixels, self._display), "rgb24")
            frame = _as_yuv(frame, codec.pix_fmt, self._first)
        pts = round(video_frame.seconds / float(codec.time_base))
        frame.pts = self._last_pts = pts if self._last_pts is None else max(pts, self._last_pts + 1)
        frame.time_base, frame.pict_type = codec.time_base, PictureType.NONE
        self._durations[frame.pts] = video_frame.frame.duration
        self._encode(frame)

    def _describe(self, video_frame: VideoFrame) -> None:
        source, codec, first = self._video.stream, self._stream.codec_context, video_frame.frame
        self._display, self._first = video_frame.display, first
        codec.width, codec.height = first.width, first.height
        chroma = "444" if first.width % 2 or first.height % 2 else "420"
        codec.pix_fmt = f"yuv{chroma}p" + "10le" * (first.format.components[0].bits > 8)
        codec.time_base = self._stream.time_base = source.time_base
        codec.thread_type = "FRAME"
        tagged = _as_yuv(first, codec.pix_fmt, first)
        for tag in _COLOUR_TAGS:
            setattr(codec, tag, getattr(tagged, tag))
        codec.sample_aspect_ratio = video_frame.display.pixel_aspect
        if matrix := display_matrix(first):
            self._stream.set_display_matrix(matrix)

    def _encode(self, frame: av.VideoFrame | None) -> None:
        packets: list[av.Packet] = self._stream.encode(frame)
        for packet in packets:
            packet.duration = self._durations.pop(packet.pts or 0, 0)
        # Nothing can be written before the first frame has described the stream.
        while self._waiting:
            packets += self._others.carried(self._waiting.popleft())
        self._container.mux(packets)


def _letterboxed(pixels: np.ndarray, display: Display) -> np.ndarray:
    """As stored for `display`, with black bars, so that nothing is squashed."""
    turned, (width, height) = display.orientation.stored(pixels), display.stored_size
    scale = min(np.divide(display.square_size, turned.shape[1::-1]))
    across = round(scale * turned.shape[1] / float(display.pixel_aspect))
    across, down = int(np.clip(across, 1, width)), max(1, round(scale * len(turned)))
    boxed = np.zeros((height, width, 3), np.uint8)
    top, left = (height - down) // 2, (width - across) // 2
    boxed[top : top + down, left : left + across] = resized(turned, (across, down))
    return boxed


def _as_yuv(frame: av.VideoFrame, layout: str | None, like: av.VideoFrame) -> av.VideoFrame:
    """With the matrix and the range of `like`."""
    if frame.format.name == layout:
        return frame
    is_full = like.color_range == ColorRange.JPEG and not like.format.is_rgb
    return frame.reformat(
        format=layout,
        dst_colorspace=_MATRICES.get(like.colorspace, Colorspace.ITU601),
        dst_color_range=ColorRange.JPEG if is_full else ColorRange.MPEG,
        threads=1,
    )


def _planes(frame: av.VideoFrame) -> list[np.ndarray]:
    dtype = "<u2" if frame.format.components[0].bits > 8 else "u1"
    planes: Any = frame.planes
    return [np.frombuffer(p, dtype).reshape(p.height, -1)[:, : p.width] for p in planes]


def _add_difference(frame: av.VideoFrame, before: np.ndarray, after: np.ndarray) -> None:
    differs = cv2.absdiff(before, after).reshape(frame.height, -1)
    left, top, width, height = cv2.boundingRect(differs)
    if not width:
        return
    # On even pixels, which is where shared chroma starts, and past the reach of its filter.
    right, bottom = ((left + width) // 6 + 3) * 2, ((top + height) // 2 + 3) * 2
    left, top = max(0, left // 6 - 2) * 2, max(0, top // 2 - 2) * 2
    parts = (np.ascontiguousarray(image[top:bottom, left:right]) for image in (before, after))
    old, new = (
        _planes(_as_yuv(av.VideoFrame.from_ndarray(part, "rgb24"), frame.format.name, frame))
        for part in parts
    )
    frame.make_writable()  # The decoder still predicts from it.
    most = 2 ** frame.format.components[0].bits - 1
    for plane, was, now in zip(_planes(frame), old, new, strict=True):
        step = frame.width // plane.shape[1]
        region = plane[top // step :, left // step :][: now.shape[0], : now.shape[1]]
        region[:] = (region + now.astype(np.int32) - was).clip(0, most)
