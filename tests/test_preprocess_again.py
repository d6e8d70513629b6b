"""What `preprocess` does with its own earlier work, and what it tells about the result."""

import json
import shutil
from unittest.mock import patch

import h5py
import pytest
from conftest import assert_same_strips

from gazeprep import Flag, GazeError, Recording, StripFile, preprocess
from gazeprep.pipeline import job
from gazeprep.pipeline.identity import RULES_KEY
from gazeprep.pipeline.partial import PartialFile
from gazeprep.pipeline.strips import Options


def stop_after_one_subject(*arguments, **options):
    add = PartialFile.add_subject

    def add_and_stop(*arguments):
        add(*arguments)
        raise KeyboardInterrupt

    with patch.object(PartialFile, "add_subject", add_and_stop), pytest.raises(KeyboardInterrupt):
        preprocess(*arguments, workers=1, **options)


@pytest.mark.parametrize("overwrite", [False, True])
def test_it_carries_on_after_the_folder_has_moved_and_gained_a_subject(
    raw_copy, tmp_path, overwrite
):
    root, output = raw_copy("gazecapture"), tmp_path / "out.h5"
    for subject in ("09001", "09002"):
        (root / subject / "frames/00002.jpg").unlink()
    (root / "09001").rename(tmp_path / "late")
    stop_after_one_subject("gazecapture", root, output, overwrite=overwrite)
    root = root.rename(tmp_path / "moved")
    (tmp_path / "late").rename(root / "09001")
    with patch.object(
        PartialFile, "add_subject", autospec=True, side_effect=PartialFile.add_subject
    ) as add:
        preprocess("gazecapture", root, output, overwrite=overwrite, workers=1)
    assert [call.args[1] for call in add.call_args_list] == ["09001", "09003"]
    listing = tmp_path / "out.skipped.jsonl"  # Its details give each path as it was at the time.
    listing.write_text(listing.read_text().replace("/GazeCapture/", "/moved/"))
    assert_same_strips(output, preprocess("gazecapture", root, tmp_path / "whole.h5").output)
    root = root.rename(tmp_path / "again")
    assert preprocess("gazecapture", root, output, overwrite=overwrite).was_finished


def test_a_finished_subject_that_has_gone_is_not_kept_silently(raw_copy, tmp_path):
    root, output = raw_copy("mpiigaze"), tmp_path / "out.h5"
    stop_after_one_subject("mpiigaze", root, output)
    shutil.rmtree(root / "p00")
    with pytest.raises(GazeError, match="p00, whose raw data has since changed or gone"):
        preprocess("mpiigaze", root, output)
    preprocess("mpiigaze", root, output, overwrite=True)
    assert StripFile(output).subjects == ["p01", "p02"]


def test_no_input_is_replaced(raw_copy, prepared, tmp_path):
    root = raw_copy("folder")
    archive = tmp_path / shutil.make_archive(str(tmp_path / "z"), "zip", root)
    photo, linked = sorted(root.rglob("*.jpg"))[:2]
    linked.symlink_to(outside := linked.rename(tmp_path / "outside.jpg"))
    eve, side = raw_copy("eve"), tmp_path / shutil.copy(prepared("folder"), tmp_path)
    for kind, raw, output, options in [
        ("folder", archive, archive, {}),
        ("folder", root, photo, {}),
        ("folder", root, outside, {}),
        ("eve", eve, next(eve.glob("*/*/*.h5")), {}),
        ("folder", root, side, {"supplementary": side}),
    ]:
        before = output.read_bytes()
        with pytest.raises(GazeError, match=r"the input|should end in"):
            preprocess(kind, raw, output, overwrite=True, **options)
        assert output.read_bytes() == before
    assert preprocess("folder", root, root / "data/inside.h5").kept


def test_rows_of_the_first_release_are_never_called_current(raw, prepared, tmp_path):
    line = ("mpiigaze", raw("mpiigaze"))
    finished = tmp_path / shutil.copy(prepared("mpiigaze"), tmp_path)
    with h5py.File(finished, "r+") as file:
        old = {k: v for k, v in json.loads(file.attrs["job"]).items() if k != RULES_KEY}
        file.attrs["job"] = json.dumps(old)
        file["p00/flags"][:] = Flag.BLINK
    stop_after_one_subject(*line, unfinished := tmp_path / "unfinished.h5")
    record = tmp_path / "unfinished.h5.partial/progress.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"job": old, "subjects": 1}))
    again = preprocess(*line, tmp_path / "again.h5", supplementary=finished)
    assert not (StripFile(again.output).column("flags", "p00") & Flag.BLINK.value).all()
    for output in (finished, unfinished):
        with pytest.raises(GazeError, match=r"another release.*--overwrite"):
            preprocess(*line, output)
        assert_same_strips(preprocess(*line, output, overwrite=True).output, prepared("mpiigaze"))


@pytest.mark.parametrize("kind", ["gazecapture", "mpiigaze"])
def test_cropping_again_keeps_where_the_intrinsics_came_from(raw, prepared, tmp_path, kind):
    again = preprocess(kind, raw(kind), tmp_path / "a.h5", supplementary=prepared(kind))
    assert again.intrinsics == StripFile(prepared(kind)).attributes["intrinsics"]
    assert (again.intrinsics == "supplied") == (kind == "mpiigaze")


def test_frames_without_a_label_are_counted(gaze, raw_copy):
    root = raw_copy("folder")
    assert "gaze label" not in gaze("preprocess", "folder", root)
    shutil.copy(photo := min(root.glob("person1/*.jpg")), photo.with_name("extra.jpg"))
    assert "1 of the kept frames have no gaze" in gaze("preprocess", "folder", root, "-o", "b.h5")
    for table in list(root.rglob("*.csv")):
        table.unlink()
    assert "No frame has a gaze label" in gaze("preprocess", "folder", root, "-o", "c.h5")


def test_eves_calibration_steps_are_listed_and_its_cameras_chosen(gaze, raw_copy, tmp_path):
    root = raw_copy("eve")
    step = next(root.glob("train01/*"))
    shutil.copytree(step, step.with_name("step007_eye_tracker_calibration"))
    for suffix in ("mp4", "h5"):
        shutil.copy(step / f"webcam_c.{suffix}", step / f"basler.{suffix}")
    everything = preprocess("eve", root, tmp_path / "all.h5", landmarker="dataset")
    assert (everything.kept, everything.skipped) == (32, {"eye tracker calibration": 8})
    line = ("preprocess", "eve", root, "--landmarker", "dataset", "--cameras")
    assert json.loads(gaze(*line, "basler", "--json"))["kept"] == 8
    gaze(*line, "webcam_c", fails="differs in --cameras")
    gaze(*line, "webcam", fails="basler, webcam_l")


@pytest.mark.parametrize(("gpus", "workers"), [(0, 4), (1, 1), (8, 8)])
def test_fan_gets_one_worker_for_each_gpu(monkeypatch, gpus, workers):
    monkeypatch.setattr("gazeprep.pipeline.job.gpu_count", lambda: gpus)
    monkeypatch.setattr(job, "core_count", lambda: 32)
    recordings = [Recording("a", list, 10**6)]
    assert job._worker_count(None, recordings, Options(landmarker="fan")) == workers
