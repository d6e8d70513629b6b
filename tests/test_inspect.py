import html
import json
import re
import shutil
import subprocess

import cv2
import h5py
import numpy as np
import pytest
from conftest import ROOT, chromium

from gazeprep import Flag, GazeError, VirtualCamera, inspect, preprocess
from gazeprep.geometry.arrows import GAZE_COLOUR, with_arrows
from gazeprep.inspection.reasons import REASONS
from gazeprep.readers.registry import OUTPUT_NAMES
from gazeprep.synth.datasets import render_strips
from gazeprep.synth.scene import DAYLIGHT


def scaled(path, tmp_path, factors):
    copy = shutil.copy(path, tmp_path / "changed.h5")
    with h5py.File(copy, "r+") as file:
        for group in file.values():
            group["labels"][:] *= factors
    return copy


@pytest.mark.parametrize("kind", OUTPUT_NAMES)
def test_our_files_pass(prepared, kind):
    report = inspect(prepared(kind))
    assert report.strips == 24 and report.provenance["dataset"] == kind and not report.failures


@pytest.mark.parametrize(
    ("kind", "factors", "failures"),
    [
        (
            "gazecapture",
            [-1, 1, 1, 1],
            {"geometry", "orientation 1", "orientation 2", "gaze pitch sign"},
        ),
        (
            "gazecapture",
            [1, -1, 1, 1],
            {"geometry", "orientation 3", "orientation 4", "gaze yaw sign"},
        ),
        (
            "columbia",
            [1, -1, 1, -1],
            {"geometry", "Columbia gaze", "Columbia head", "gaze yaw sign"},
        ),
        ("mpiigaze", [57.3] * 4, {"geometry", "units"}),
    ],
)
def test_wrong_labels_fail(prepared, tmp_path, kind, factors, failures):
    assert set(inspect(scaled(prepared(kind), tmp_path, factors)).failures) == failures


def test_a_wrong_sign_is_found_from_the_pixels_alone(tmp_path, gaze):
    render_strips(tmp_path / "a.h5", DAYLIGHT, people=3, frames=30, seed=0, workers=1)
    assert {
        check["verdict"] for check in json.loads(gaze("inspect", "a.h5", "--json"))["checks"]
    } == {"ok"}
    gaze("inspect", scaled(tmp_path / "a.h5", tmp_path, [1, -1, 1, 1]), fails=": gaze yaw sign.")
    gaze("inspect", scaled(tmp_path / "a.h5", tmp_path, [-1, 1, 1, 1]), fails=": gaze pitch sign.")


def test_a_short_column_fails(prepared, tmp_path):
    copy = scaled(prepared("mpiigaze"), tmp_path, 1)
    with h5py.File(copy, "r+") as file:
        file["p01/extra"] = np.zeros(3)
    assert inspect(copy).failures == ["layout"]


def test_positive_angles_draw_arrows_up_and_left():
    drawn = with_arrows(np.zeros((64, 256, 3), np.uint8), np.array([0.3, 0.3, 0, 0]))
    rows, columns = np.nonzero((drawn[:, :100] == GAZE_COLOUR).all(-1))
    assert rows.mean() < 25 and columns.mean() < 55


@pytest.mark.parametrize(
    ("name", "yaw", "eyes"),
    [  # The eyes are 32.6 mm to each side, and so far above the origin as its y says.
        ("strip", 0, [(58, 29), (198, 29)]),
        ("face", 0, [(37, 39), (91, 39)]),
        ("xgaze", 0, [(60, 74), (163, 74)]),
        ("mpiifacegaze", 60, [(174.6, 155), (279.5, 146.5)]),
        ("image-right-eye", 30, [(30, 18)]),
    ],
)
def test_gaze_arrows_start_at_the_eyes_of_any_crop(name, yaw, eyes):
    crop = VirtualCamera.named(name)
    blank = np.zeros((crop.height, crop.width, 3), np.uint8)
    drawn = with_arrows(blank, np.radians([0, 0, 0, yaw]), crop)
    *_, centres = cv2.connectedComponentsWithStats((drawn == GAZE_COLOUR).all(-1).astype("u1"))
    np.testing.assert_allclose(sorted(centres[1:].tolist()), eyes, atol=1.5)


def test_the_page_opens_with_what_was_kept_and_why(raw_copy, tmp_path):
    root = raw_copy("folder")
    (root / "person1/photo1.jpg").write_text("cut short")
    (root / "person1/notes.docx").write_text("not a frame")
    strips = preprocess("folder", root, tmp_path / "a.h5", crop="xgaze", workers=1).output
    with h5py.File(strips, "r+") as file:
        file["person2/flags"][5] = Flag.POOR_FIT | Flag.BLINK

    def page():
        inspect(strips, tmp_path / "a.html", overwrite=True)
        return html.unescape((tmp_path / "a.html").read_text()).partition("</h1>")[2].split("<h2>")

    _, opening, *rest = page()
    assert opening.startswith("23 of 24 kept") and "person1/photo1.jpg" in opening
    assert all(REASONS[reason] in opening for reason in ("corrupt image", "poor fit", "blink"))
    (flagged,) = (part for part in rest if part.startswith("Flagged"))
    assert "person2, row 5" in flagged and "<mark>poor fit, blink</mark>" in flagged
    (tmp_path / "a.skipped.jsonl").write_text("{")
    with pytest.raises(GazeError, match="line 1 is damaged"):
        page()
    (tmp_path / "a.skipped.jsonl").unlink()
    text = "".join(page())
    assert "not known how many frames were skipped" in text and "<meter" not in text


def test_every_reason_is_explained():
    given = r'(?:UnusableFrame\(|_refused\(|(?:Skipped|left_out)\([^"\n]*?, )\s*"([a-z ]+)"'
    source = "".join(path.read_text() for path in ROOT.glob("gazeprep/**/*.py"))
    reasons = {*re.findall(given, source), *(flag.words for flag in Flag)}
    assert len(reasons) > 30
    assert not [why for why in reasons - REASONS.keys() if "cannot be copied" not in why]


def test_a_subjects_name_stays_text_in_a_browser(raw, tmp_path):
    names = ["<script>", "<img src=x onerror=document.title='ran'>"]
    for name in names:
        shutil.copytree(raw("folder") / "person1", tmp_path / "raw" / name)
        (tmp_path / "raw" / name / "<b>.jpg").write_text("corrupt")
    strips, page = (
        preprocess("folder", tmp_path / "raw", tmp_path / "a.h5").output,
        tmp_path / "a.html",
    )
    inspect(strips, page)
    line = [*chromium(), "--dump-dom", f"--user-data-dir={tmp_path / 'c'}"]
    dom = subprocess.run([*line, page.as_uri()], capture_output=True, text=True, timeout=120).stdout
    assert "<td>&lt;script&gt;</td>" in dom and "<title>a.h5</title>" in dom
    assert "<script" not in dom and "<b>" not in dom
    assert set(re.findall(r'<img src="(.{5})', dom)) == {"data:"}
    with pytest.raises(GazeError, match="already exists"):
        inspect(strips, page)


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    path = tmp_path_factory.mktemp("wide") / "a.h5"
    render_strips(path, DAYLIGHT, people=3, frames=20, seed=5, workers=1)
    return path


def spoiled(path, tmp_path, name, change):
    copy = shutil.copy(path, tmp_path / "spoiled.h5")
    with h5py.File(copy, "r+") as file:
        for group in file.values():
            group[name] = change(group.pop(name)[:] if name in group else len(group["labels"]))
    return copy


SPOILS = {
    "units": ("labels", np.degrees),
    "pitch and yaw": ("labels", lambda labels: labels[:, [1, 0, 3, 2]]),
    "gaze yaw sign": ("pixels", lambda pixels: pixels[:, :, ::-1]),
    "gaze pitch sign": ("labels", lambda labels: labels * np.float32([1 / 57.3, 1, 1, 1])),
    "colours": ("pixels", lambda pixels: pixels[..., ::-1]),
    "flags": ("flags", lambda count: (np.arange(count) > 5).astype("u1")),
}


@pytest.mark.parametrize("check", SPOILS)
def test_commands_refuse_what_inspect_fails(wide, tiny_run, domains, tmp_path, monkeypatch, check):
    import cudaghr

    bad, model = spoiled(wide, tmp_path, *SPOILS[check]), cudaghr.load(tiny_run)
    assert inspect(bad).failures == [check]
    calls = [
        lambda: cudaghr.train(bad, domains[1], tmp_path / "run", preset="tiny"),
        lambda: cudaghr.train_estimator(bad, tmp_path / "run", preset="tiny"),
        lambda: cudaghr.evaluate(tiny_run, domains[0], bad, cudaghr.Protocol(lpips="none")),
        lambda: cudaghr.redirect(model, bad, tmp_path / "out.h5", by=[0, 0.1]),
        lambda: cudaghr.generate(model, tmp_path / "out.h5", bad, domains[1]),
        lambda: cudaghr.downstream([tiny_run], domains[0], bad, tmp_path / "run", preset="tiny"),
        lambda: list(cudaghr.estimate(model, bad)),
    ]
    for call in calls:
        with pytest.raises(GazeError, match=f"fails the check `{check}`"):
            call()
    assert [path.name for path in tmp_path.iterdir()] == ["spoiled.h5"]
    monkeypatch.setenv("GAZE_IGNORE_CHECKS", f"layout, {check}")
    assert len(calls[-1]()) == 60
