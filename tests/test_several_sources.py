"""Training on several strip files, and on files that `gaze select` made."""

import json

import numpy as np
import pytest
from test_select import write

import cudaghr
from cudaghr.data.domains import Domains
from cudaghr.data.samplers import PairSampler
from gazeprep import GazeError, StripFile, select, split
from gazeprep.angles import error_degrees

NAMES = ["p0", "p1", "p2"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Two datasets, whose people have the same names."""
    folder = tmp_path_factory.mktemp("sources")
    return [
        write(folder / "lab.h5", NAMES, rows=5, dataset="eve", pose_source="mesh"),
        write(folder / "home.h5", NAMES[:2], rows=2, dataset="folder", pose_source="mesh"),
    ]


def estimator(source, folder, **options):
    return cudaghr.train_estimator(source, folder, preset="tiny", steps=1, **options)


def test_strips_keep_their_labels_and_pairs_stay_in_their_file(files):
    source, (lab, home) = Domains.open(files, None, 1, False).source, map(StripFile, files)
    for name, found in (("pixels", source.pixels(range(12))), ("labels", source.labels)):
        expected = np.concatenate([lab.column(name, NAMES[:2]), home.column(name, "p0")])
        np.testing.assert_array_equal(found, expected)
    first, second = PairSampler(source, 120, [0]).indices(0)
    assert set(first) == set(range(12))
    assert (first // 5 == second // 5).all() and (first != second).all()


def test_each_source_is_validated_and_counts_the_same(files, tmp_path, gaze):
    line = ["train-estimator", "--source", files[0], "--source", files[1], "-o", "run", "--json"]
    last = json.loads(gaze(*line, "--preset", "tiny", "--steps", 1, "--precision", "fp32"))["last"]
    model, errors = cudaghr.load(tmp_path / "run", "fp32"), []
    for file, subject in zip(map(StripFile, files), ["p2", "p1"], strict=True):
        read, _ = model.estimate(file.pixels(subject))
        errors.append(error_degrees(read, file.labels(subject)[:, :2]).mean())
    logged = [last[f"val_gaze_error{end}"] for end in ("_source_1", "_source_2", "")]
    assert logged == pytest.approx([*errors, np.mean(errors)], rel=1e-3)
    with pytest.raises(GazeError, match="another source_2"):
        estimator(files[0], tmp_path / "run")


@pytest.mark.parametrize("method", ["cudaghr", "faze"])
def test_a_redirector_trains_and_resumes_on_several(files, tmp_path, method):
    settings = {"method": method, "preset": "tiny", "task_steps": 1}
    for steps in (1, 2):
        assert cudaghr.train(files, None, tmp_path / "run", steps=steps, **settings).steps == steps
    card = cudaghr.load(tmp_path / "run").card
    assert [card.has_seen(StripFile(file)) for file in files] == [NAMES, NAMES[:2]]


def test_sources_that_do_not_match_are_refused(files, tmp_path):
    fan = write(tmp_path / "fan.h5", ["a", "b"], pose_source="fan")
    crop = json.dumps({"width": 256, "height": 64, "focal": 900, "distance": 600})
    wider = write(tmp_path / "wider.h5", ["a", "b"], virtual_camera=crop)
    for other, message in ((fan, "--mixed-poses"), (wider, "same --crop"), (files[0], "only one")):
        with pytest.raises(GazeError, match=message):
            estimator([files[0], other], tmp_path / "run")
        with pytest.raises(GazeError, match=message):
            cudaghr.train([files[0], other], None, tmp_path / "run", preset="tiny", steps=1)
    run = estimator([files[0], fan], tmp_path / "run", mixed_poses=True).folder
    assert cudaghr.load(run).card.pose_source == "fan, mesh"


def test_nobody_validates_in_one_source_and_trains_in_another(files, tmp_path):
    some = select(files[0], tmp_path / "some.h5", subjects=NAMES[:2], prefix=True).output
    splits = Domains.open([files[0], some], None, 1, False).splits.values()
    assert [(own.train, own.val) for own in splits] == [
        (["p0"], ["p1", "p2"]),
        (["lab-p0"], ["lab-p1"]),
    ]


def test_a_selection_does_not_smuggle_in_the_targets_unseen_people(files, tmp_path):
    target = select(files[0], tmp_path / "target.h5", every=2).output
    split(target, subjects=["p1", "p2"])
    merged = select(files, tmp_path / "merged.h5", prefix=True).output
    (parts,) = Domains.open(merged, target, 1, False).splits.values()
    assert (parts.train, parts.val) == (["home-p0", "lab-p1"], ["home-p1", "lab-p2"])
    (parts,) = Domains.open(files[0], target, 1, False).splits.values()
    assert (parts.train, parts.val) == (["p1"], ["p2"])


def test_a_card_knows_its_people_through_merging_and_renaming(files, tmp_path):
    merged = select(files, tmp_path / "merged.h5", prefix=True).output
    twice = select(merged, tmp_path / "twice.h5", prefix=True).output
    card = cudaghr.load(estimator(files[1], tmp_path / "a").folder).card
    assert card.has_seen(StripFile(twice)) == ["merged-home-p0", "merged-home-p1"]
    some = select(merged, tmp_path / "some.h5", subjects=["home-p0", "lab-p1", "lab-p2"]).output
    card = cudaghr.load(estimator(some, tmp_path / "b").folder).card
    assert [card.has_seen(StripFile(file)) for file in files] == [["p1", "p2"], ["p0"]]
