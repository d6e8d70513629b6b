"""One .tflite network on one core."""

import os
import threading
from pathlib import Path

import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter

_silencing = threading.Lock()


class Network:
    """Takes a square uint8 RGB image, scaled to `low`..1."""

    def __init__(self, path: Path, low: float) -> None:
        self._low = low
        self._interpreter = Interpreter(model_content=path.read_bytes(), num_threads=1)
        # LiteRT announces its delegate from C++, in the middle of the progress bar.
        with _silencing, Path(os.devnull).open("wb") as nowhere:
            stderr = os.dup(2)
            os.dup2(nowhere.fileno(), 2)
            try:
                self._interpreter.allocate_tensors()
            finally:
                os.dup2(stderr, 2)
                os.close(stderr)
        (details,) = self._interpreter.get_input_details()
        self.side = int(details["shape"][1])
        self._input = self._interpreter.tensor(details["index"])
        self._outputs = [output["index"] for output in self._interpreter.get_output_details()]

    def __call__(self, image: np.ndarray) -> list[np.ndarray]:
        gain = (1 - self._low) / 255
        cv2.addWeighted(image, gain, image, 0, self._low, self._input()[0], cv2.CV_32F)
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(index) for index in self._outputs]
