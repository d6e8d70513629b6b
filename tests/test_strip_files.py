"""The file format, splits, and reading from other projects."""

import json

import h5py
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from gazeprep import Flag, GazeError, StripDataset, StripFile, load_split, source_split, split


def write_plain(path, subjects, rows=2):
    """As faze_preprocess writes: chunked, compressed, and no attributes."""
    with h5py.File(path, "w") as file:
        for name in subjects:
            pixels = np.zeros((rows, 64, 256, 3), np.uint8)
            file.create_dataset(
                f"{name}/pixels", data=pixels, chunks=(1, 64, 256, 3), compression="lzf"
            )
            file[f"{name}/labels"] = np.zeros((rows, 4), np.float32)
    return path


def test_the_file_is_what_the_authors_loaders_expect(prepared):
    with h5py.File(prepared("gazecapture"), "r", libver="latest", swmr=True) as file:
        assert list(file) == ["09001", "09002", "09003"]
        for group in file.values():
            assert {len(dataset) for dataset in group.values()} == {8}
            assert (group["pixels"].shape[1:], group["pixels"].dtype) == ((64, 256, 3), np.uint8)
            assert (group["labels"].shape[1:], group["labels"].dtype) == ((4,), np.float32)
        assert file["09002/file_name"][3].decode() == "09002/frames/00003.jpg"
        assert file.attrs["intrinsics"] == "looked up"


def test_items_are_the_rows_that_h5py_reads(prepared):
    dataset = StripDataset(prepared("mpiigaze"), ["p02", "p00"])
    with h5py.File(prepared("mpiigaze")) as file:
        for index, subject, row in [(0, "p02", 0), (9, "p00", 1), (-1, "p00", 7)]:
            item = dataset[index]
            assert (item["subject"], item["row"]) == (subject, row)
            np.testing.assert_array_equal(item["pixels"], file[subject]["pixels"][row])
            np.testing.assert_array_equal(
                np.r_[item["gaze"], item["head"]], file[subject]["labels"][row]
            )


@pytest.fixture
def flagged(tmp_path):
    """Row r of a subject has the grey level r, and r / 10 for every label."""
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for name, count in (("a", 5), ("b", 1), ("c", 2)):
            rows = np.arange(count, dtype="u1")
            file[f"{name}/pixels"] = np.broadcast_to(rows[:, None, None, None], (count, 64, 256, 3))
            file[f"{name}/labels"] = np.outer(rows, [0.1] * 4).astype("f4")
        file["a/flags"] = np.array([0, Flag.BLINK, 0, Flag.POOR_FIT | Flag.BLINK, 0], "u1")
        file["a/labels"][2, :2] = np.nan
    return tmp_path / "a.h5"


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({"without": Flag.POOR_FIT}, [0, 1, 2, 4]),
        ({"without": ~Flag(0)}, [0, 2, 4]),
        ({"without": ~Flag.BLINK, "labelled": True}, [0, 1, 4]),
    ],
)
def test_a_filter_leaves_out_rows_and_the_rest_keep_their_numbers(flagged, options, rows):
    dataset, rows = StripDataset(flagged, **options), [*rows, 0, 0, 1]
    assert [(item["row"], item["pixels"].max()) for item in dataset] == [(r, r) for r in rows]
    np.testing.assert_allclose(dataset.labels()[:, 3], np.divide(rows, 10), 1e-6)


def test_a_partner_is_another_kept_strip_of_the_same_person(flagged):
    def names(item):
        return tuple(f"{each['subject']}{each['row']}" for each in (item, item["partner"]))

    dataset, drawn = StripDataset(flagged, without=Flag.BLINK, pairs=True, transform=names), set()
    for epoch in range(20):
        dataset.set_epoch(epoch)
        assert list(dataset) == [dataset[at - 6] for at in range(6)]
        drawn |= {"".join(pair) for pair in dataset}
    assert drawn == {"a0a2", "a0a4", "a2a0", "a2a4", "a4a0", "a4a2", "b0b0", "c0c1", "c1c0"}


@pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*use of fork")
@pytest.mark.parametrize("start", ["fork", "forkserver", "spawn"])
@pytest.mark.parametrize("chunked", [False, True])
def test_batches_are_the_same_with_any_workers(prepared, tmp_path, start, chunked):
    path = prepared("mpiigaze")
    if chunked:
        strips, path = StripFile(path), tmp_path / "chunked.h5"
        with h5py.File(path, "w") as file:
            file.create_dataset("a/pixels", data=strips.pixels(), compression="lzf")
            file["a/labels"] = strips.labels()
    dataset = StripDataset(path, equalized=True, pairs=True)

    def batches(**options):
        loader = DataLoader(dataset, 3, True, generator=torch.Generator().manual_seed(0), **options)
        return [(batch["pixels"], batch["gaze"], batch["partner"]["row"]) for batch in loader]

    in_parent = batches()
    torch.testing.assert_close(
        batches(num_workers=4, multiprocessing_context=start), in_parent, rtol=0, atol=0
    )


def test_the_official_split_applies_to_fazes_files(tmp_path):
    from gazeprep import manifests

    official = manifests.load("gazecapture_split")
    assert (len(official["val"]), len(official["test"])) == (50, 150)
    val, test = official["val"][0], official["test"][0]
    parts = source_split(StripFile(write_plain(tmp_path / "a.h5", ["00002", val, test])))
    assert (parts.train, parts.val, parts.test) == (["00002"], [val], [test])


def test_another_source_holds_out_validation_subjects(tmp_path):
    parts = source_split(StripFile(write_plain(tmp_path / "a.h5", [f"s{n}" for n in range(20)])))
    assert (len(parts.train), parts.val, parts.test) == (18, ["s18", "s19"], [])


def test_ways_to_split(tmp_path):
    path = write_plain(tmp_path / "a.h5", ["p1", "p2", "p3", "p10"])
    split(path, seen=3)
    stored = json.loads((tmp_path / "a.split.json").read_text())
    assert (stored["seen"], stored["unseen"]) == (["p1", "p2", "p3"], ["p10"])
    with pytest.raises(GazeError, match="--overwrite"):
        split(path, seen=2)
    assert split(path, subjects=["p2"], overwrite=True).unseen == ["p1", "p3", "p10"]
    assert split(path, folds=2, fold=1, overwrite=True).unseen == ["p3", "p10"]
    assert split(path, leave_one_out=True, fold=1, overwrite=True).unseen == ["p2"]
    assert load_split(StripFile(path)).folds == [["p1"], ["p2"], ["p3"], ["p10"]]
    with pytest.raises(GazeError, match="from 1 to 4"):
        split(path, seen=5)


def test_files_that_are_not_strip_files_are_named_as_such(tmp_path, prepared):
    (tmp_path / "text.h5").write_text("hello")
    (tmp_path / "short.h5").write_bytes(prepared("mpiigaze").read_bytes()[:50_000])
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["face_patch"] = np.zeros(3)
    messages = {
        "text": "not an HDF5",
        "short": "cut short",
        "other": "not a strip",
        "none": "no file",
    }
    for name, message in messages.items():
        with pytest.raises(GazeError, match=message):
            StripFile(tmp_path / f"{name}.h5")
