"""Each dataset's layout: rendered faces end to end, then literal values that no renderer made."""

import json
import shutil
from unittest.mock import patch

import cv2
import h5py
import numpy as np
import pytest
from PIL import Image

from gazeprep import Entry, Flag, Frame, GazeError, Recording, StripFile, preprocess, source_split
from gazeprep.angles import error_degrees
from gazeprep.geometry.camera import Camera
from gazeprep.media.video import write_video
from gazeprep.readers.registry import OUTPUT_NAMES, reader_for
from gazeprep.synth.datasets import TRUTH_FILE, synthesize
from gazeprep.synth.scene import Scene


def dark_centre(strip):
    """The (row, column) of the darkest iris-sized patch, as the mean of both eyes."""
    grey = cv2.GaussianBlur(cv2.cvtColor(strip, cv2.COLOR_RGB2GRAY).astype(np.float32), (0, 0), 5)
    windows = (np.s_[18:46, 34:90], np.s_[18:46, 166:222])
    return np.mean([cv2.minMaxLoc(grey[window])[2][::-1] for window in windows], 0)


def frames_of(kind, root):
    return [frame for recording in reader_for(kind)(Entry.at(root)) for frame in recording.frames()]


def by_name(path):
    with h5py.File(path) as file:
        pairs = (
            zip(group["file_name"][:], group["labels"][:], strict=True) for group in file.values()
        )
        return {name: labels for group in pairs for name, labels in group}


def label_errors(strips, root):
    """Mean gaze and head error in degrees, and the share of frames kept."""
    ours, truth = by_name(strips), by_name(root / TRUTH_FILE)
    pairs = np.array([(labels, truth[name]) for name, labels in ours.items()])
    gaze, head = error_degrees(*pairs.reshape(-1, 2, 2, 2).swapaxes(0, 1)).mean(0)
    return gaze, head, len(ours) / len(truth)


@pytest.mark.parametrize("kind", OUTPUT_NAMES)
def test_labels_match_the_rendered_truth(raw, prepared, kind):
    gaze, head, kept = label_errors(prepared(kind), raw(kind))
    assert kept == 1 and gaze < 1 and head < 4


@pytest.mark.parametrize("kind", ["gazecapture", "mpiigaze"])
def test_accuracy_over_many_people(tmp_path, kind):
    root = synthesize(kind, tmp_path, people=25, frames=8, seed=7)
    gaze, head, kept = label_errors(preprocess(kind, root, tmp_path / "out.h5").output, root)
    assert kept >= 0.99 and gaze < 1 and head < 3


@pytest.mark.parametrize("kind", OUTPUT_NAMES)
def test_looking_up_and_to_image_left_is_positive(tmp_path, kind):
    """Judged by the pictures: labels must rise as the irises move up and left."""
    random = Scene.random

    def frontal(*arguments):
        scene = random(*arguments)
        return scene.relabelled(np.r_[scene.labels[:2], 0, 0])

    with patch.object(Scene, "random", frontal):
        root = synthesize(kind, tmp_path, people=1, frames=40, workers=1)
    strips = StripFile(preprocess(kind, root, tmp_path / "out.h5").output)
    labels, irises = strips.labels(), np.array([dark_centre(strip) for strip in strips.pixels()])
    if kind == "columbia":  # Its names fix the head's yaw.
        labels, irises = (values[np.abs(labels[:, 3]) < 0.1] for values in (labels, irises))
    up_and_left = -irises
    for axis in (0, 1):
        assert np.corrcoef(labels[:, axis], up_and_left[:, axis])[0, 1] > 0.7


@pytest.mark.parametrize("kind", ["mpiigaze", "xgaze", "eve", "eyediap"])
def test_a_datasets_own_landmarks_or_poses(raw, tmp_path, kind):
    summary = preprocess(kind, raw(kind), tmp_path / "out.h5", landmarker="dataset")
    gaze, head, kept = label_errors(summary.output, raw(kind))
    assert kept == 1 and gaze < 0.5 and head < 0.5 and not summary.flagged
    assert StripFile(summary.output).pose_source == kind


def test_a_dataset_without_poses_says_so(raw, tmp_path):
    with pytest.raises(GazeError, match="use --landmarker mesh"):
        preprocess("columbia", raw("columbia"), tmp_path / "out.h5", landmarker="dataset")


def test_gazecaptures_real_rows_of_subject_00002(tmp_path):
    files = {
        "info": {"Dataset": "train", "DeviceName": "iPhone 6"},
        "frames": ["00000.jpg", "00036.jpg", "00082.jpg"],
        "dotInfo": {"XCam": [1.064, -10.475, 10.475], "YCam": [-6.0055, -3.258, 3.258]},
        "screen": {"Orientation": [1, 4, 3]},
    }
    (tmp_path / "00002/frames").mkdir(parents=True)
    for name, content in files.items():
        (tmp_path / f"00002/{name}.json").write_text(json.dumps(content))
    Image.new("RGB", (480, 640)).save(tmp_path / "00002/frames/00000.jpg")
    frames = frames_of("gazecapture", tmp_path)
    expected = [(-10.64, 60.055, 0), (104.75, 32.58, 0), (-104.75, -32.58, 0)]
    np.testing.assert_allclose([frame.target for frame in frames], expected)
    assert frames[0].camera(frames[0].picture()) == Camera(598, 598, 240, 320, source="looked up")


def test_columbias_name_and_lens(tmp_path):
    Image.new("L", (5184, 3456)).save(tmp_path / "0001_2m_-15P_10V_-5H.jpg")
    (tmp_path / "._0001_2m_0P_0V_0H.jpg").touch()
    (frame,) = frames_of("columbia", tmp_path)
    angles = frame.target.pitch, frame.target.yaw, frame.head_yaw_hint
    assert np.degrees(angles) == pytest.approx([10, 5, 15])
    assert frame.camera(frame.picture()).fx == pytest.approx(19_760, abs=1)


def test_xgazes_columns_and_upside_down_cameras(raw_copy):
    root = raw_copy("xgaze")
    rows = [",".join(["frame0000", f"cam{n:02}.JPG", *map(str, range(2, 149))]) for n in range(18)]
    (root / "data/annotation_train/subject0000.csv").write_text("\n".join(rows))
    frames = frames_of("xgaze", root)[:18]
    assert frames[0].target.tolist() == [4, 5, 6]
    assert frames[0].landmarks[[0, -1]].tolist() == [[13, 14], [147, 148]]
    assert [number for number, frame in enumerate(frames) if frame.upside_down] == [3, 6, 13]


def test_eves_screen_points_validity_and_parts(raw_copy, tmp_path):
    root = raw_copy("eve")
    (root / "train02").rename(root / "val01")
    with h5py.File(next(root.glob("train01/*/*.h5")), "r+") as file:
        file["millimeters_per_pixel"][:] = (0.25, 0.5)
        file["camera_transformation"][:3] = [[0, -1, 0, 7], [1, 0, 0, 8], [0, 0, 1, 9]]
        file["face_PoG_tobii/data"][0] = (400, 100)
        file["face_PoG_tobii/validity"][1] = False
    first, second, *_ = frames_of("eve", root)
    assert first.target.tolist() == [-43, 108, 9] and second.flags == Flag.INVALID_TARGET
    assert source_split(StripFile(preprocess("eve", root, tmp_path / "a.h5").output)).val == [
        "val01"
    ]


@pytest.mark.parametrize(
    ("session", "table", "values", "target"),
    [
        ("1_A_CS_S", "screen_coordinates", "1;1;0.1;0.2;0.3", (100, 200, 300)),
        ("1_A_FT_S", "ball_tracking", "1;1;1;1;1;1;0.1;0.2;0.3", (100, -200, 700)),
    ],
)
def test_eyediaps_frames_of_reference_and_states(tmp_path, session, table, values, target):
    folder, states = tmp_path / "Data" / session, tmp_path / "Annotations/Data" / session
    write_video(folder / "rgb_vga.mov", np.zeros((3, 48, 64, 3), np.uint8), (64, 48))
    calibration = "[intrinsics]\n5;0;3\n0;5;2\n0;0;1\n[R]\n1;0;0\n0;-1;0\n0;0;-1\n[T]\n0\n0\n1\n"
    (folder / "rgb_vga_calibration.txt").write_text(calibration)
    (folder / f"{table}.txt").write_text(f"Frame;values\n2;{values}\n1;{values}\n")
    states.mkdir(parents=True)
    (states / "gaze_state.txt").write_text("1\tOK\n2\tBK\n")
    frames = frames_of("eyediap", tmp_path)
    assert frames[1].target == pytest.approx(target)
    assert [f.flags for f in frames] == [Flag.INVALID_TARGET, 0, Flag.INVALID_TARGET | Flag.BLINK]


def test_a_reader_of_ones_own(raw, tmp_path):
    def read(root):
        photos = (root / "person1").children(r".*\.jpg")
        frames = [
            Frame(photo.name, photo, Camera(760, 760, 400, 300), np.zeros(3)) for photo in photos
        ]
        yield Recording("me", lambda: frames, len(frames))

    summary = preprocess(read, raw("folder"), tmp_path / "out.h5", workers=2)
    assert StripFile(summary.output).counts == {"me": 8}


@pytest.mark.parametrize("kind", [kind for kind in OUTPUT_NAMES if kind != "folder"])
def test_another_datasets_folder_is_named_as_wrong(raw, tmp_path, kind):
    with pytest.raises(GazeError, match=" is not "):
        preprocess(kind, raw("folder"), tmp_path / "out.h5")


@pytest.mark.parametrize(
    ("file", "message"),
    [("Data/Original/p00/day01/0001.jpg", "only the eyes"), ("cut/p00.mat", "not whole HDF5")],
)
def test_mpiifacegazes_look_alikes(tmp_path, file, message):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).touch()
    with pytest.raises(GazeError, match=message):
        preprocess("mpiigaze", tmp_path, tmp_path / "out.h5")


def test_two_copies_of_a_subject_are_refused(raw_copy, tmp_path):
    root = raw_copy("gazecapture")
    shutil.copytree(root / "09001", root / "again/09001")
    with pytest.raises(GazeError, match="just one copy"):
        preprocess("gazecapture", root, tmp_path / "out.h5")
