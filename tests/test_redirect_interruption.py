"""However `redirect` or `estimate --overlay` is stopped, the same line ends in the same files."""

import itertools
import multiprocessing
import os
import shutil
import signal
import sys
import time

import numpy as np
import pytest
from PIL import Image
from portraits import Oracle, photo

import cudaghr
from cudaghr.inference.photos.estimate import estimating
from cudaghr.inference.photos.table import save_table
from gazeprep import GazeError
from gazeprep.media.video import write_video

KILLS = 4
LINES = {
    "redirect": ["redirect", "oracle", "in", "-o", "out/copies", "--look-at-camera"],
    "estimate": ["estimate", "oracle", "in", "-o", "out/a.csv", "--overlay", "out/copies"],
}


@pytest.fixture
def source(tmp_path):
    (tmp_path / "in/anna").mkdir(parents=True)
    for index in range(8):
        Image.fromarray(np.roll(photo(), index, 1)).save(tmp_path / f"in/anna/{index}.png")
    Image.new("RGB", (99, 99)).save(tmp_path / "in/wall.png")
    write_video(tmp_path / "in/clip.mkv", [photo()] * 4, (480, 360))
    return tmp_path / "in"


def contents(folder):
    return {p.relative_to(folder): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


def command(folder, line, ready):
    from gaze_cli.main import main

    os.chdir(folder)
    sys.argv[1:], cudaghr.load = line, lambda *_: ready.send(None) or Oracle()
    main()


def run(folder, line, kill=None, after=120):
    """The exit code, and the seconds since the model was loaded. Forking saves the imports."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["cudaghr.inference.photos.redirect", "cudaghr.inference.photos.table"]
    )
    loaded, ready = context.Pipe()
    process = context.Process(target=command, args=(folder, line, ready))
    process.start()
    try:
        assert loaded.poll(120)
        start = time.monotonic()
        process.join(after)
        if kill and process.is_alive():
            os.kill(process.pid, kill)
            process.join(120)
        return process.exitcode, time.monotonic() - start
    finally:
        process.kill()


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("kill", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.parametrize("name", LINES)
def test_kills_at_random_moments_lose_nothing(source, tmp_path, name, kill, overwrite):
    line, out, inputs = (
        LINES[name] + ["--overwrite"] * overwrite,
        tmp_path / "out",
        contents(source),
    )
    code, seconds = run(tmp_path, line)
    expected = contents(out)
    assert code == 0 and len(expected) == 11 + (name == "estimate")
    files = [out / path for path, data in expected.items() if data]
    if overwrite:
        for file in files:
            file.write_bytes(b"another job's")
    else:
        shutil.rmtree(out)
    finished = {}
    for moment in np.random.default_rng([kill, overwrite]).uniform(0, 0.8 * seconds, KILLS):
        run(tmp_path, line, kill, moment)
        for file in filter(lambda file: overwrite or file.exists(), files):
            if file.read_bytes() != b"another job's":
                assert file.read_bytes() == expected[file.relative_to(out)]
                assert finished.setdefault(file, file.stat().st_mtime_ns) == file.stat().st_mtime_ns
        if len(finished) == len(files):
            break
    if contents(out) != expected:
        assert run(tmp_path, line)[0] == 0 or len(finished) == len(files)
    assert contents(out) == expected and contents(source) == inputs
    if len(finished) < len(files):
        assert finished == {file: file.stat().st_mtime_ns for file in finished}


class Stopped(Oracle):
    """It is interrupted at the video, which comes after the eight photos."""

    def __init__(self):
        super().__init__()
        self._calls = itertools.count()

    def estimate(self, pixels, equalized=False):
        if next(self._calls) == 8:
            raise KeyboardInterrupt
        return super().estimate(pixels)


def test_only_the_same_job_carries_on(source, tmp_path):
    out = tmp_path / "out"
    with pytest.raises(KeyboardInterrupt):
        cudaghr.redirect(Stopped(), source, out, [0, 0])
    with pytest.raises(GazeError, match="already exists"):
        cudaghr.redirect(Oracle(), source, out, [0, 0.1])
    before, source = contents(out / "anna"), source.rename(tmp_path / "moved")
    shutil.copyfile(source / "anna/7.png", source / "anna/0.png")
    (out / "anna/1.png").write_text("retouched")
    with pytest.raises(GazeError, match=r"1\.png already exists"):
        cudaghr.redirect(Oracle(), source, out, [0, 0])
    (out / "anna/1.png").unlink()
    done = cudaghr.redirect(Oracle(), source, out, [0, 0])
    assert (done.files, done.faces, list(done.skipped)) == (9, 12, ["wall.png"])
    assert [p.name for p, data in contents(out / "anna").items() if data != before[p]] == ["0.png"]


def test_a_stop_just_after_the_table_is_saved_carries_on(source, tmp_path):
    def save(stop):
        options = tmp_path / "out", None, None, None, False, False
        with estimating(Oracle(), source / "anna", *options) as (rows, carries_on):
            save_table(rows, table, carries_on=carries_on)
            if stop:
                raise KeyboardInterrupt

    table = tmp_path / "a.csv"
    with pytest.raises(KeyboardInterrupt):
        save(stop=True)
    own = table.read_text()
    table.write_text("precious")
    with pytest.raises(GazeError, match="already exists"):
        save(stop=False)
    assert table.read_text() == "precious"
    table.write_text(own)
    save(stop=False)
    assert len(contents(tmp_path / "out")) == 8


def test_another_models_copies_are_not_carried_on(source, tiny_run, tmp_path):
    model, other = cudaghr.load(tiny_run), cudaghr.load(tiny_run)
    next(other.bundle.estimator.parameters()).data.add_(0.01)

    def first_row(model):
        return next(cudaghr.estimate(model, source, overlay=tmp_path / "out")).labels.tolist()

    first = first_row(model)
    with pytest.raises(GazeError, match="already exists"):
        first_row(other)
    assert first_row(cudaghr.load(tiny_run)) == first


@pytest.mark.parametrize("name", ["anna/0.png", "anna"])
def test_of_two_runs_with_one_output_the_second_is_refused(source, tmp_path, name):
    output, refusals = tmp_path / "out" / name, []

    class First(Oracle):
        def estimate(self, pixels, equalized=False):
            with pytest.raises(GazeError, match="Another run is writing") as refusal:
                cudaghr.redirect(Oracle(), source / name, output, [0, 0.1], overwrite=True)
            refusals.append(refusal)
            return super().estimate(pixels)

    assert cudaghr.redirect(First(), source / name, output, [0, 0]).faces == len(refusals)


def test_a_file_that_an_input_links_to_is_never_replaced(source, tmp_path):
    (tmp_path / "out/anna").mkdir(parents=True)
    (source / "link.png").symlink_to(shutil.copy(source / "anna/0.png", tmp_path / "out/anna"))
    with pytest.raises(GazeError, match="input itself"):
        cudaghr.redirect(Oracle(), source, tmp_path / "out", [0, 0], overwrite=True)
