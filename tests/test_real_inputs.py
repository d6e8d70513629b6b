"""Real photos, and what faze_preprocess made of them."""

import cv2
import h5py
import numpy as np
import pytest

from gazeprep import Camera, StripFile, preprocess, strip_from_image
from gazeprep.angles import error_degrees
from gazeprep.geometry.head_pose import FACE_POINTS, POSE_LANDMARKS, Pose
from gazeprep.geometry.normalization import View

REAL = {
    "gazecapture": ("gazecapture_layout", "GazeCapture"),
    "mpiigaze": ("mpiifacegaze", "MPIIGaze"),
}


def test_mpii_gaze_agrees_with_the_datasets_own(shared, tmp_path):
    summary = preprocess("mpiigaze", shared / "data/mpiifacegaze", tmp_path / "out.h5")
    assert error_degrees(StripFile(summary.output).labels()[0, :2], np.radians([0.65, 15.98])) < 2


def test_every_orientation_is_kept_with_its_sign(shared, tmp_path):
    summary = preprocess("gazecapture", shared / "data/gazecapture_layout", tmp_path / "out.h5")
    assert (summary.kept, summary.skipped, summary.flagged) == (8, {}, {})
    theirs = StripFile(shared / "reference/faze/GazeCapture.h5").labels()
    assert error_degrees(StripFile(summary.output).labels()[:, :2], theirs[:, :2]).max() < 3


def test_head_pose_agrees_with_the_annotators_points(shared):
    strip = strip_from_image(shared / "data/ibug/image_0010.png")
    points = np.loadtxt(shared / "data/ibug/image_0010.pts", skiprows=3, max_rows=68) - 1
    problem = (FACE_POINTS, points[POSE_LANDMARKS], strip.camera.matrix, None)
    _, turn, shift = cv2.solvePnP(*problem, flags=cv2.SOLVEPNP_EPNP)
    _, turn, shift = cv2.solvePnP(*problem, turn, shift, True)
    expected = View.of(Pose.from_vector(np.r_[turn, shift])).labels(np.zeros(3))[2:]
    assert np.degrees(strip.labels[2:]) == pytest.approx(np.degrees(expected), abs=3)
    assert np.isnan(strip.labels[:2]).all()
    assert strip.camera.source == "guessed"


def test_mirroring_a_photo_negates_its_yaws(shared):
    image = cv2.imread(str(shared / "data/ibug/image_0010.png"))[..., ::-1].copy()
    camera = Camera(1500, 1500, (image.shape[1] - 1) / 2, (image.shape[0] - 1) / 2)
    plain = strip_from_image(image, camera, np.array([100, 50, 0]))
    mirrored = strip_from_image(image[:, ::-1].copy(), camera, np.array([-100, 50, 0]))
    assert np.degrees(mirrored.labels * [1, -1, 1, -1]) == pytest.approx(
        np.degrees(plain.labels), abs=4
    )


@pytest.mark.parametrize("kind", REAL)
def test_supplementary_files_reproduce_faze_preprocess(shared, tmp_path, kind):
    folder, name = REAL[kind]
    (side_file,) = shared.glob(f"reference/faze/{name[:4]}*_supplementary.h5")
    preprocess(kind, shared / "data" / folder, tmp_path / "out.h5", supplementary=side_file)
    with (
        h5py.File(tmp_path / "out.h5") as ours,
        h5py.File(shared / f"reference/faze/{name}.h5") as theirs,
    ):
        assert list(ours) == list(theirs)
        for subject, group in theirs.items():
            np.testing.assert_allclose(ours[subject]["labels"], group["labels"], atol=1e-5, rtol=0)
            differences = np.abs(ours[subject]["pixels"][:].astype(float) - group["pixels"])
            assert differences.mean((1, 2, 3)).max() < 1.5
