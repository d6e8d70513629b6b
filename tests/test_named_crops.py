"""Other projects' crops and ETH-XGaze's layout. The literal values came from their makers' code."""

import json
import shutil
from unittest.mock import patch

import cv2
import h5py
import numpy as np
import pytest
from conftest import assert_same_strips
from PIL import Image

from gazeprep import Camera, GazeError, StripFile, inspect, preprocess, split
from gazeprep.pipeline.partial import PartialFile
from gazeprep.synth.layouts.common import save_calibration

P00 = Camera(994.73532636, 998.16646784, 624.66344095, 364.08742557, (-0.163, 0.668, 0, 0, -1.02))
QUICK = {"landmarker": "dataset", "workers": 1, "progress": False}
# The red of rows 140:180:13 and columns 100:360:37, from an upright camera and an upside-down one.
XGAZE_REDS = [
    [[70, 61, 116, 202, 86, 70, 23, 46], [78, 98, 102, 207, 80, 44, 22, 59],
     [164, 91, 91, 189, 81, 49, 37, 50], [179, 119, 162, 187, 88, 63, 105, 81]],
    [[83, 62, 116, 200, 87, 76, 26, 49], [79, 95, 104, 205, 81, 44, 24, 56],
     [156, 97, 86, 195, 82, 42, 37, 49], [160, 117, 154, 191, 89, 61, 100, 79]],
]  # fmt: skip


def test_the_rendered_xgaze_has_poses_of_its_makers_face_model(raw, tmp_path):
    made = preprocess("xgaze", raw("xgaze"), tmp_path / "a.h5", crop="xgaze", **QUICK)
    assert len(StripFile(made.output)) > 20


def test_xgaze_crops_equal_its_makers_normalization(shared, tmp_path):
    frame, root = Image.open(shared / "data/mpiifacegaze/p00/day01/0087.jpg"), tmp_path / "raw"
    (photos := root / "data/train/subject0007/frame0012").mkdir(parents=True)
    target_and_pose = "-127.790718,4.621110,-12.025310,-0.25,0.13,-0.08,10,40,395"
    rows = []
    for camera, stored in (("cam00", frame), ("cam03", frame.rotate(180))):
        stored.save(photos / f"{camera}.JPG", "BMP")
        save_calibration(root / f"calibration/cam_calibration/{camera}.xml", P00, frame.size)
        rows.append(f"frame0012,{camera}.JPG,0,0,{target_and_pose}" + ",0" * 136)
    (root / "data/annotation_train").mkdir()
    (root / "data/annotation_train/subject0007.csv").write_text("\n".join(rows))
    out = tmp_path / "out"
    made = preprocess("xgaze", root, tmp_path / "a.h5", crop="xgaze448", xgaze_layout=out, **QUICK)
    assert StripFile(made.output).pose_source == "xgaze poses"
    assert json.loads((out / "train_test_split.json").read_text())["train"] == ["subject0007.h5"]
    with h5py.File(out / "train/subject0007.h5", swmr=True) as file:  # As its loader opens it.
        labels = np.c_[file["face_gaze"], file["face_head_pose"]]
        assert np.abs(labels - [0.011299, 0.281164, 0.166994, 0.095614]).max() < 2e-6
        assert file["face_mat_norm"][0, 1] == pytest.approx([0.084805, 0.992465, -0.088436], 1e-4)
        assert np.c_[file["frame_index"], file["cam_index"]].tolist() == [[12, 0], [12, 3]]
        faces = file["face_patch"][:].astype(int)
    assert np.abs(faces[:, 140:180:13, 100:360:37, 2] - XGAZE_REDS).max() <= 1
    small = StripFile(preprocess("xgaze", root, tmp_path / "b.h5", crop="xgaze", **QUICK).output)
    assert np.abs(small.pixels() - faces[:, ::2, ::2, ::-1]).mean() < 0.1


def test_eyes_and_mpiifacegaze_are_aimed_as_their_makers_aim_them(shared, tmp_path):
    root = shared / "data/mpiifacegaze"
    left, right = preprocess("mpiigaze", root, tmp_path / "a.h5", crop="eyes", **QUICK).outputs
    assert (left.name, right.name) == ("a-image-left-eye.h5", "a-image-right-eye.h5")
    labels = [StripFile(path).labels()[0] for path in (left, right)]
    theirs = [[0.011515, 0.282035, 0.096849, 0.175473], [0.01123, 0.269716, 0.096849, 0.022901]]
    np.testing.assert_allclose(labels, theirs, atol=1e-5)
    face = preprocess("mpiigaze", root, tmp_path / "b.h5", crop="mpiifacegaze", **QUICK).output
    pose, crop = StripFile(face).column("head_pose")[0], StripFile(face).crop
    centre = cv2.Rodrigues(pose[:3])[0] @ crop.origin + pose[3:]
    assert centre == pytest.approx([13.249927, 38.733004, 428.739193], abs=1e-3)  # From p00.txt.


def test_both_eyes_equal_one_at_a_time_wherever_they_were_interrupted(raw, tmp_path):
    def run(name, crop="eyes"):
        return preprocess("mpiigaze", raw("mpiigaze"), tmp_path / name, crop=crop, **QUICK)

    alone = [run(f"{side}.h5", f"image-{side}-eye").output for side in ("left", "right")]
    add, calls = PartialFile.add_subject, []

    def add_and_stop(*arguments):
        calls.append(add(*arguments))
        if len(calls) == 3:  # One file has two subjects, and the other has one.
            raise KeyboardInterrupt

    with patch.object(PartialFile, "add_subject", add_and_stop), pytest.raises(KeyboardInterrupt):
        run("a.h5")
    run("a.h5").outputs[0].unlink()
    for both, single in zip(run("a.h5").outputs, alone, strict=True):
        assert_same_strips(both, single)
        assert not inspect(both).failures
    assert run("a.h5").was_finished


def test_the_layout_follows_the_split_and_holds_no_unlabelled_training_row(raw_copy, tmp_path):
    root, out = raw_copy("folder"), tmp_path / "out"
    (root / "person3/gaze.csv").unlink()
    table = root / "person1/gaze.csv"
    table.write_text("".join(table.read_text().splitlines(keepends=True)[:-2]))

    def run(**options):
        return preprocess("folder", root, tmp_path / "a.h5", xgaze_layout=out, **options)

    assert run(workers=1).xgaze_layout == {"train": 14, "test": 8}
    with h5py.File(out / "train/person1.h5") as train, h5py.File(out / "test/person3.h5") as test:
        assert np.isfinite(train["face_gaze"]).all() and "face_gaze" not in test
        points = train["facial_landmarks"][:]
    centres = (points[:, [36, 39, 42, 45]].mean(1) + points[:, [31, 35]].mean(1)) / 2
    assert np.abs(centres - 112).max() < 4  # Its makers aim midway between eyes and nostrils.
    again = StripFile(preprocess("xgaze", out, tmp_path / "b.h5", crop="xgaze", **QUICK).output)
    first = StripFile(tmp_path / "a.h5")
    np.testing.assert_allclose(again.labels("person2"), first.labels("person2"), atol=1e-5)
    assert np.abs(again.pixels("person2").astype(int) - first.pixels("person2")).max() <= 1

    split(first.path, seen=1)
    with pytest.raises(GazeError, match="another split"):
        run()
    assert run(overwrite=True).xgaze_layout == {"train": 6, "test": 16}
    shutil.rmtree(out / "test")
    run()
    assert sorted(path.name for path in out.glob("test/*")) == ["person2.h5", "person3.h5"]
    (out / "notes.txt").touch()
    with pytest.raises(GazeError, match="did not write"):
        run(overwrite=True)


def test_the_layout_takes_no_other_crop(raw, tmp_path):
    with pytest.raises(GazeError, match="Give --crop xgaze"):
        preprocess("folder", raw("folder"), tmp_path / "a.h5", crop="face", xgaze_layout=tmp_path)
    assert not list(tmp_path.iterdir())
