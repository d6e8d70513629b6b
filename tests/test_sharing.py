"""Models that leave as ONNX, and come from a hub."""

import hashlib
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import onnxruntime
import pytest
import torch
from conftest import ROOT

import cudaghr
from cudaghr.inference.export import equalized
from cudaghr.models.bundle import Bundle
from gazeprep import GazeError, StripFile, equalize


def test_the_graphs_equalization_is_opencvs(domains):
    rng = np.random.default_rng(0)
    noise = rng.integers(256, size=(3, 64, 256, 3), dtype=np.uint8)
    strips = np.vstack([StripFile(domains[1]).pixels(), noise, noise // 128 * 255, noise * 0 + 77])
    assert np.array_equal(equalized(torch.from_numpy(strips)), [equalize(s) for s in strips])


@pytest.mark.parametrize("method", ["cudaghr", "sted", "judge", "calibrated"])
def test_onnx_runtime_agrees_at_any_batch_size(trained, judge, tmp_path, method):
    strips, run = trained
    if method in ("sted", "calibrated"):
        short = {
            "preset": "tiny",
            "steps": 3,
            "task_net": run,
            "task_steps": {"sted": 1}.get(method),
        }
        run = cudaghr.train(
            strips, None, tmp_path / "run", method=method.replace("calibrated", "faze"), **short
        ).folder
    if method == "calibrated":
        bundle = Bundle.read(run)
        personal = Bundle(bundle.card.model_copy(update={"personal": True}))
        personal.load_state_dict(bundle.state_dict(), strict=False)
        personal.save(run := tmp_path / "me.safetensors")
    run = judge if method == "judge" else run
    cudaghr.export(run, tmp_path / "m.onnx")
    assert str(ROOT).encode() not in (tmp_path / "m.onnx").read_bytes()
    session, model = (
        onnxruntime.InferenceSession(tmp_path / "m.onnx"),
        cudaghr.load(run, "fp32", "cpu"),
    )
    for count in (1, 7):
        pixels, gaze = StripFile(strips).pixels("r009")[:count], np.full((count, 2), 0.2, "f4")
        asked = {} if method == "judge" else {"gaze": gaze, "head": gaze * np.nan}
        own_gaze, own_head, *drawn = session.run(None, {"pixels": pixels, **asked})
        assert np.allclose([own_gaze, own_head], model.estimate(pixels), atol=1e-4)
        if asked:
            assert np.abs(drawn[0].astype(int) - model.redirect(pixels, gaze)).max() <= 1


def test_exporting_turns_the_runtimes_telemetry_off_first(monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "0")
    with pytest.raises(GazeError, match=r"end in \.onnx"):
        cudaghr.export("model", "model.pt")
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


@pytest.fixture
def hub(trained, tmp_path):
    """Serves one repository, and lists the paths that were asked for."""
    weights, asked = (trained[1] / "model.safetensors").read_bytes(), []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            found = self.path == "/lab/eyes/resolve/v1/model.safetensors"
            self.send_response(200 if found else 404)
            self.send_header("Content-Length", str(len(weights) * found))
            self.send_header("ETag", hashlib.sha256(weights).hexdigest())
            self.send_header("X-Repo-Commit", "a" * 40)
            self.end_headers()
            return found

        def do_GET(self):
            self.wfile.write(weights * self.do_HEAD())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        yield (
            {"HF_ENDPOINT": endpoint, "HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "0"},
            asked,
        )
        server.shutdown()


def test_a_model_can_be_a_repository_but_a_mistyped_path_is_not(gaze, hub, trained):
    (settings, asked), rest = hub, (trained[0], "--subjects", "r009", "--json")
    gaze("estimate", "runs/typo", *rest, fails="no model at runs/typo", **settings)
    assert not asked
    remote = json.loads(gaze("estimate", "lab/eyes@v1", *rest, **settings))
    assert remote == json.loads(gaze("estimate", trained[1], *rest)) and len(remote) == 40
    gaze("estimate", "lab/other", *rest, fails="Hugging Face", **settings)
