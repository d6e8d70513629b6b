import json
import subprocess
import sys
import tomllib
from dataclasses import astuple

import numpy as np
import pytest
from conftest import ROOT, unavailable
from PIL import Image

import cudaghr
from cudaghr.data.pairs import Density, Pairs
from gazeprep import GazeError
from gazeprep.angles import error_degrees, label_errors
from gazeprep.store.strip_file import StripFile


def imported_by(code):
    done = subprocess.run(
        [sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)"],
        capture_output=True,
        text=True,
    )
    assert not done.returncode, done.stderr
    return set(done.stdout.split())


def test_the_four_lines_at_the_papers_size(gaze, raw, tmp_path):
    from gazeprep.weights import find

    try:
        find("vgg16"), find("resnet50")
    except GazeError as error:
        unavailable(str(error))
    gaze("preprocess", "gazecapture", raw("gazecapture"))
    assert json.loads(gaze("preprocess", "mpiigaze", raw("mpiigaze"), "--json"))["kept"] == 24
    gaze("train", fails="gaze split")
    gaze("split", "--seen", 11, fails="--seen 11")
    gaze("split", "--seen", 2)
    plan = json.loads(gaze("train", "--dry-run", "--json"))
    assert plan["config"]["execution"]["steps"] == 200_000 and not (tmp_path / "runs").exists()
    (tmp_path / "small.toml").write_text("batch_size = 1\n[task]\nbatch_size = 2\n")
    short = ("--config", "small.toml", "--steps", 1, "--task-steps", 1, "--no-compile")
    assert json.loads(gaze("train", *short, "--json"))["last"]["perceptual"] > 0
    assert (tmp_path / "runs/cudaghr-paper-MPIIGaze/model.safetensors").exists()


def test_weights_that_cannot_be_downloaded_stop_the_run(gaze, domains, tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty"), "GAZE_MODELS": ""}
    gaze("train", "--source", domains[0], "--target", domains[1], fails="GAZE_MODELS", **offline)
    assert not (tmp_path / "runs").exists()


def test_mistakes_get_one_line(gaze, tmp_path):
    (tmp_path / "text.h5").write_text("hello")
    gaze("preprocess", "gazecapture", "nowhere", fails="nowhere does not exist")
    gaze("split", "text.h5", "--seen", 1, fails="not an HDF5 file")
    gaze("import", "nothing.pt", "-o", "model", fails="nothing.pt")


def test_an_option_with_one_value_cannot_be_given_twice(gaze):
    gaze("train", "--target", "a.h5", "--target=b.h5", fails="--target takes one value")
    gaze("synth", "-o", "a", "--output", "b", fails="--output takes one value")
    gaze("split", "--json", "--json", "nothing.h5", "--seen", 1, fails="nothing.h5")


def test_the_version_is_the_projects(gaze):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert gaze("--version") == f"gaze {project['version']}\n"


def test_sigterm_leaves_no_temporary_file(tmp_path):
    code = """
import pathlib, signal
from gaze_cli.main import app, main
from gazeprep.files import atomic

@app.command()
def write():
    with atomic(pathlib.Path("out.txt")) as temporary:
        temporary.write_text("half")
        signal.raise_signal(signal.SIGTERM)

main()
"""
    done = subprocess.run([sys.executable, "-c", code, "write"], cwd=tmp_path, timeout=60)
    assert done.returncode == 130 and not list(tmp_path.iterdir())


def test_help_imports_no_heavy_library():
    assert not {"numpy", "torch", "cv2", "h5py"} & imported_by("import gaze_cli.main")


def test_preprocessing_does_not_import_torch(raw, tmp_path):
    call = f"gazeprep.preprocess('mpiigaze', {str(raw('mpiigaze'))!r}, {str(tmp_path / 'a.h5')!r})"
    assert not {"torch", "cudaghr"} & imported_by(f"import gazeprep; {call}")


def test_training_does_not_import_the_landmark_libraries():
    assert not {"ai_edge_litert", "face_alignment", "eos"} & imported_by("import cudaghr")


def test_the_demo_runs_every_stage_and_respects_other_folders(tmp_path):
    from cudaghr.experiments.demo import demo

    short = {"schedule": {"steps": 2}}
    result = demo(tmp_path / "demo", frames=1, config=short | {"task": short, "judge": short})
    assert result.unseen == ["p11", "p12", "p13", "p14"]
    judge, target = cudaghr.load(result.judge), StripFile(tmp_path / "demo/data/MPIIGaze.h5")
    readings = np.hstack(judge.estimate(target.pixels(result.unseen)))
    own = label_errors(readings, target.labels(result.unseen)).mean(0)
    assert astuple(result.judge_on_real_strips) == pytest.approx(own, abs=1e-3)
    source = Density.of(StripFile(tmp_path / "demo/data/GazeCapture.h5"))
    wanted = np.vstack([Pairs.draw(target, name, source, 0).wanted for name in result.unseen])
    idle = label_errors(readings, wanted).mean(0)
    assert astuple(result.doing_nothing) == pytest.approx(idle, abs=1e-3)
    model, pixels = cudaghr.load(result.model), target.pixels(result.unseen)
    gaze, _ = judge.estimate(model.redirect(pixels, gaze=wanted[:, :2]), equalized=True)
    assert result.redirected.gaze == pytest.approx(
        error_degrees(gaze, wanted[:, :2]).mean(), abs=0.05
    )
    assert Image.open(result.picture).width > 5 * 256
    with pytest.raises(GazeError, match="not a demo's"):
        demo(tmp_path)
