"""The packaged model, on people and cameras that it never saw."""

import json

import cv2
import numpy as np
import pytest
import skimage.data
from PIL import Image
from portraits import photo

import cudaghr
from cudaghr.inference.photos.highlights import Highlight
from cudaghr.inference.photos.warp_field import WarpField
from cudaghr.inference.rendered import are_rendered
from cudaghr.locations import STARTER_FILE
from gazeprep import GazeError, StripFile, preprocess, strip_from_image
from gazeprep.angles import error_degrees
from gazeprep.geometry.camera import STRIP
from gazeprep.synth.datasets import render_strips
from gazeprep.synth.scene import DAYLIGHT


@pytest.fixture(scope="module")
def starter():
    return cudaghr.load("starter")


@pytest.fixture(scope="module")
def london(shared):
    """Neutral photos of the half that the offset was not fitted on, with the set's own points."""
    folder = shared / "data/london"
    points = json.loads((folder / "points.json").read_text())
    return [(np.array(Image.open(folder / n)), np.array(points[n])) for n in sorted(points)[1::2]]


def test_it_is_small_and_its_card_states_its_terms(starter):
    assert STARTER_FILE.stat().st_size < 8e6
    assert "non-commercial" in starter.card.limits and "Columbia" in starter.card.limits
    low, high = np.degrees(starter.card.trained_range)
    assert low.max() <= -30 and high.min() >= 30


def test_the_first_line_of_the_readme_needs_no_training(gaze, tmp_path):
    Image.fromarray(skimage.data.astronaut()).save(tmp_path / "me.png")
    gaze("redirect", "starter", "me.png", "-o", "left.png", "--gaze", "0,18")
    gaze("redirect", "starter", "left.png", "-o", "contact.png", "--look-at-camera")
    left, contact = (
        np.degrees(cudaghr.read_faces("starter", np.array(Image.open(tmp_path / name)))[0].labels)
        for name in ("left.png", "contact.png")
    )
    assert left[1] > 9 and abs(contact[1]) < 5


def test_it_reads_people_who_look_at_the_camera(starter, london):
    gazes = [cudaghr.read_faces(starter, image)[0].labels[:2] for image, _ in london]
    assert error_degrees(gazes, np.zeros(2)).mean() < 6.5


def test_its_angles_are_not_compressed(starter, tmp_path):
    render_strips(tmp_path / "a.h5", DAYLIGHT, people=5, frames=16, seed=5, workers=1)
    file = StripFile(tmp_path / "a.h5")
    read, true = starter.estimate(file.pixels())[0], file.labels()
    pitch, yaw = (np.polyfit(true[:, axis], read[:, axis], 1)[0] for axis in (0, 1))
    assert 0.9 < pitch < 1.1 and 0.9 < yaw < 1.2


@pytest.mark.parametrize("degrees", [(0, 15), (0, -15), (12, 0), (-12, 0)])
def test_a_real_iris_moves_as_an_eyeball_would_move_it(starter, london, degrees):
    """An iris lies about 11 mm before the centre of rotation, and eyes are about 63 mm apart."""
    moves = []
    for image, points in london[:8]:
        mm, marked = np.linalg.norm(points[0] - points[1]) / 63, image.copy()
        cv2.circle(marked, points[0].round().astype(int), round(0.8 * mm), (0, 0, 90), -1)
        after = cudaghr.redirect_image(starter, marked, by=np.radians(degrees))
        x, y = (points[0] - 8 * mm).astype(int)
        parts = (p[y:, x:][: round(16 * mm), : round(16 * mm)].astype(int) for p in (marked, after))
        blues = (part[..., 2] - part[..., 1] for part in parts)
        old, new = (np.argwhere(blue >= 0.7 * blue.max()).mean(0) for blue in blues)
        moves.append((new - old) / mm)
    assert np.median(moves, 0) == pytest.approx(-11 * np.sin(np.radians(degrees)), abs=0.7)


def test_a_highlight_stays_while_its_iris_moves():
    def eye(iris):
        picture = np.full((64, 256, 3), 200, np.uint8)
        for x in (60, 190):
            cv2.circle(picture, (x + iris, 30), 13, (70, 50, 30), -1)
            cv2.circle(picture, (x + 1, 28), 2, (255, 255, 255), -1)
        return picture

    flow, picture = np.full((64, 256, 2), [-6, 0], np.float32), eye(0)
    irises = np.array([[[x, 30], [x + 2.2, 30]] for x in (60, 190)])
    WarpField(flow, np.zeros((64, 256, 3), np.float32), irises).paste(picture)
    assert cv2.absdiff(picture, eye(6)).max() <= 3
    assert Highlight.lifted(np.full((64, 64, 3), 40, np.uint8), np.array([32, 32]), 2.2) is None


def test_a_photos_head_pose_comes_from_its_landmarks(starter):
    (reading,) = cudaghr.read_faces(starter, skimage.data.astronaut())
    assert reading.labels[2:] == pytest.approx(
        strip_from_image(skimage.data.astronaut()).labels[2:], abs=0.03
    )


def test_real_faces_are_told_from_rendered_ones(london, prepared):
    real = [strip_from_image(image).pixels for image, _ in london]
    rendered = [
        *StripFile(prepared("mpiigaze")).pixels(),
        *StripFile(prepared("gazecapture")).pixels(),
    ]
    assert not any(are_rendered([strip], [np.zeros(2)], STRIP) for strip in real)
    assert all(are_rendered([strip], [np.zeros(2)], STRIP) for strip in rendered)


def test_a_model_of_rendered_faces_gives_no_angles_for_real_ones(tiny_run, tmp_path):
    model, real = cudaghr.load(tiny_run), skimage.data.astronaut()
    (tmp_path / "in").mkdir()
    Image.fromarray(real).save(tmp_path / "in/me.png")
    strips = preprocess("folder", tmp_path / "in", tmp_path / "a.h5", workers=1).output
    for use in (
        lambda: cudaghr.read_faces(model, real),
        lambda: cudaghr.redirect_image(model, real, (0, 0)),
        lambda: cudaghr.Stream(model, (0, 0))(real, 0),
        lambda: list(cudaghr.estimate(model, tmp_path / "in")),
        lambda: list(cudaghr.estimate(model, strips)),
        lambda: cudaghr.redirect(model, tmp_path / "in", tmp_path / "out", (0, 0)),
        lambda: cudaghr.redirect(model, strips, tmp_path / "b.h5", (0, 0)),
    ):
        with pytest.raises(GazeError, match=r"rendered faces only.*`starter`"):
            use()
    assert cudaghr.read_faces(model, photo())
    assert cudaghr.redirect_image(model, real, by=(0, 0.1), force=True).shape == real.shape


def test_so_does_the_demo_of_the_first_release(shared):
    with pytest.raises(GazeError, match="rendered faces only"):
        model = shared / "released/e65cc6b/models/judge.safetensors"
        cudaghr.read_faces(model, skimage.data.astronaut())


def test_a_model_that_began_as_starter_still_knows_real_faces(domains, tmp_path):
    run = cudaghr.train_estimator(domains[0], tmp_path / "tuned", init="starter", steps=1)
    assert cudaghr.read_faces(run.folder, skimage.data.astronaut())
