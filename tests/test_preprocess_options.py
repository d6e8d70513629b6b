"""Quality flags, crops, face shapes and landmarkers."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import assert_same_strips

from gazeprep import Flag, Frame, GazeError, Recording, StripFile, preprocess, strip_from_image
from gazeprep.angles import error_degrees, to_angles
from gazeprep.geometry.camera import Camera
from gazeprep.geometry.face_shape import FaceModel
from gazeprep.geometry.head_pose import FACE_POINTS, Pose, fit_pose
from gazeprep.synth.datasets import person_and_rng
from gazeprep.synth.layouts.common import landmarks
from gazeprep.synth.render import render
from gazeprep.synth.scene import DAYLIGHT, Scene

CAMERA = Camera(600, 600, 320, 240)


def scene_of(index):
    person, rng = person_and_rng("test", index, 0)
    return person, Scene.random(rng, CAMERA, (640, 480), 400, np.zeros(3), DAYLIGHT)


def test_doubtful_frames_are_left_out_or_flagged(tmp_path):
    person, scene = scene_of(0)
    image, points = render(person, scene), landmarks(scene)
    bent = points.copy()
    bent[27:31] += [(40, 0), (-40, 0), (40, 0), (-40, 0)]
    frames = [
        Frame("good", image, CAMERA, landmarks=points),
        Frame("bent", image, CAMERA, landmarks=bent),
        Frame("backward", image, CAMERA, pose=Pose.from_vector([0, 3, 0, 0, 0, 400])),
        Frame("outside", image, CAMERA, pose=Pose.from_vector([0, 0, 0, 200, 0, 400])),
    ]

    def run(name, **options):
        recordings = [Recording("a", lambda: frames, 4)]
        return preprocess(
            lambda _: recordings, tmp_path, tmp_path / name, landmarker="dataset", **options
        )

    assert run("a.h5").skipped == {"poor fit": 1, "flipped pose": 1, "eyes outside frame": 1}
    flags = StripFile(run("b.h5", keep_all=True).output).column("flags")
    unseen = Flag.EYES_NOT_READABLE
    assert flags.tolist() == [
        0,
        Flag.POOR_FIT,
        Flag.FLIPPED_POSE | unseen,
        Flag.EYES_OUTSIDE_FRAME | unseen,
    ]


def test_blinks_are_flagged():
    flagged = {False: [], True: []}
    for person, scene in map(scene_of, range(12)):
        for closed, found in flagged.items():
            strip = strip_from_image(render(person, replace(scene, eyes_closed=closed)), CAMERA)
            found.append(Flag.BLINK in strip.flags)
    assert not any(flagged[False]) and np.mean(flagged[True]) > 0.8


def test_a_strip_file_crops_again_without_landmarks(raw, prepared, tmp_path):
    kind, options = "mpiigaze", {"supplementary": prepared("mpiigaze")}
    again = StripFile(preprocess(kind, raw(kind), tmp_path / "a.h5", **options).output)
    first = StripFile(prepared(kind))
    np.testing.assert_allclose(again.labels(), first.labels(), atol=1e-6)
    assert np.abs(again.pixels().astype(int) - first.pixels()).mean() < 0.01
    face = StripFile(preprocess(kind, raw(kind), tmp_path / "b.h5", crop="face", **options).output)
    assert face.pixels().shape == (24, 128, 128, 3)
    wide = preprocess(kind, raw(kind), tmp_path / "c.h5", crop="512x64,1300,600", **options).output
    assert (
        np.abs(StripFile(wide).pixels()[:, :, 128:384].astype(int) - first.pixels()).mean() < 0.05
    )


def test_no_output_is_overwritten_unasked(raw, prepared, tmp_path):
    output = preprocess("mpiigaze", raw("mpiigaze"), tmp_path / "out.h5").output
    assert preprocess("mpiigaze", raw("mpiigaze"), output).was_finished
    with pytest.raises(GazeError, match="differs in the dataset kind"):
        preprocess("columbia", raw("columbia"), output)
    assert_same_strips(output, prepared("mpiigaze"))
    preprocess("columbia", raw("columbia"), output, overwrite=True)
    assert_same_strips(output, prepared("columbia"))


def test_missing_landmark_models_are_named(raw, tmp_path):
    with pytest.raises(GazeError, match=r"face_landmark\.tflite.* missing or damaged"):
        preprocess("mpiigaze", raw("mpiigaze"), tmp_path / "out.h5", models=tmp_path)


def test_a_fitted_shape_brings_head_pose_closer(shared, eos):
    """Faces drawn by eos itself, seen in 32 poses with landmarks off by a pixel."""
    from gazeprep import manifests

    path = shared / "data/surrey/sfm_shape_3448.bin"
    model, shapes = FaceModel.load(path), eos.morphablemodel.load_model(str(path)).get_shape_model()
    vertices, rng = manifests.load("face_points")["vertices"], np.random.default_rng(0)
    mean = np.reshape(shapes.get_mean(), (-1, 3))[vertices] * [1, -1, -1]
    errors = []
    for _ in range(20):
        drawn = shapes.draw_sample(rng.standard_normal(63).tolist())
        truth = np.reshape(drawn, (-1, 3))[vertices] * [1, -1, -1] - mean[9:].mean(0)
        poses = [Pose.from_vector([*rng.uniform(-0.35, 0.35, 3), 0, 0, 400]) for _ in range(32)]
        seen = [CAMERA.project(pose.apply(truth)) + rng.normal(0, 1, (13, 2)) for pose in poses]
        for points in (FACE_POINTS, model.fit([(pixels, CAMERA) for pixels in seen])):
            fitted = [fit_pose(pixels, CAMERA, points)[0] for pixels in seen]
            angles = [
                [to_angles(pose.rotation[:, 2]) for pose in group] for group in (fitted, poses)
            ]
            errors.append(error_degrees(*angles).mean())
    with_mean, with_own = np.reshape(errors, (-1, 2)).mean(0)
    print(f"head pose error: {with_mean:.2f} with the mean face, {with_own:.2f} with their own")
    assert with_own < 0.8 * with_mean


def test_the_face_model_option(shared, eos, raw, prepared, tmp_path):
    path, kind = shared / "data/surrey/sfm_shape_3448.bin", "gazecapture"
    fitted = StripFile(preprocess(kind, raw(kind), tmp_path / "a.h5", face_model=path).output)
    assert fitted.column("fit_error").mean() < StripFile(prepared(kind)).column("fit_error").mean()
    for wrong in (path.with_name("ibug_to_sfm.txt"), tmp_path / "nothing.bin"):
        with pytest.raises(GazeError, match="not the Surrey model"):
            preprocess(kind, raw(kind), tmp_path / "b.h5", face_model=wrong)


def test_fan_in_batches_equals_the_librarys_own_calls(raw, tmp_path, monkeypatch):
    """Random weights show that frames and points are routed rightly, and nothing of accuracy."""
    from face_alignment.detection.sfd.net_s3fd import s3fd
    from face_alignment.models import FAN
    from PIL import Image

    from gazeprep.faces.landmarkers import fan

    monkeypatch.setattr(torch.hub, "_hub_dir", None)
    torch.manual_seed(0)
    (tmp_path / "checkpoints").mkdir()
    for url, network in zip(fan.WEIGHT_URLS, (s3fd(), FAN(4)), strict=True):
        torch.save(network.state_dict(), tmp_path / "checkpoints" / url.rpartition("/")[2])
    landmarker = fan.FanLandmarker(tmp_path)
    small, large = np.array([10, 10, 40, 40, 1.0]), np.array([200, 100, 500, 450, 0.9])
    detections = [[small, large], [], [large]]
    monkeypatch.setattr(
        landmarker._networks.face_detector, "detect_from_batch", lambda _: detections
    )
    images = [
        np.array(Image.open(path))[:, :640]
        for path in sorted(raw("folder").glob("person1/*.jpg"))[:3]
    ]
    (_, first), nobody, (third,) = landmarker._faces(images)
    assert not nobody
    for image, face in ((images[0], first), (images[2], third)):
        (expected,) = landmarker._networks.get_landmarks_from_image(image, [large[:4]])
        assert np.median(np.abs(face.landmarks - expected)) <= 1
