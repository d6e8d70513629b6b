"""One .tflite network on one core."""

import os
import threading
from pathlib import Path

import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter

_silencing = threading.Lock()


class Network:
    """Takes a uint8 RGB image, scaled to `low`..1. `shape` replaces its own (rows, columns)."""

    def __init__(self, path: Path, low: float, shape: tuple[int, int] | None = None) -> None:
        self._low = low
        self._interpreter = Interpreter(model_content=path.read_bytes(), num_threads=1)
        (details,) = self._interpreter.get_input_details()
        if shape:
            self._interpreter.resize_tensor_input(details["index"], [1, *shape, 3])
        # LiteRT announces its delegate from C++, in the middle of the progress bar.
        with _silencing, Path(os.devnull).open("wb") as nowhere:
            stderr = os.dup(2)
            os.dup2(nowhere.fileno(), 2)
            try:
                self._interpreter.allocate_tensors()
            finally:
                os.dup2(stderr, 2)
                os.close(stderr)
        self.side = int(details["shape"][1])
        self._input = self._interpreter.tensor(details["index"])
        self._outputs = [output["index"] for output in self._interpreter.get_output_details()]

    def __call__(self, image: np.ndarray) -> list[np.ndarray]:
        gain = (1 - self._low) / 255
        cv2.addWeighted(image, gain, image, 0, self._low, self._input()[0], cv2.CV_32F)
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(index) for index in self._outputs]
