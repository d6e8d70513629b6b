import cv2
import numpy as np
import pytest

from gazeprep.angles import error_degrees, to_angles, to_direction
from gazeprep.geometry.camera import STRIP, Camera, VirtualCamera
from gazeprep.geometry.head_pose import FACE_POINTS, POSE_LANDMARKS, Pose, fit_pose
from gazeprep.geometry.normalization import View

CAMERA = Camera(600, 600, 319.5, 239.5)
seeds = pytest.mark.parametrize("seed", range(8))


def random_case(seed):
    rng = np.random.default_rng(seed)
    pose = Pose.from_vector(
        [*rng.uniform(-0.4, 0.4, 3), *rng.uniform([-40, -40, 400], [40, 40, 500])]
    )
    image = cv2.resize(rng.integers(0, 256, (15, 20, 3), np.uint8), (640, 480))
    return rng, pose, np.append(rng.uniform(-150, 150, 2), 0), image


def mean_difference(first, second):
    return np.abs(first.astype(float) - second).mean()


def test_positive_pitch_is_up_and_positive_yaw_is_image_left():
    assert to_angles([0, -1, -1]) == pytest.approx([np.pi / 4, 0])
    assert to_angles([-1, 0, -1]) == pytest.approx([0, np.pi / 4])
    assert to_direction([0, 0]) == pytest.approx([0, 0, -1])
    assert error_degrees([0, 0.1], [0, -0.2]) == pytest.approx(np.degrees(0.3))


@seeds
def test_head_labels_follow_fazes_formula(seed):
    _, pose, target, _ = random_case(seed)
    view = View.of(pose)
    head = view.rotation @ pose.rotation
    expected = [np.arcsin(head[1, 2]), np.arctan2(head[0, 2], head[2, 2])]
    assert view.labels(target)[2:] == pytest.approx(expected)


@seeds
def test_turning_the_camera_changes_neither_strip_nor_labels(seed):
    rng, pose, target, image = random_case(seed)
    turn = cv2.Rodrigues(rng.uniform(-0.08, 0.08, 3))[0]
    turned = cv2.warpPerspective(
        image, CAMERA.matrix @ turn @ np.linalg.inv(CAMERA.matrix), (640, 480)
    )
    before, after = View.of(pose), View.of(Pose(turn @ pose.rotation, turn @ pose.translation))
    assert after.labels(turn @ target) == pytest.approx(before.labels(target))
    assert mean_difference(after.warp(turned, CAMERA), before.warp(image, CAMERA)) < 0.6


@seeds
def test_mirroring_negates_both_yaws_and_keeps_both_pitches(seed):
    _, pose, target, _ = random_case(seed)
    mirror, crop = np.diag([-1, 1, 1]), VirtualCamera(256, 64, 1300, 600, (0, -33, 37))
    mirrored = Pose(mirror @ pose.rotation @ mirror, mirror @ pose.translation)
    expected = View.of(pose, crop).labels(target) * [1, -1, 1, -1]
    assert View.of(mirrored, crop).labels(mirror @ target) == pytest.approx(expected)


@seeds
@pytest.mark.parametrize("factor", [2, 6])
def test_scaling_frame_and_intrinsics_together_changes_nothing(seed, factor):
    _, pose, _, image = random_case(seed)
    large, view = cv2.resize(image, None, fx=factor, fy=factor), View.of(pose)
    assert mean_difference(view.warp(large, CAMERA.scaled(factor)), view.warp(image, CAMERA)) < 0.6


@seeds
def test_labels_do_not_depend_on_the_virtual_distance(seed):
    _, pose, target, _ = random_case(seed)
    near = VirtualCamera(STRIP.width, STRIP.height, STRIP.focal, 250)
    assert View.of(pose, near).labels(target) == pytest.approx(View.of(pose).labels(target))


@seeds
def test_normalizing_a_direction_can_be_undone(seed):
    rng, pose, _, _ = random_case(seed)
    direction, view = rng.normal(size=3), View.of(pose)
    assert view.direction(view.angles(direction)) == pytest.approx(
        direction / np.linalg.norm(direction)
    )


@seeds
@pytest.mark.parametrize(("focal", "reach"), [(600, 1), (19_760, 4.5)])
def test_pnp_recovers_the_pose_that_opencv_projected(seed, focal, reach):
    _, pose, _, _ = random_case(seed)
    vector = pose.vector * [1, 1, 1, 1, 1, reach]
    camera = Camera(focal, focal, 320, 240, (-0.15, 0.3, 0.001, -0.002, 0))
    pixels, _ = cv2.projectPoints(
        FACE_POINTS, vector[:3], vector[3:], camera.matrix, np.array(camera.distortion)
    )
    found, error = fit_pose(pixels[:, 0], camera)
    assert found.vector == pytest.approx(vector, abs=1e-2)
    assert error < 1e-3


def test_face_points_are_the_surrey_models(shared, eos):
    model = eos.morphablemodel.load_model(str(shared / "data/surrey/sfm_shape_3448.bin"))
    mapper = eos.core.LandmarkMapper(str(shared / "data/surrey/ibug_to_sfm.txt"))
    mean = np.reshape(model.get_shape_model().get_mean(), (-1, 3))
    points = mean[[int(mapper.convert(str(index + 1))) for index in POSE_LANDMARKS]] * [1, -1, -1]
    np.testing.assert_allclose(FACE_POINTS, points - points[-4:].mean(0), atol=1e-4)
