"""Screens: their geometry, their file, dots in a table, and mirrored recordings."""

import math

import h5py
import numpy as np
import pytest
from PIL import Image, ImageOps
from scipy.io import savemat

from gazeprep import Entry, GazeError, Screen, StripFile, inspect, preprocess, read_screen
from gazeprep.angles import error_degrees
from gazeprep.geometry.head_pose import Pose
from gazeprep.geometry.normalization import View, aim, posed
from gazeprep.inspection.checks import open_checked
from gazeprep.inspection.mirroring import warn_if_mirrored
from gazeprep.readers.folder.reader import read
from gazeprep.synth.datasets import synthesize

SIZES = "width_mm = 400\nheight_mm = 250\nwidth_px = 1600\nheight_px = 1000\n"
DESK = SIZES + "camera_x_mm = 200\ncamera_y_mm = -10\n"
# With this tilt, the cosine is 0.96 and the sine is 0.28.
TILTED = DESK + f"camera_z_mm = 25\ncamera_tilt_deg = {math.degrees(math.asin(0.28))}\n"
# MPIIFaceGaze's p00, as fitted to other rows than the one in the tests.
P00 = {"rvec": [-0.0148, -3.0640, 0.0472], "tvec": [115.817, -3.840, -30.643]}
P00_TOML = "width_mm = 286.47\nheight_mm = 179.04\nwidth_px = 1280\nheight_px = 800\n"
P00_TOML += "rvec = {rvec}\ntvec = {tvec}\n".format(**P00)


@pytest.fixture
def screen(tmp_path):
    def saved(text, encoding="utf-8"):
        (tmp_path / "screen.toml").write_text(text, encoding, newline="")
        return read_screen(tmp_path / "screen.toml")

    return saved


def test_targets_are_those_worked_out_by_hand(screen):
    # The person's right is the picture's left.
    corners = screen(DESK).target([[0, 0], [1600, 1000]])
    assert corners == pytest.approx(np.array([[200, 10, 0], [-200, 260, 0]]), abs=1e-9)
    # This dot is 100 mm right of the lens, 200 below it and 25 behind it.
    expected = [-100, 0.96 * 200 + 0.28 * 25, 0.28 * 200 - 0.96 * 25]
    assert screen(TILTED).target([1200, 760]) == pytest.approx(expected)
    assert screen(TILTED + "mirrored = true").target([1200, 760]) == pytest.approx([100, 199, 32])


def test_points_of_gaze_are_those_worked_out_by_hand(screen):
    # The optical axis drops 0.28 / 0.96 for each mm from the glass, so going back along it from a
    # point 100 mm below it ends 100 / 0.96 lower than the axis does, which is 25 * 0.28 / 0.96 up.
    found = screen(TILTED).point_of_gaze([-50, 100, 500], [0, 0, -1])
    assert found == pytest.approx([4 * 250, 4 * (-10 + (100 - 7) / 0.96)])
    beyond, away, along = screen(DESK).point_of_gaze(
        [0, 0, 500], [[1, 0, -1], [0, 0, 1], [0, 0, 0]]
    )
    assert beyond == pytest.approx([4 * (200 - 500), -40]) and np.isnan([away, along]).all()


@pytest.mark.parametrize("text", [TILTED, TILTED + "mirrored = true", P00_TOML])
def test_pixels_come_back_through_a_strips_labels(screen, text):
    rng, tilted = np.random.default_rng(0), screen(text)
    for pixel in rng.uniform(0, tilted.size_px, (50, 2)):
        eyes = rng.uniform([-150, -100, 350], [150, 100, 800])
        turn = aim(eyes, np.array([1, rng.uniform(-0.4, 0.4), 0]))
        view = View.of(posed(eyes, turn, rng.uniform(-0.4, 0.4, 2)))
        gaze = view.labels(tilted.target(pixel))[:2].astype(np.float32)
        assert np.abs(tilted.point_of_gaze(view.origin, view.direction(gaze)) - pixel).max() < 0.01


def test_a_real_row_of_mpiifacegaze(shared, screen, tmp_path):
    row = (shared / "data/mpiifacegaze/p00/p00.txt").read_text().split()
    pixel, target = np.array(row[1:3], float), np.array(row[24:27], float)
    assert screen(P00_TOML).target(pixel) == pytest.approx(target, abs=0.05)
    sizes = {"width_mm": 286.47, "height_mm": 179.04, "width_pixel": 1280, "height_pixel": 800}
    savemat(tmp_path / "screenSize.mat", sizes)
    with pytest.raises(GazeError, match=r"missing file.*monitorPose\.mat"):
        read_screen(tmp_path / "screenSize.mat")
    savemat(tmp_path / "monitorPose.mat", {"rvects": P00["rvec"], "tvecs": P00["tvec"]})
    assert read_screen(tmp_path / "monitorPose.mat") == screen(P00_TOML)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_screen_as_people_type_it(screen, encoding):
    typed = "# Lab 2\n\n" + DESK.upper().replace(" =", "\t=").replace(
        "-10", "\N{MINUS SIGN}10 # up"
    )
    assert screen(typed.replace("\n", "\r\n"), encoding) == screen(DESK)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DESK + "camera_tilt = 5", "camera_tilt is not expected"),
        (DESK + "rvec = [0, 3, 0]\ntvec = [200, 0, 0]", "camera_x_mm is not expected"),
        (SIZES + "camera_x_mm = 200", "camera_y_mm is missing"),
        (DESK.replace("400", "400,5"), "line 1"),
        (DESK.replace("400", '"400 mm"'), "width_mm should hold only numbers"),
        (DESK + 'mirrored = "false"', "without quotes"),
        (DESK.replace("400", "40").replace("250", "25"), "size in millimetres"),
        (DESK.replace("400", "250", 1).replace("t_mm = 250", "t_mm = 400"), "width first"),
        (SIZES + "rvec = [0, 0, 0]\ntvec = [200, 0, 0]", "faces away"),
        (SIZES + "rvec = [0, 180, 0]\ntvec = [200, 0, 0]", "radians"),
        (SIZES + "rvec = [0, 3, 0]\ntvec = [0.2, 0, 0]", "position in millimetres"),
        (SIZES + "rvec = [0, 3]\ntvec = [200, 0, 0]", "rvec must be 3"),
    ],
)
def test_a_doubtful_screen_is_refused(screen, text, message):
    with pytest.raises(GazeError, match=f"screen.toml.*{message}"):
        screen(text)


@pytest.fixture
def study(tmp_path):
    """Returns the recordings of a folder with that table, whose photos are never opened."""
    for name in ("anna/a.jpg", "ben/b.jpg"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()

    def recordings(table):
        (tmp_path / "gaze.csv").write_text(table)
        return list(read(Entry.at(tmp_path)))

    return recordings


@pytest.mark.parametrize(
    "table",
    [
        "file,x_px,y_px\nanna/a.jpg,1200,760\nben/b.jpg,1200,760",
        "File;Y (pixels);Target X [px]\nanna/a.jpg;760,0;1200,0\nben/b.jpg;760 px;1 200",
        "file,x,y\n,px,px\nanna/a.jpg,1200.000,760.000\nben/b.jpg,1200.000,760.000",
    ],
)
def test_dots_lie_on_the_nearest_screen(study, screen, tmp_path, table):
    screen(DESK)
    (tmp_path / "ben/Screen.toml").write_text(TILTED)
    (anna,), (ben,) = (recording.frames() for recording in study(table))
    assert [*anna.target, *ben.target] == pytest.approx([-100, 200, 0, -100, 199, 32], abs=1e-9)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("-300;200", "off a screen of 1600x1000"),
        ("3000;200", "off a screen"),
        ("0.75;0.5", "not shares"),
        ("1,200;760", "decimals or thousands"),
        ("1.200;760", "decimals or thousands"),
    ],
)
def test_doubtful_dots_are_refused(study, screen, cells, message):
    screen(DESK)
    with pytest.raises(GazeError, match=message):
        study(f"file;x_px;y_px\nanna/a.jpg;{cells}")


def test_pixels_need_a_screen_unless_there_are_other_labels(study):
    with pytest.raises(GazeError, match=r"line 2 is in pixels, which needs a screen\.toml"):
        study("file,x_px,y_px\nanna/a.jpg,5,5")
    (frame,) = study("file,x_px,y_px,x_mm,y_mm,z_mm\nanna/a.jpg,5,5,1,2,3")[0].frames()
    assert frame.target.tolist() == [1, 2, 3]


def test_a_person_with_two_screens_has_none_recorded(study, screen, tmp_path):
    desk, table = screen(DESK), "file,x_px,y_px\nanna/a.jpg,5,5"
    (tmp_path / "ben/later").mkdir()
    (tmp_path / "ben/later/c.jpg").touch()
    (tmp_path / "ben/later/screen.toml").write_text(TILTED)
    anna, ben = study(table)
    assert [Screen.from_attributes(each.describe()) for each in (anna, ben)] == [desk, None]
    screen(TILTED)
    assert study(table)[1].stamp != ben.stamp


def test_mpiifacegazes_screens_are_recorded(prepared, raw):
    strips = StripFile(prepared("mpiigaze"))
    rows = [line.split() for line in (raw("mpiigaze") / "p00/p00.txt").read_text().splitlines()]
    targets = {f"p00/{row[0]}".encode(): np.array(row[1:3], float) for row in rows}
    pixels = [targets[name] for name in strips.column("file_name", "p00")]
    found = Screen.from_attributes(strips.subject_attributes("p00")).target(pixels)
    assert found == pytest.approx(strips.column("3d_gaze_target", "p00"), abs=1e-4)


def test_a_mirrored_person_is_named_and_the_advice_mends_it(tmp_path, capsys):
    root = synthesize("folder", tmp_path, people=2, frames=16, workers=1, progress=False)
    for photo in root.glob("person2/*.jpg"):
        ImageOps.mirror(Image.open(photo)).save(photo, quality=95)
    wrong = preprocess("folder", root, tmp_path / "wrong.h5", workers=1).output
    warn_if_mirrored(wrong)
    assert "the eyes of person2 turn" in capsys.readouterr().err
    assert "mirrored" in inspect(wrong).failures
    with pytest.raises(GazeError, match=r"the eyes of person2 turn.*mirrored = true"):
        open_checked(wrong)

    with (root / "person2/screen.toml").open("a") as file:
        file.write("mirrored = true\n")
    right = open_checked(preprocess("folder", root, tmp_path / "right.h5", workers=1).output)
    with h5py.File(root / "truth.h5") as truth:
        in_the_mirror = truth["person2/labels"][:, :2] * [1, -1]
    assert error_degrees(right.labels("person2")[:, :2], in_the_mirror).mean() < 1.5
    # The labels lead back to the dots as the person saw them.
    dots = np.loadtxt(root / "person2/gaze.csv", delimiter=",", skiprows=1, usecols=(1, 2))
    view = View.of(Pose.from_vector(right.column("head_pose", "person2")[0]))
    found = Screen.from_attributes(right.subject_attributes("person2")).point_of_gaze(
        view.origin, view.direction(right.labels("person2")[0, :2])
    )
    assert found == pytest.approx(dots[0], abs=0.01)
