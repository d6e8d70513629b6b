from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from portraits import CAMERA, OWN, Oracle, near_the_eyes, photo, scene

import cudaghr
from gazeprep import Entry, GazeError
from gazeprep.faces.smoothing import OneEuroFilter
from gazeprep.faces.tracking import FaceTracker
from gazeprep.media.video import video_frames, whole_length

MILLISECOND = Fraction(1, 1000)


def record(
    path, images, times=None, turns=0, layout="yuv420p", sound="aac", codec="libx264", full=False
):
    """As a phone does: BT.709, perhaps stored sideways, at uneven times, with a tone."""
    times = times or range(0, 40 * len(images), 40)
    with av.open(
        path, "w", options={"movflags": "faststart"} if path.suffix == ".mp4" else {}
    ) as file:
        video = file.add_stream(codec, 25, {"crf": "12"})
        coder = video.codec_context
        coder.height, coder.width, _ = np.rot90(images[0], -turns).shape
        coder.pix_fmt, coder.colorspace, coder.color_range = layout, 1, 1 + full
        if path.suffix != ".avi":
            coder.time_base = MILLISECOND
        if turns:
            video.set_display_rotation(90 * turns)
        audio = file.add_stream(sound, 48000, layout="mono")
        for image, time in zip(images, times, strict=True):
            frame = av.VideoFrame.from_ndarray(np.rot90(image, -turns).copy(), "rgb24")
            frame = frame.reformat(format=layout, dst_colorspace="itu709", dst_color_range=1 + full)
            frame.pts, frame.time_base = time, MILLISECOND
            file.mux(video.encode(frame))
        tone = np.sin(np.arange(48 * times[-1], dtype=np.float32) / 20)[None] / 2
        frame = av.AudioFrame.from_ndarray(tone, "flt", "mono")
        frame.sample_rate, frame.pts = 48000, 0
        file.mux([*audio.encode(frame), *audio.encode(), *video.encode()])
    return path


def facts(path):
    with av.open(path) as file:
        sound = [bytes(packet) for packet in file.demux(audio=0) if packet.size]
    with av.open(path) as file:
        frames = list(file.decode(video=0))
    first = frames[0]
    shape = first.width, first.height, first.rotation, first.colorspace, first.color_range
    return (
        sound,
        sorted(round(frame.time, 3) for frame in frames),
        shape,
        first.format.components[0].bits,
    )


def pictures(path):
    return [frame() for frame in video_frames(Entry.at(path))]


def edited(model, path):
    stream = cudaghr.Stream(model, [0, 0])
    return [(frame, stream(frame, at / 25)) for at, frame in enumerate(pictures(path))]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {"turns": 1, "times": [0, 40, 75, 300, 333, 400, 520, 540, 580, 900]}),
        ("a.mov", {"turns": 3, "layout": "yuv420p10le", "sound": "pcm_s16le"}),
        ("a.mp4", {"turns": 2, "full": True}),
        ("a.webm", {"codec": "libvpx-vp9", "sound": "libopus", "layout": "yuv444p"}),
        ("a.avi", {"sound": "pcm_s16le"}),
    ],
)
def test_sound_timing_rotation_and_colour_are_kept(tmp_path, name, options):
    source = record(tmp_path / name, [photo()] * 10, **options)
    output = tmp_path / ("b" + {".webm": ".mkv", ".avi": ".mkv"}.get(source.suffix, source.suffix))
    assert cudaghr.redirect(Oracle(), source, output, [0, 0]).faces == 10
    (sound, times, *rest), (new_sound, new_times, *new_rest) = facts(source), facts(output)
    assert b"".join(sound) == b"".join(new_sound) and rest == new_rest
    assert np.diff(new_times) == pytest.approx(np.diff(times), abs=1e-3)
    assert new_times[0] == pytest.approx(times[0], abs=1e-3) or source.suffix == ".avi"
    before, after, eyes = pictures(source)[-1], pictures(output)[-1], near_the_eyes(scene())
    assert np.abs((after - before.astype(float))[~eyes].mean(0)).max() < 2
    wanted = cudaghr.redirect_image(Oracle(), before, [0, 0])
    assert cv2.norm(after[eyes], wanted[eyes]) < 0.4 * cv2.norm(before[eyes], wanted[eyes])


def test_an_odd_size_is_kept(tmp_path):
    source = record(tmp_path / "a.mkv", [photo()[:-1, :-1]] * 2, layout="yuv444p")
    cudaghr.redirect(Oracle(), source, tmp_path / "b.mp4", [0, 0])
    assert pictures(tmp_path / "b.mp4")[0].shape == (359, 479, 3)


def test_blinks_and_faceless_frames_are_left_alone(tmp_path):
    wall, open_, shut = np.full_like(photo(), 90), photo(), photo(eyes_closed=True)
    source = record(tmp_path / "a.mp4", [wall, open_, open_, shut, open_, wall, open_])
    moved = [not np.array_equal(*pair) for pair in edited(Oracle(), source)]
    assert moved == [False, True, True, False, True, False, True]
    done = cudaghr.redirect(Oracle(), source, tmp_path / "b.mp4", [0, 0])
    assert done.left_alone == {"no face": 2, "blink": 1} and len(pictures(done.output)) == 7


def test_the_effect_fades_beyond_the_models_range():
    effects = []
    for beyond in (0, 4, 7, 10.1):
        model, most = Oracle(), OWN[1] - np.radians(beyond)
        limits = (-1,) * 4, (1, most, 1, 1)
        model.card = model.card.model_copy(update={"trained_range": limits})
        effects.append(cv2.absdiff(photo(), cudaghr.Stream(model, [0, 0])(photo(), 0)).sum())
    assert effects == sorted(set(effects), reverse=True) and effects[-1] == 0


def test_a_still_clip_stays_still(trained, tmp_path):
    rng, still, eyes = np.random.default_rng(0), photo(), near_the_eyes(scene())
    noisy = [(still + rng.normal(0, 3, still.shape)).clip(0, 255).astype("u1") for _ in range(40)]
    pairs = np.array(edited(cudaghr.load(trained[1]), record(tmp_path / "a.mp4", noisy)))[
        :, :, eyes
    ]
    before, after = np.abs(np.diff(pairs.astype(float), axis=0)).mean((0, 2, 3))
    assert after < 1.2 * before and cv2.absdiff(*pairs[-1]).mean() > before


def test_the_filter_holds_a_trembling_value_and_follows_a_saccade():
    smoothed, rng = OneEuroFilter(0.7, 20, np.radians(0.4)), np.random.default_rng(0)
    degrees = np.repeat([0, 20], 60)[:, None] + rng.normal(0, 0.3, (120, 2))
    found = np.degrees([smoothed(np.radians(value), at / 30) for at, value in enumerate(degrees)])
    assert np.ptp(found[30:60], axis=0).max() < 0.05 and np.abs(found[61:] - 20).max() < 1.5


def test_a_face_keeps_its_number_when_another_comes_and_goes():
    face, wall, tracker = photo(), np.full_like(photo(), 90), FaceTracker()
    frames = [(wall, face)] + [(face, face)] * 6 + [(face, wall), (face, face)]
    seen = [
        {
            face.number: int(face.landmarks[30, 0] > 480)
            for face in tracker(np.hstack(f), CAMERA, at)
        }
        for at, f in enumerate(frames)
    ]
    assert (seen[0], seen[6], seen[7]) == ({0: 1}, {0: 1, 1: 0}, {1: 0})


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv", ".avi"])
@pytest.mark.parametrize("kept", [0, 0.3, 0.7])
def test_a_truncated_video_is_refused_and_nothing_is_replaced(tmp_path, suffix, kept):
    rng = np.random.default_rng(0)
    source = record(
        tmp_path / f"a{suffix}", list(rng.integers(256, size=(75, 32, 32, 3), dtype="u1"))
    )
    assert whole_length(Entry.at(source)) == 75
    source.write_bytes(source.read_bytes()[: int(kept * source.stat().st_size)])
    (output := tmp_path / "b.mkv").write_text("precious")
    with pytest.raises(GazeError, match="cut short"):
        cudaghr.redirect(Oracle(), source, output, [0, 0], overwrite=True)
    assert output.read_text() == "precious" and len(list(tmp_path.iterdir())) == 2


def test_damage_within_is_refused(tmp_path):
    source = record(tmp_path / "a.mkv", [photo()] * 4, sound="wavpack")
    data = bytearray(source.read_bytes())
    data[5000:5400] = bytes(range(200)) * 2
    source.write_bytes(data)
    with pytest.raises(GazeError, match="corrupt video"):
        cudaghr.redirect(Oracle(), source, tmp_path / "b.mkv", [0, 0], force=True)
    assert list(tmp_path.iterdir()) == [source]


def test_estimates_have_a_row_for_each_frame(tmp_path):
    source = record(
        tmp_path / "a.mp4", [photo(), np.full_like(photo(), 90), photo(eyes_closed=True)]
    )
    rows = list(cudaghr.estimate(Oracle(), source, overlay=tmp_path / "b.mp4"))
    places = [(row.place["frame"], row.place["seconds"], row.remark) for row in rows]
    assert places == [(0, 0, ""), (1, 0.04, "no face"), (2, 0.08, "blink")]
    before, after = pictures(source), pictures(tmp_path / "b.mp4")
    assert [cv2.absdiff(a, b).max() > 100 for a, b in zip(before, after, strict=True)] == [1, 0, 1]
