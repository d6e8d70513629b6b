"""What becomes of a video's sound, subtitles and other streams in a copy of it."""

import io
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import av
from av.container import OutputContainer

from .video import Video, stream_name

_POSITION = re.compile(rb"(?i)GPS\W{0,3}[-+\dNS]|latitude\W{0,3}[-+\d]|\$G[PN](RMC|GGA)")
"""Drones and dashboard cameras write where they are into subtitles."""


class OtherStreams:
    """Sound and subtitles are carried over. The rest can tell where and by whom it was filmed."""

    def __init__(self, video: Video, output: OutputContainer) -> None:
        self.left_out: dict[str, str] = {}
        self._carriers: dict[int, Callable[[av.Packet], list[av.Packet]]] = {}
        located = _located_subtitles(video)
        for stream in video.other_streams():
            if stream.type not in ("audio", "subtitle"):
                self.left_out[stream_name(stream)] = "only one video, sound and subtitles are kept"
            elif stream.index in located:
                self.left_out[stream_name(stream)] = "it holds positions"
            elif _can_hold(output, stream):
                self._carry(stream, output.add_stream_from_template(stream), _copied)
            elif isinstance(stream, av.AudioStream) and _can_decode(stream):
                self._carry(stream, _aac_like(stream, output), self._encoded)
            else:
                reason = (
                    "nothing decodes it" if stream.type == "audio" else "the format lacks its kind"
                )
                self.left_out[stream_name(stream)] = reason

    def _carry(self, stream: av.stream.Stream, copy: av.stream.Stream, how: Callable) -> None:
        copy.metadata.clear()
        if stream.language:
            copy.metadata["language"] = stream.language
        copy.disposition = stream.disposition
        self._carriers[stream.index] = partial(how, copy)

    def carried(self, packet: av.Packet) -> list[av.Packet]:
        """What to write for a packet of the input. Each stream ends with an empty one."""
        carrier = packet.stream and self._carriers.get(packet.stream.index)
        return carrier(packet) if carrier else []

    def _encoded(self, copy: av.AudioStream, packet: av.Packet) -> list[av.Packet]:
        frames: list = []
        try:
            frames += packet.decode()
        except av.FFmpegError:
            assert packet.stream
            self.left_out[f"parts of {stream_name(packet.stream)}"] = "they cannot be decoded"
        if not packet.size:
            frames.append(None)
        return [encoded for frame in frames for encoded in copy.encode(frame)]


def _copied(copy: av.stream.Stream, packet: av.Packet) -> list[av.Packet]:
    packet.stream = copy
    return [packet] if packet.size else []


def _can_hold(output: OutputContainer, stream: av.stream.Stream) -> bool:
    """Only writing a header tells for sure."""
    with (
        suppress(ValueError, av.FFmpegError),
        av.open(io.BytesIO(), "w", output.format.name) as trial,
    ):
        trial.add_stream_from_template(stream)
        trial.start_encoding()
        return True
    return False


def _can_decode(stream: av.AudioStream) -> bool:
    return stream.codec_context is not None and stream.codec_context.channels > 0


def _aac_like(stream: av.AudioStream, output: OutputContainer) -> av.AudioStream:
    source, rates = stream.codec_context, av.Codec("aac", "w").audio_rates or ()
    rate = source.sample_rate if source.sample_rate in rates else 48000
    layout = {1: "mono", 6: "5.1", 8: "7.1"}.get(source.channels, "stereo")
    return output.add_stream("aac", rate, layout=layout)


def _located_subtitles(video: Video) -> set[int]:
    if not video.container.streams.subtitles:
        return set()
    with Video.opened(video.file) as again:
        return {
            packet.stream_index
            for packet in again.packets()
            if packet.stream
            and packet.stream.type == "subtitle"
            and _POSITION.search(bytes(packet))
        }
