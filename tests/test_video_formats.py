"""Videos as cameras, phones and editors write them, and what their copies give away."""

from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from portraits import CAMERA, SIZE, Oracle, near_the_eyes, photo, scene
from test_video import pictures, record

import cudaghr
from gazeprep import Camera, Entry
from gazeprep.synth.layouts.common import save_calibration


def film(path, images, codec="libx264", sound=None, options=None, prepare=None):
    """At 25 frames a second. `prepare` can change the file, and give packets to add."""
    with av.open(path, "w") as file:
        video = file.add_stream(codec, 25, options or ({"crf": "12"} if codec == "libx264" else {}))
        video.codec_context.height, video.codec_context.width, _ = images[0].shape
        if codec != "libx264":
            video.codec_context.bit_rate = 10**7
        audio = sound and file.add_stream(sound, 22050, layout="mono")
        packets = (prepare and prepare(file, video)) or []
        for image in images:
            packets += video.encode(av.VideoFrame.from_ndarray(image.copy(), "rgb24"))
        if audio:
            tone = np.sin(np.arange(882 * len(images), dtype="f4") * 2 * np.pi * 440 / 22050) / 2
            frame = av.AudioFrame.from_ndarray(tone[None], "flt", "mono")
            frame.sample_rate, frame.pts = 22050, 0
            packets += [*audio.encode(frame), *audio.encode()]
        file.mux(packets + video.encode())
    return path


def distance(first, second):
    return cv2.absdiff(first, second).mean()


def assert_redirected(path, count):
    after, eyes = pictures(path), near_the_eyes(scene())
    wanted = cudaghr.redirect_image(Oracle(), photo(), [0, 0])
    assert len(after) == count and distance(after[-1], photo()) < 4
    assert distance(after[-1][eyes], wanted[eyes]) < distance(after[-1][eyes], photo()[eyes])


def pitch_and_seconds(path):
    with av.open(path) as file:
        frames = list(file.decode(audio=0))
    samples, rate = np.hstack([f.to_ndarray()[0] for f in frames]), frames[0].sample_rate
    return np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples), len(samples) / rate


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_turned_mirrored_and_anamorphic_frames(tmp_path, suffix, mirrored, turns):
    """FFmpeg defines the matrix as an anticlockwise turn, and then a flip."""
    stored = np.rot90(photo()[:, ::-1] if mirrored else photo(), -turns)
    narrow = cv2.resize(stored, None, fx=3 / 4, fy=1, interpolation=cv2.INTER_AREA)

    def prepare(file, video):
        video.set_display_rotation(90 * turns, hflip=mirrored)
        video.codec_context.sample_aspect_ratio = Fraction(4, 3)

    source = film(tmp_path / "a.mp4", [narrow], prepare=prepare)
    assert distance(pictures(source)[0], photo()) < 4
    assert_redirected(cudaghr.redirect(Oracle(), source, tmp_path / f"b{suffix}", [0, 0]).output, 1)


def test_a_calibration_of_stored_or_of_square_pixels_gives_the_same(tmp_path):
    def prepare(file, video):
        video.codec_context.sample_aspect_ratio = Fraction(4, 3)

    source = film(tmp_path / "a.mp4", [cv2.resize(photo(), (360, 360))], prepare=prepare)
    for camera, size in [(CAMERA, SIZE), (Camera(360, 480, 180, 180), (360, 360))]:
        save_calibration(tmp_path / "lens.yml", camera, size)
        (row,) = cudaghr.estimate(Oracle(), source, calibration=tmp_path / "lens.yml")
        assert row.view.origin == pytest.approx([15, -20, 330], rel=0.06, abs=2)


def test_a_size_that_changes_is_never_squashed(tmp_path):
    upright = cv2.resize(photo()[:, 120:400], None, fx=2, fy=2)
    parts = [
        film(tmp_path / f"{n}.ts", [part] * 3, sound="aac")
        for n, part in enumerate([photo(), upright])
    ]
    (source := tmp_path / "a.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert [image.shape for image in pictures(source)] == [photo().shape] * 3 + [upright.shape] * 3
    rows = list(cudaghr.estimate(Oracle(), source))
    assert np.diff([row.place["seconds"] for row in rows]) == pytest.approx([0.04] * 5)
    assert np.degrees(rows[3].view.head) == pytest.approx(np.degrees(rows[0].view.head), abs=5)
    last = pictures(cudaghr.redirect(Oracle(), source, tmp_path / "b.mp4", [0, 0]).output)[-1]
    assert distance(last[:, 100:380], photo()[:, 120:400]) < 4 and last[:, :95].max() < 9


@pytest.mark.parametrize(
    ("name", "codec", "sound"),
    [
        ("a.3gp", "mpeg4", "aac"),
        ("a.mpg", "mpeg2video", "mp2"),
        ("a.ts", "libx264", "aac"),
        ("a.flv", "flv", "adpcm_swf"),
        ("a.wmv", "wmv2", "pcm_s16le"),
        ("a.avi", "mpeg4", "adpcm_ima_wav"),
        ("a.mkv", "libx264", "wavpack"),
    ],
)
@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_other_containers_keep_their_pictures_and_sound(tmp_path, name, codec, sound, suffix):
    source = film(tmp_path / name, [photo()] * 10, codec, sound)
    done = cudaghr.redirect(Oracle(), source, tmp_path / f"b{suffix}", [0, 0])
    assert not done.left_out
    assert_redirected(done.output, 10)
    pitch, seconds = pitch_and_seconds(done.output)
    assert pitch == pytest.approx(440, abs=4) and 0.39 < seconds < 0.6


def test_sound_that_nothing_decodes_is_listed(tmp_path):
    source = record(tmp_path / "a.mov", [photo()] * 2, sound="alac")
    source.write_bytes(source.read_bytes().replace(b"alac", b"apac"))
    done = cudaghr.redirect(Oracle(), source, tmp_path / "b.mov", [0, 0])
    assert done.left_out == {"a.mov": {"stream 1 (audio)": "nothing decodes it"}}


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_h264_that_was_trimmed_at_an_open_gop(tmp_path, suffix):
    images = [np.roll(photo()[::4, ::4], index, 1) for index in range(40)]
    options = {"x264-params": "open-gop=1:keyint=20:bframes=3:b-adapt=0:scenecut=0:crf=12"}
    with (
        av.open(film(tmp_path / "whole.mp4", images, options=options)) as whole,
        av.open(tmp_path / f"a{suffix}", "w") as trimmed,
    ):
        stream, keys = trimmed.add_stream_from_template(whole.streams.video[0]), 0
        for packet in whole.demux():
            if (keys := keys + packet.is_keyframe) > 1 and packet.size:
                packet.stream = stream
                trimmed.mux(packet)
    assert np.array_equal(pictures(tmp_path / f"a{suffix}"), pictures(tmp_path / "whole.mp4")[20:])


@pytest.mark.parametrize(("suffix", "subtitles"), [(".mov", "mov_text"), (".mkv", "subrip")])
def test_a_copy_tells_no_place_owner_or_device(tmp_path, suffix, subtitles):
    def prepare(file, video):
        file.metadata.update(location="+52.1234+004.5678/", artist="SECRET", title="SECRET")
        second = file.add_stream("mjpeg", 25, width=16, height=16, pix_fmt="yuvj420p")
        packets = []
        for text in (b"Hello there", b"[latitude: 52.1234] SECRET"):
            packet = av.Packet(len(text).to_bytes(2) * (suffix == ".mov") + text)
            packet.stream = file.add_mux_stream(subtitles, time_base=Fraction(1, 25))
            packet.pts, packet.dts, packet.duration, packet.time_base = 0, 0, 1, Fraction(1, 25)
            packets.append(packet)
        for stream in file.streams:
            stream.metadata.update(handler_name="SECRET", title="SECRET", language="eng")
        return packets + second.encode(av.VideoFrame(16, 16, "yuvj420p"))

    source = film(tmp_path / f"a{suffix}", [photo()] * 2, sound="aac", prepare=prepare)
    done = cudaghr.redirect(Oracle(), source, tmp_path / f"b{suffix}", [0, 0])
    rows = list(cudaghr.estimate(Oracle(), source, overlay=tmp_path / f"c{suffix}"))
    assert list(done.left_out[source.name]) == ["stream 2 (video)", "stream 4 (subtitle)"]
    assert rows[-1].remark == "left out stream 4 (subtitle): it holds positions"
    for copy in (done.output, tmp_path / f"c{suffix}"):
        data = Entry.at(copy).read()
        assert b"SECRET" not in data and b"52.1234" not in data and b"Hello there" in data
        with av.open(copy) as file:
            assert file.streams.audio[0].language == "eng"
