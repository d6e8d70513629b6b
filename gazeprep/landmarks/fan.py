"""The face-alignment package's S3FD and 2D FAN: the kind of landmarks that the papers used."""

import multiprocessing
import pickle
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import cv2
import face_alignment
import numpy as np
import torch

from .. import weights
from ..errors import GazeError

DETECTION_SIDE, FACES_AT_ONCE = 640, 8
WEIGHT_URLS = [facts["url"] for facts in weights.MODELS["fan"]["files"].values()]


def worker_device() -> str:
    """Workers are named in order, as LokyProcess-1 and so on, and take the GPUs in turn."""
    if not torch.cuda.is_available():
        return "cpu"
    number = multiprocessing.current_process().name.rpartition("-")[2]
    return f"cuda:{int(number) % torch.cuda.device_count() if number.isdigit() else 0}"


class FanLandmarker:
    def __init__(self, models: Path | None = None) -> None:
        folder = weights.find("fan", models)[0].parent
        cache = torch.hub.get_dir()
        torch.hub.set_dir(folder.parent)  # The library reads only from the hub's checkpoints/.
        self._device = worker_device()
        if self._device != "cpu":
            torch.cuda.set_device(self._device)
        try:
            self._networks = face_alignment.FaceAlignment(
                face_alignment.LandmarksType.TWO_D,
                device=self._device,
                compile=False,
                max_batch_size=FACES_AT_ONCE,
            )
        except (OSError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
            raise GazeError(
                f"The fan landmarker could not be loaded ({type(error).__name__}). If the files in "
                f"{folder} are damaged, delete them and try again."
            ) from error
        finally:
            torch.hub.set_dir(cache)

    def locate(
        self, images: Sequence[np.ndarray], follows: Sequence[bool]
    ) -> list[np.ndarray | None]:
        alike = (list(run) for _, run in groupby(images, key=np.shape))
        return [points for run in alike for points in self._locate_alike(run)]

    def _locate_alike(self, images: list[np.ndarray]) -> list[np.ndarray | None]:
        boxes = self._largest_faces(images)
        if not boxes:
            return [None] * len(images)
        # The library batches the faces of one picture, so the frames are joined by black.
        height = len(images[0])
        tops = {index: (2 * index + 1) * height for index in boxes}
        sheet = np.pad(np.stack(images), [(0, 0), (height, 0), (0, 0), (0, 0)])
        found = self._networks.get_landmarks_from_image(
            np.concatenate([*sheet, np.zeros_like(images[0])]),
            [box + np.tile([0, tops[index]], 2) for index, box in boxes.items()],
        )
        located = {i: points - [0, tops[i]] for i, points in zip(boxes, found, strict=True)}
        return [located.get(index) for index in range(len(images))]

    def _largest_faces(self, images: list[np.ndarray]) -> dict[int, np.ndarray]:
        scale = min(1, DETECTION_SIDE / max(images[0].shape))
        shrunk = [
            cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            for image in images
        ]
        batch = torch.from_numpy(np.stack(shrunk)).permute(0, 3, 1, 2)
        return {
            index: max(faces, key=lambda box: (box[2] - box[0]) * (box[3] - box[1]))[:4] / scale
            for index, faces in enumerate(self._networks.face_detector.detect_from_batch(batch))
            if len(faces)
        }
