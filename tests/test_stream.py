import av
import cv2
import numpy as np
import pytest
from portraits import OWN, Oracle, photo

import cudaghr
from gazeprep import GazeError


def effects(degrees):
    """How much each frame changes, at 25 a second, while the model reads these gazes."""
    model, frame, found = Oracle(), photo(), []
    model.card = model.card.model_copy(update={"trained_range": ((-1,) * 4, (1,) * 4)})
    stream = cudaghr.Stream(model, gaze=(0, 0))
    for at, gaze in enumerate(degrees):
        model.own = np.r_[np.radians(gaze), OWN[2:]].astype("f4")
        found.append(int(cv2.absdiff(stream(frame, at / 25), frame).sum()))
    return found


def test_frames_with_nothing_to_do_come_back_as_they_are():
    stream, face = cudaghr.Stream(Oracle(), gaze=(0, 0)), photo()
    idle = [photo(eyes_closed=True), np.zeros_like(face), face[:0], face[:1, :1], None]
    for at, frame in enumerate(idle):
        assert (stream(face, at) != face).any()
        assert stream(frame, at + 0.5) is frame
    assert np.array_equal(face, photo())
    assert (stream.stats.redirected, stream.stats.left_alone) == (5, {"blink": 1, "no face": 4})


def test_another_size_a_view_or_an_earlier_time_is_taken():
    stream, face = cudaghr.Stream(Oracle(), by=(0, -0.2)), photo()
    first = stream(face, 5)
    assert (stream(face[:-20, 20:], 5) != face[:-20, 20:]).any()
    assert np.array_equal(stream(face[..., ::-1].copy()[..., ::-1], 0), first)


@pytest.mark.parametrize(
    ("frame", "seconds", "message"),
    [(photo() / 255, 0, "uint8"), (photo()[..., 0], 0, "uint8"), (photo(), np.nan, "seconds")],
)
def test_a_programs_mistakes_are_named(frame, seconds, message):
    with pytest.raises(GazeError, match=message):
        cudaghr.Stream(Oracle(), gaze=(0, 0))(frame, seconds)


def test_someone_who_looks_at_the_camera_is_left_as_they_are():
    assert effects([(1, 2), (-2, 1), (0, -2)] * 2) == [0] * 6
    near = Oracle(np.radians([1, 2, 0, 0]))
    assert np.array_equal(cudaghr.redirect_image(near, photo(), (0, 0)), photo())
    assert (cudaghr.redirect_image(near, photo(), (0, 0), force=True) != photo()).any()


def test_a_readers_gaze_is_held_while_it_passes_the_camera():
    assert all(effects([(0, 14)] * 3 + [(0, 2.5)] * 3))


def test_a_look_away_fades_out_and_back_in():
    found = effects([(0, 20)] * 2 + [(0, 52)] * 13 + [(0, 20)] * 13)
    full = found[0]
    assert all(found[2:9]) and found[14] == 0
    assert 0 < found[16] < 0.7 * full and found[-1] == pytest.approx(full, rel=0.2)


def test_a_real_reader_keeps_her_blinks_and_looks_at_the_camera(shared):
    model, gazes = cudaghr.load("starter"), []
    stream = cudaghr.Stream(model, gaze=(0, 0))
    with av.open(shared / "data/webcam/reading.mp4") as clip:
        for at, decoded in zip(range(66), clip.decode(video=0), strict=False):
            frame = decoded.to_ndarray(format="rgb24")
            after = stream(frame, decoded.time)
            assert after is frame or at not in (43, 44, 45)
            if at in (24, 36, 60, 65):
                gazes.append([cudaghr.read_faces(model, f)[0].labels[:2] for f in (frame, after)])
    before, after = np.degrees(np.linalg.norm(gazes, axis=2)).T
    assert before.min() > 10 and after.mean() < 0.4 * before.mean()
