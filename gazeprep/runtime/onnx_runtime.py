"""ONNX Runtime, without its telemetry."""

import os
from pathlib import Path
from typing import Any


def disable_telemetry() -> None:
    """Keep ONNX Runtime from reporting its use to its makers. It reads this on import."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def onnx_session(model: bytes | Path, threads: int = 0) -> Any:
    """An `InferenceSession` on the CPU, which threads may share. 0 `threads` is every core."""
    disable_telemetry()
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
