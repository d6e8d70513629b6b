"""Each command is killed at seeded moments, and its line is run again."""

import hashlib
import json
import shutil
import signal
import zlib

import h5py
import numpy as np
import pytest
import torch
from killing import run
from safetensors.torch import load_file

import cudaghr
from cudaghr.models.methods.faze_maml import BatchedMlp
from cudaghr.tensor_files import steps_in

KILLS = 4
DATA = "--source in/source.h5 --target in/target.h5"
TINY = "--preset tiny --config in/short.json --device cpu"
SHOTS = {"shots": [1], "query": 2, "test_strips": 2, "meta_steps": 5, "adapt_steps": 2}
LINES = {
    "train": (f"train {DATA} {TINY} --save-every 1 --log-every 1 -o runs/a", "--seed 1"),
    "train-estimator": (
        f"train-estimator --source in/source.h5 {TINY} --save-every 1 -o a",
        "--seed 1",
    ),
    "preprocess": ("preprocess mpiigaze in/raw --landmarker dataset --workers 1", "--crop face"),
    "synth": (
        "synth -o a --layout columbia --layout eve --people 2 --frames 1 --workers 1",
        "--seed 1",
    ),
    "split": ("split own.h5 --leave-one-out", "--fold 1"),
    "ablate": (f"ablate {DATA} {TINY} --steps 1 --lpips none --latex a.tex", "--subset all"),
    "downstream": (f"downstream in/run {DATA} {TINY} --folds 2", None),
    "few-shot": (
        f"few-shot in/faze {DATA} --preset tiny --config in/shots.json",
        "--starts in/starts",
    ),
    "leave-one-out": (
        "few-shot --leave-one-out --target in/target.h5 --preset tiny --config in/shots.json "
        "--faze-config in/one.json",
        None,
    ),
    "calibrate": (
        "calibrate in/faze in/target.h5 --subject r000 --starts in/starts -o a.safetensors",
        "--shots 1",
    ),
    "generate": (f"generate in/run {DATA}", "--seed 1"),
    "sweep": ("sweep in/run in/target.h5", "--row 1"),
    "evaluate": (f"evaluate in/run {DATA} --lpips none --html a.html --latex a.tex", "--seed 1"),
    "import": ("import in/maml.pth -o a.safetensors", None),
    "export": ("export in/estimator -o a.onnx", None),
    "demo": ("demo", None),
}
"""A line, and the options that make it another job."""
WITHOUT_OVERWRITE = ("downstream", "demo", "leave-one-out")


@pytest.fixture(scope="module")
def inputs(domains, tiny_run, raw, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    shutil.copytree(domains[0].parent, folder, dirs_exist_ok=True)
    shutil.copytree(tiny_run, folder / "run")
    shutil.copytree(raw("mpiigaze"), folder / "raw")
    stage, one = {"epochs": 1, "batch_size": 8}, {"schedule": {"steps": 1}}
    short = {"schedule": {"steps": 3}, "task": {"schedule": {"steps": 3}}}
    short["downstream"] = {"per_subject": 2, "pretrain": stage, "fine_tune": stage}
    for name, settings in {"short": short, "shots": SHOTS, "one": one}.items():
        (folder / f"{name}.json").write_text(json.dumps(settings))
    settings = {"preset": "tiny", "steps": 1}
    cudaghr.train(domains[0], None, folder / "faze", method="faze", task_net=tiny_run, **settings)
    cudaghr.train_estimator(domains[0], folder / "estimator", judge=True, **settings)
    cudaghr.few_shot(
        folder / "faze", *domains, folder / "starts", preset="tiny", config=SHOTS | {"seed": 1}
    )
    weights = (part[0] for part in BatchedMlp.fresh(1, 6, 0))
    names = ("layer01.weights", "layer01.bias", "layer02.weights", "layer02.bias")
    torch.save(dict(zip(names, weights, strict=True)), folder / "maml.pth")
    return folder


def content(path):
    """Without what differs between any two runs: times, and the layout inside HDF5."""
    if path.suffix == ".h5":
        with h5py.File(path) as file:
            names = []
            file.visit(names.append)
            value = [(n, file[n][()].tobytes()) for n in names if hasattr(file[n], "shape")]
    elif path.name == "checkpoint.safetensors":
        value = [(name, t.numpy().tobytes()) for name, t in sorted(load_file(path).items())]
    elif path.name == "metrics.jsonl":
        value = [json.loads(line) | {"seconds": 0} for line in path.read_text().splitlines()]
    else:
        value = path.read_bytes()[116 * (path.suffix == ".mat") :]  # Its header has the date.
    return hashlib.sha256(repr(value).encode()).hexdigest()


def snapshot(folder):
    """Every file and folder. Of a run's pictures, only the last is promised."""
    return {
        path.relative_to(folder): path.is_file() and content(path)
        for path in folder.rglob("*")
        if not path.name.startswith("events.out")
        and not (
            path.parent.name == "samples"
            and path.stem.isdigit()
            and path != max(path.parent.iterdir())
        )
    }


def saved(folder):
    """The steps of every checkpoint, and the subjects of every unfinished strip file."""
    counts = {path: steps_in(path) for path in folder.rglob("checkpoint.safetensors")}
    for path in folder.rglob("progress.json"):
        counts[path] = len(json.loads(path.read_text())["subjects"])
    return counts


def is_finished(record):
    """Only the finished result may take the place of saved work."""
    if record.name == "progress.json":
        return record.parent.with_suffix("").exists()
    is_replacement = record.parent.name.startswith(("partial-", ".arriving"))
    return (record.parents[is_replacement] / "model.safetensors").exists()


@pytest.fixture(scope="module")
def undisturbed(inputs, tmp_path_factory):
    made = {}

    def result(line):
        if line not in made:
            folder = tmp_path_factory.mktemp("whole")
            (folder / "in").symlink_to(inputs)
            shutil.copy(inputs / "target.h5", folder / "own.h5")
            code, log, changes = run(folder, line) if line else (0, "", 0)
            assert code == 0, log
            made[line] = folder, snapshot(folder), changes
        return made[line]

    return result


def begin(undisturbed, name, overwrite, folder):
    """With --overwrite, another job's output is in the way. Returns the line."""
    line, other = LINES[name]
    start = f"{line} {other}" if overwrite and other else ""
    shutil.copytree(undisturbed(start)[0], folder, symlinks=True)
    if overwrite and not other:
        (folder / line.split()[-1]).write_text("another job's")
    return line + " --overwrite" * overwrite


def kill_and_finish(folder, line, kills, expected):
    old = snapshot(folder)
    kept = [path for path, value in old.items() if value and "samples" not in path.parts]
    landed = 0
    for number, at in kills:
        before = saved(folder)
        code, log, changes = run(folder, line, number, at)
        landed += changes >= at
        assert code == 0 or changes >= at or "already exists" in log, log
        after = saved(folder)
        for place, count in before.items():
            assert after.get(place, 0) >= count or is_finished(place), place
        # `synth` swaps two folders, and the old one waits beside the new while it does.
        for path in kept if not list(folder.rglob("*.partial/old")) else ():
            now = (folder / path).exists() and content(folder / path)
            assert now in (old[path], expected.get(path, False)), path
    code, log, _ = run(folder, line)
    assert code == 0 or ("already exists" in log and "--overwrite" not in line), log
    assert snapshot(folder) == expected
    return landed


@pytest.mark.parametrize(
    ("name", "overwrite"),
    [(name, False) for name in LINES]
    + [(name, True) for name in LINES if name not in WITHOUT_OVERWRITE],
)
def test_the_same_line_ends_as_if_it_had_never_been_killed(
    inputs, undisturbed, tmp_path, name, overwrite
):
    _, expected, changes = undisturbed(LINES[name][0])
    before, folder = snapshot(inputs), tmp_path / "work"
    line = begin(undisturbed, name, overwrite, folder)
    rng = np.random.default_rng([zlib.crc32(name.encode()), overwrite])
    # Runs that carry on have less and less to do, so later kills come sooner.
    moments = 1 + rng.integers(np.ceil(changes / np.sqrt(np.arange(1, KILLS + 1))))
    numbers = rng.permutation([signal.SIGKILL, signal.SIGTERM] * (KILLS // 2)).tolist()
    assert kill_and_finish(folder, line, zip(numbers, moments.tolist(), strict=True), expected)
    assert snapshot(inputs) == before
