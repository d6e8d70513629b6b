"""`gaze select`, checked with plain h5py."""

import errno
import json
import os
import shutil
import tracemalloc

import h5py
import numpy as np
import pytest
from test_strip_files import write_plain

from gazeprep import Flag, GazeError, StripFile, inspect, manifests, select, source_split
from gazeprep.store.strip_format import skipped_path


def write(path, subjects, rows=7, size=(64, 256), flags=None, **attributes):
    """Skin-coloured noise, which differs from file to file."""
    rng = np.random.default_rng(list(str(path).encode()))
    with h5py.File(path, "w") as file:
        file.attrs.update(attributes)
        for name in subjects:
            group = file.create_group(name)
            noise = rng.integers(0, 60, (rows, *size, 3), np.uint8)
            group["pixels"] = noise + np.array([150, 100, 70], np.uint8)
            group["labels"] = rng.uniform(-0.3, 0.3, (rows, 4)).astype("f4")
            group["file_name"] = [f"{name}/é{row}.jpg" for row in range(rows)]
            if flags is not None:
                group["flags"] = np.array(flags, np.uint8)
    return path


def assert_rows(output, name, source, subject, rows):
    with h5py.File(output) as new, h5py.File(source) as old:
        assert set(new[name]) == {*old[subject], "original_row"}
        assert new[name]["original_row"][:].tolist() == list(rows)
        for key, column in old[subject].items():
            assert new[name][key].dtype == column.dtype and new[name][key].chunks is None
            np.testing.assert_array_equal(new[name][key][:], column[:][list(rows)], key)


@pytest.fixture(params=["by the kernel", "by HDF5"])
def either_way(request, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EINVAL, "as some filesystems do")

    monkeypatch.setattr("gazeprep.selection.copying._SENT_BYTES", 2**20)
    if request.param == "by HDF5":
        monkeypatch.setattr(os, "sendfile", refuse)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("size", [(64, 256), (24, 48)])
@pytest.mark.parametrize(("every", "unflagged"), [(1, False), (3, False), (1, True), (2, True)])
def test_every_column_keeps_the_same_rows(tmp_path, size, every, unflagged):
    count = 50 if size == (64, 256) else 700  # More than one block of either size.
    flags = [Flag.BLINK * (row % 7 == 0) + Flag.POOR_FIT * (row % 11 == 3) for row in range(count)]
    crop = json.dumps({"width": size[1], "height": size[0], "focal": 1300, "distance": 600})
    source = write(tmp_path / "a.h5", ["p1", "p2"], count, size, flags, virtual_camera=crop)
    done = select(source, tmp_path / "b.h5", subjects=["p2"], every=every, unflagged=unflagged)
    rows = [row for row in range(count) if not (unflagged and flags[row])][::every]
    assert done.subjects == StripFile(done.output).counts == {"p2": len(rows)}
    assert_rows(done.output, "p2", source, "p2", rows)


def test_a_preprocessed_file_keeps_its_checks_provenance_and_total(prepared, tmp_path, gaze):
    source = prepared("mpiigaze")
    done = json.loads(
        gaze("select", source, "-o", "b.h5", "--every", 3, "--subjects", "p00,p02", "--json")
    )
    assert (done["strips"], done["available"], done["subjects"]) == (6, 24, {"p00": 3, "p02": 3})
    assert_rows(tmp_path / "b.h5", "p02", source, "p02", [0, 3, 6])
    before, after = inspect(source), inspect(tmp_path / "b.h5")
    assert before.provenance.items() < after.provenance.items()
    assert not after.failures and after.skipped == {"not selected": 10}
    again = select(tmp_path / "b.h5", tmp_path / "c.h5", every=2, prefix=True)
    assert_rows(again.output, "b-p00", source, "p00", [0, 6])
    with h5py.File(again.output) as file:
        origin = file["b-p00"].attrs
        assert (origin["original_file"], origin["original_name"]) == (source.name, "p00")
        assert json.loads(file.attrs["selected"])["from"][0]["selected"]["every"] == 3
    assert inspect(again.output).skipped == {"not selected": 12}


def test_subjects_of_one_name_stay_apart_with_their_own_provenance(tmp_path):
    lab = write(tmp_path / "lab.h5", ["p0", "p1"], dataset="eve", pose_source="mesh")
    home = write(
        tmp_path / "home.h5",
        ["p1"],
        flags=[0, 1, 0, 0, 0, 0, 0],
        dataset="folder",
        pose_source="fan",
    )
    with pytest.raises(GazeError, match=r"both have a subject p1.*--prefix"):
        select([lab, home], tmp_path / "both.h5", mixed_poses=True)
    with pytest.raises(GazeError, match=r"mesh.*fan.*--mixed-poses"):
        select([lab, home], tmp_path / "both.h5", prefix=True)
    both = select([lab, home], tmp_path / "both.h5", prefix=True, mixed_poses=True).output
    assert_rows(both, "lab-p1", lab, "p1", range(7))
    assert_rows(both, "home-p1", home, "p1", range(7))
    assert np.flatnonzero(StripFile(both).flags()).tolist() == [1]
    with h5py.File(both) as file:
        assert "dataset" not in file.attrs and file.attrs["pose_source"] == "fan, mesh"
        assert [file[name].attrs["dataset"] for name in file] == ["folder", "eve", "eve"]
    part = StripFile(select(both, tmp_path / "part.h5", subjects=["home-p1"]).output)
    assert (part.attributes["dataset"], part.pose_source) == ("folder", "fan")


def test_each_dataset_of_a_merge_keeps_its_own_split(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("GAZE_IGNORE_CHECKS", "pixels")
    official = manifests.load("gazecapture_split")
    val, test = official["val"][0], official["test"][0]
    faze = write_plain(tmp_path / "faze.h5", ["00002", val, test])
    own = write(tmp_path / "own.h5", ["a", "b", "c"], dataset="folder", pose_source="mesh")
    both = select([faze, own], tmp_path / "both.h5", prefix=True).output
    assert "faze.h5 does not say where its head poses come from" in capsys.readouterr().err
    assert_rows(both, "faze-00002", faze, "00002", range(2))
    parts = source_split(StripFile(both))
    assert parts.train == ["faze-00002", "own-a", "own-b"]
    assert (parts.val, parts.test) == ([f"faze-{val}", "own-c"], [f"faze-{test}"])


def test_mistakes_leave_everything_as_it_was(tmp_path):
    good = write(tmp_path / "good.h5", ["a"], flags=[16] * 7)
    crop = json.dumps({"width": 256, "height": 64, "focal": 900, "distance": 600})
    other_crop = write(tmp_path / "crop.h5", ["b"], virtual_camera=crop)
    equalized = write(tmp_path / "equalized.h5", ["b"], equalized=True)
    degrees, ragged = (write(tmp_path / name, ["b"]) for name in ("degrees.h5", "ragged.h5"))
    with h5py.File(degrees, "r+") as first, h5py.File(ragged, "r+") as second:
        first["b/labels"][:] *= 57
        second["b/extra"] = [1, 2]
    copy, output = shutil.copy(good, tmp_path / "copy.h5"), write(tmp_path / "out.h5", ["old"])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for files, options, message in [
        ([good, other_crop], {"mixed_poses": True}, "same --crop"),
        ([good, equalized], {}, "equalized.h5 are equalized"),
        ([good, degrees], {}, "degrees.h5 fails the check `units`"),
        ([good, copy], {"prefix": True}, "hold the same strips"),
        (ragged, {}, "b/extra should have 7 rows"),
        (good, {"subjects": ["a", "z"]}, "No input has a subject z"),
        (good, {"subjects": [""]}, "names nobody"),
        (good, {"every": 0}, "at least 1"),
        (good, {"unflagged": True}, "Every row"),
        (good, {"overwrite": False}, "already exists"),
        (good, {"output": good.with_suffix(".hdf5")}, "only in its ending"),
        ([good, output], {}, "the input itself"),
        ([], {}, "empty"),
    ]:
        with pytest.raises(GazeError, match=message):
            select(files, **{"output": output, "overwrite": True} | options)
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_an_emptied_subject_is_named_and_an_old_list_of_skips_goes(tmp_path):
    source, output = write(tmp_path / "a.h5", ["a", "b"], flags=[0] * 7), tmp_path / "b.h5"
    with h5py.File(source, "r+") as file:
        file["a/flags"][:] = Flag.POOR_FIT
    skipped_path(output).write_text("of another file")
    done = select(source, output, unflagged=True)
    assert (done.emptied, StripFile(output).subjects) == (["a"], ["b"])
    assert not skipped_path(output).exists()


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("every", [1, 2])
def test_memory_does_not_grow_with_a_subject(tmp_path, every):
    source = write(tmp_path / "a.h5", ["a"], rows=800)  # 39 MB
    tracemalloc.start()
    select(source, tmp_path / "b.h5", every=every)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 5e6
