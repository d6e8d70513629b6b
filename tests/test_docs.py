"""The manual's examples run, and it names what the product has."""

import csv
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
import typer
from conftest import ROOT
from gaze_cli.main import app
from PIL import Image
from portraits import SIZE, photo

import cudaghr
import gazeprep
from gazeprep.media.video import write_video
from gazeprep.synth.datasets import render_strips, synthesize
from gazeprep.synth.scene import DAYLIGHT, DIM_ROOM

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMMAND = typer.main.get_command(app)
TUTORIAL, EXTENDING = ROOT / "docs/tutorial.md", ROOT / "docs/extending.md"
SHORT_TRAINING = "--steps 1 --task-steps 1"


def examples(page):
    return re.findall(r"(?s)```(python|sh)\n(.*?)```", page.read_text())


def run_line(line, shortcuts):
    """`shortcuts` has the options that make a command quick, by the command's name."""
    _, name, *words = shlex.split(line, comments=True)
    assert not COMMAND([name, *words, *shortcuts.get(name, "").split()], standalone_mode=False)


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    folder = tmp_path_factory.mktemp("downloads")
    for kind, people in (("gazecapture", 3), ("mpiigaze", 12)):
        synthesize(kind, folder, people=people, frames=2, workers=1)
    return folder


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if examples(page) and page not in (TUTORIAL, EXTENDING)],
    ids=lambda page: page.name,
)
def test_a_pages_examples_run(page, raw, downloads, trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if page.name != "README.md":
        gazeprep.split(gazeprep.preprocess("mpiigaze", downloads / "MPIIFaceGaze").output, seen=11)
    shutil.copytree(trained[1], "demo/runs/cudaghr")
    shutil.copytree(raw("folder"), "photos")
    Image.fromarray(photo()).save("photo.jpg")
    write_video(tmp_path / "talk.mp4", [photo()] * 3, SIZE)
    names = {"pixels": np.zeros((2, 64, 256, 3), np.uint8)}
    for language, code in examples(page):
        if language == "python":
            exec(code, names)
            continue
        for line in code.replace(" /raw/", f" {downloads}/").splitlines():
            run_line(line, {"train": f"--preset tiny {SHORT_TRAINING}"})


def test_the_tutorial_runs_in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(photo()).save("photo.jpg")
    # A judge of one step would be refused, so that line is only resolved.
    shortcuts = {
        "synth": "--people 12 --frames 2 --workers 1",
        "train-estimator": "--dry-run",
        "train": SHORT_TRAINING,
    }
    for _, code in examples(TUTORIAL):
        for line in code.splitlines():
            run_line(line, {} if "--layout folder" in line else shortcuts)
    made = ("strips.html", "scores.html", "left.png", "errors.png")
    assert all((tmp_path / name).exists() for name in made)
    # After one step the model reads next to nothing, so calibration finds the middle of the dots.
    rows = csv.DictReader((tmp_path / "points.csv").read_text().splitlines())
    points = np.array([[r["screen_x_px"], r["screen_y_px"]] for r in rows if r["face"]], float)
    dots = np.loadtxt("raw/photos/person1/gaze.csv", delimiter=",", skiprows=1, usecols=(1, 2))
    assert points.shape == dots.shape and points.mean(0) == pytest.approx(dots.mean(0), abs=200)


@pytest.fixture(scope="module")
def extending(tmp_path_factory):
    """Runs an example with some checks after it, in its own process, which it may change."""
    folder = tmp_path_factory.mktemp("extending")
    source, target = folder / "data/GazeCapture.h5", folder / "data/MPIIGaze.h5"
    source.parent.mkdir()
    render_strips(source, DAYLIGHT, people=6, frames=25, seed=0, workers=1)
    render_strips(target, DIM_ROOM, people=2, frames=10, seed=1, workers=1)
    gazeprep.split(target, seen=1)

    def run(place, too_many_lines, checks):
        _, code = examples(EXTENDING)[place]
        assert len(code.splitlines()) < too_many_lines
        (folder / "example.py").write_text(code + checks)
        subprocess.run([sys.executable, "example.py"], cwd=folder, check=True, timeout=600)

    return run


def test_the_example_scores_an_outside_redirector_with_an_outside_judge(extending):
    checks = """
assert (scores["model"], scores["setting"]["independent_judge"]) == ("NearestStrip", "RidgeJudge")
assert scores["gaze_error"] < 0.5 * scores["doing_nothing"]["gaze_error"]
assert scores["head_error"] is None and scores["strips"] == 20
"""
    extending(0, 40, checks)


def test_the_example_adds_a_method_that_learns(extending):
    """It is scored by the first example's judge, which had no part in its training."""
    its_judge = examples(EXTENDING)[0][1].partition("\nprotocol =")[0]
    checks = f"""
assert (run.steps, model.card.method, turned.shape) == (100, "shift", pixels.shape)
{its_judge}
protocol = cudaghr.Protocol(RidgeJudge(), "none", ["all"], true_labels=True)
scores = cudaghr.evaluate(model, SOURCE, SOURCE, protocol).as_json()[0]["independent"]
assert scores["gaze_error"] < 0.85 * scores["doing_nothing"]["gaze_error"]
"""
    extending(1, 80, checks)


def test_other_command_lines_have_real_options():
    text = "\n".join(page.read_text() for page in PAGES).replace("\\\n", " ")
    lines = re.findall(r"(?m)(?:^ {4}|`)gaze ([a-z][\w-]+)([^`#\n]*)", text)
    assert len(lines) > 60
    for name, rest in lines:
        known = {o for p in COMMAND.commands[name].params for o in (*p.opts, *p.secondary_opts)}
        assert set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", rest)) <= known, f"gaze {name}{rest}"


def test_every_command_name_and_page_is_listed():
    commands, python, readme = (
        (ROOT / name).read_text() for name in ("docs/commands.md", "docs/python.md", "README.md")
    )
    assert set(re.findall(r"\| `gaze ([\w-]+)", commands)) == set(COMMAND.commands)
    assert {*gazeprep.__all__, *cudaghr.__all__} <= set(re.findall(r"`(\w+)`", python))
    assert not [page for page in PAGES[1:] if f"(docs/{page.name}) |" not in readme]


def test_links_lead_somewhere():
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_the_source_paths_that_it_names_exist():
    folders = "gazeprep|cudaghr|cli|data_manifests|tests|benchmarks|scripts|requirements|docs"
    text = "\n".join(page.read_text() for page in PAGES)
    paths = set(re.findall(rf"[` ]((?:{folders})/[\w./]*[\w/])", text))
    modules = re.findall(r"python -m ((?:benchmarks|scripts)\.\w+)", text)
    assert len(paths) > 100 and modules
    assert not [path for path in paths if not (ROOT / path).exists()]
    assert not [name for name in modules if not any(ROOT.glob(name.replace(".", "/") + "*"))]


def test_no_sentence_interrupts_a_table():
    for page in PAGES:
        for block in page.read_text().split("\n\n"):
            rows = block.strip().splitlines()
            if any(row.startswith("|") for row in rows):
                assert len({row.count("|") for row in rows}) == 1, f"{page.name}: {rows[0]}"
