"""Finding and downloading weights. Files on disk stand in for the servers."""

import hashlib
import json

import pytest
import torch

from gazeprep import GazeError, weights

CONTENT = b"weights"
HASH = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def served(tmp_path, monkeypatch):
    path = tmp_path / "served.pth"
    path.write_bytes(CONTENT)
    url = path.as_uri()
    models = {
        "mesh": {"title": "Mesh", "files": {"a.tflite": {"url": url, "sha256": HASH}}},
        "alexnet": {
            "title": "AlexNet",
            "torch_hub": True,
            "files": {path.name: {"url": url, "sha256_start": HASH[:8]}},
        },
    }
    monkeypatch.setattr(weights, "MODELS", models)
    monkeypatch.setattr(weights, "_from_wheel", lambda model, names: None)
    monkeypatch.setattr(torch.hub, "_hub_dir", str(tmp_path / "cache/torch"))
    monkeypatch.setenv("GAZE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("GAZE_MODELS", str(tmp_path / "mine"))
    (tmp_path / "mine").mkdir()
    return path


def test_what_was_fetched_is_found_without_the_server(served, tmp_path):
    found = weights.fetch(["mesh", "alexnet"])
    served.unlink()
    for model, (path,) in found.items():
        assert weights.find(model) == [path] and path.read_bytes() == CONTENT
    assert not list((tmp_path / "mine").iterdir())


def test_a_download_with_another_hash_is_not_kept(served, tmp_path):
    served.write_bytes(b"a login page")
    with pytest.raises(GazeError, match=r"Mesh .* could not be downloaded.*AlexNet .* could not"):
        weights.fetch(["mesh", "alexnet"])
    assert not [path for path in tmp_path.glob("cache/**/*") if path.is_file()]


def test_gaze_models_serves_what_it_holds_and_hides_nothing_else(served, tmp_path):
    (tmp_path / "mine" / served.name).write_bytes(CONTENT)
    assert weights.find("alexnet") == [tmp_path / "mine" / served.name]
    assert weights.find("mesh") == [tmp_path / "cache/mesh/a.tflite"]
    (tmp_path / "mine/a.tflite").write_bytes(b"cut")
    with pytest.raises(GazeError, match=r"damaged in .*mine"):
        weights.find("mesh")


def test_the_command_prints_where_the_files_are(gaze):
    assert len(json.loads(gaze("fetch", "mesh", "--json"))["mesh"]) == 3
    gaze("fetch", "vgg", fails="Choose mesh, fan")
