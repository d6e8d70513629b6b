"""The manual's examples run, and it names what the product has."""

import re
import shlex
import shutil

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
from gazeprep.synth.datasets import synthesize

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMMAND = typer.main.get_command(app)
SHORT_TRAINING = ["--preset", "tiny", "--steps", "1", "--task-steps", "1"]


def examples(page):
    return re.findall(r"(?s)```(python|sh)\n(.*?)```", page.read_text())


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    folder = tmp_path_factory.mktemp("downloads")
    for kind, people in (("gazecapture", 3), ("mpiigaze", 12)):
        synthesize(kind, folder, people=people, frames=2, workers=1)
    return folder


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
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
            _, *words = shlex.split(line, comments=True)
            assert not COMMAND(
                words + SHORT_TRAINING * (words[0] == "train"), standalone_mode=False
            )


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
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([\w./]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists()
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
