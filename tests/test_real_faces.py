"""Eye state and face finding on real people, none of whom the eye network was trained on."""

import av
import cv2
import h5py
import numpy as np
import pytest
from PIL import Image

from benchmarks import hard_recordings
from benchmarks.real_faces import (
    DEGRADATIONS,
    clip_verdicts,
    group_photo,
    london,
    photo_verdict,
    turned_misses,
)
from gazeprep import (
    Camera,
    EyeState,
    Flag,
    StripFile,
    find_faces,
    inspect,
    preprocess,
    strip_from_image,
)
from gazeprep.faces.tracking import FaceTracker
from gazeprep.media.pictures import Picture
from gazeprep.media.video import write_video


@pytest.fixture(scope="module")
def people(shared):
    """Each person's neutral photo, then their smiling one, at 480 pixels."""
    return [cv2.resize(photo, (480, 480), interpolation=cv2.INTER_AREA) for photo in london()]


def saved(root, photos):
    (root / "raw/anna").mkdir(parents=True)
    for index, photo in enumerate(photos):
        Image.fromarray(photo).save(root / f"raw/anna/{index}.png")
    return root / "raw"


def beside(subject, bystander, side=0):
    """The bystander is half as large again."""
    small = np.pad(cv2.resize(subject, (320, 320)), [(80, 80), (80, 80), (0, 0)], "edge")
    return np.hstack([small, bystander][:: 1 - 2 * side])


def halves(file):
    """For each strip, whether its face is in the right half of a frame made by `beside`."""
    return (file.column("landmarks")[:, 27, 0] > 480).astype(int).tolist()


@pytest.mark.parametrize("how", DEGRADATIONS)
def test_open_eyes_are_open(shared, how):
    verdicts = [photo_verdict(DEGRADATIONS[how](photo)) for photo in london()]
    assert verdicts.count("shut") <= 1 and verdicts.count("open") >= 99


def test_real_blinks_are_found(shared):
    verdicts = clip_verdicts(shared / "data/webcam/reading.mp4")
    others = {at for at, verdict in enumerate(verdicts) if verdict != "open"}
    assert [verdicts[at] for at in (43, 44, 45, 218, 219)] == ["shut"] * 5
    assert len(others - {*range(42, 48), *range(217, 221)}) <= 2


def test_a_wink_shuts_one_eye(shared):
    frames = av.open(shared / "data/webcam/reading.mp4").decode(video=0)
    open_, shut = (f.to_ndarray(format="rgb24") for at, f in enumerate(frames) if at in (40, 44))
    nose = int(strip_from_image(open_).landmarks[27, 0])
    wink = strip_from_image(np.hstack([open_[:, :nose], shut[:, nose:]]))
    assert wink.eye_state == (EyeState.OPEN, EyeState.SHUT) and wink.flags == Flag.BLINK


def test_hidden_and_tiny_eyes_are_left_out(people, tmp_path):
    covered, eye = people[0].copy(), strip_from_image(people[0]).landmarks[42:48].mean(0)
    cv2.ellipse(covered, eye.astype(int).tolist(), (34, 24), 0, 0, 360, (20, 20, 20), -1)
    assert strip_from_image(covered).eye_state == (EyeState.OPEN, EyeState.UNREADABLE)
    tiny = cv2.resize(people[0], (64, 64), interpolation=cv2.INTER_AREA)
    done = preprocess("folder", saved(tmp_path, [people[0], covered, tiny]), tmp_path / "a.h5")
    assert (done.kept, done.skipped) == (1, {"eyes not readable": 2})


def test_a_turned_photo_gives_the_upright_strip(people):
    misses = np.array([turned_misses(photo) for photo in people[::5]])
    assert misses.mean() < 0.03 and misses.max() < 1 / 4


def test_angles_for_a_turned_photo_are_not_guessed_at(people, tmp_path):
    raw = saved(tmp_path, [people[0], people[0][::-1, ::-1]])
    (raw / "gaze.csv").write_text("file,pitch_deg,yaw_deg\nanna/0.png,5,9\nanna/1.png,5,9\n")
    done = preprocess("folder", raw, tmp_path / "a.h5")
    assert (done.kept, done.skipped) == (1, {"flipped pose": 1})


@pytest.mark.parametrize("width", [800, 1560, 4000])
def test_a_group_of_24_gives_24(people, width):
    group = group_photo(people[::4], width)
    faces = find_faces(group, Picture(group).likely_camera())
    places = {tuple(face.landmarks[30] // (width // 6)) for face in faces}
    assert len(faces) == len(places) == 24


@pytest.mark.parametrize("first", range(0, 100, 20))
def test_a_larger_bystander_does_not_get_the_subjects_label(people, tmp_path, first):
    neutral, smiling, bystander, other = people[first : first + 4]
    blank = np.full_like(neutral, 230)
    photos = [beside(neutral, blank), beside(smiling, bystander, 1), beside(smiling, other)]
    photos += [beside(neutral, blank, 1), beside(blank, other)]
    photos += [beside(smiling, blank)] * 2
    done = preprocess("folder", saved(tmp_path, photos), tmp_path / "a.h5")
    assert halves(StripFile(done.output)) == [0, 1, 0, 1, 0, 0]
    assert done.skipped == {"ambiguous person": 1}


def test_two_people_who_are_always_there_are_flagged(people, tmp_path):
    raw = saved(tmp_path, [beside(people[0], people[2]), beside(people[1], people[3])])
    done = preprocess("folder", raw, tmp_path / "a.h5", keep_all=True)
    assert done.flagged == {"ambiguous person": 2} and inspect(done.output).failures == ["flags"]


def test_a_cut_does_not_hand_the_track_to_somebody_else(people, tmp_path):
    subject, other, blank = people[10], people[30], np.full_like(people[0], 230)
    shots = [np.hstack([subject, blank])] * 50 + [np.hstack([other, subject])] * 20
    write_video(tmp_path / "raw/anna/a.mp4", shots, (960, 480))
    done = preprocess("folder", tmp_path / "raw", tmp_path / "a.h5")
    assert halves(StripFile(done.output)) == [0] * 50 + [1] * 20


def test_a_videos_faces_are_not_followed_across_a_cut(people):
    tracker, camera = FaceTracker(), Camera(480, 480, 240, 240)
    for seconds, shift in enumerate([0, 0, -95, 60]):
        image = np.roll(people[0], shift, 0)
        (face,), (fresh,) = tracker(image, camera, seconds), find_faces(image, camera)
        assert np.abs(face.landmarks - fresh.landmarks)[36:48].max() < 4


@pytest.mark.parametrize("seed", range(2))
def test_no_rendered_strip_shows_the_wrong_thing(seed):
    found = hard_recordings.outcomes(seed, 64)
    assert found["wrong"] + found["wrong blink"] == 0 and found["right"] >= 52


@pytest.mark.parametrize(
    ("spoil", "failures"),
    [
        (lambda pixels, faces: pixels, []),
        (lambda pixels, faces: (pixels * [0.55, 0.8, 1]).astype("u1"), []),
        (lambda pixels, faces: pixels[..., ::-1], ["colours"]),
        (lambda pixels, faces: pixels[:, ::-1, ::-1], ["upright"]),
        (lambda pixels, faces: [face[290:354, 112:368] for face in faces], ["eyes"]),
    ],
    ids=["right", "blue light", "BGR", "upside down", "mouths"],
)
def test_inspect_looks_at_the_pictures(people, tmp_path, spoil, failures):
    strips = [strip_from_image(photo) for photo in people[::4]]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["p/pixels"] = spoil(np.array([strip.pixels for strip in strips]), people[::4])
        file["p/labels"] = np.array([strip.labels for strip in strips], "f4")
    assert inspect(tmp_path / "a.h5").failures == failures
