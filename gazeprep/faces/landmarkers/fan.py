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

from ... import weights
from ...errors import GazeError
from ...runtime.gpus import gpu_count, require_working
from ..detected import EYE_LANDMARKS, Box, DetectedFace

DETECTION_SIDE, FACES_AT_ONCE = 640, 8
WEIGHT_URLS = [facts["url"] for facts in weights.MODELS["fan"]["files"].values()]


def worker_device() -> str:
    """Workers are named in order, as LokyProcess-1 and so on, and take the GPUs in turn."""
    if not (count := gpu_count()):
        return "cpu"
    number = multiprocessing.current_process().name.rpartition("-")[2]
    require_working(index := int(number) % count if number.isdigit() else 0)
    return f"cuda:{index}"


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
    ) -> list[DetectedFace | None]:
        alike = (list(run) for _, run in groupby(images, key=np.shape))
        found = (faces for run in alike for faces in self._faces(run))
        return [faces[0] if len(faces) == 1 else None for faces in found]

    def follow(self, image: np.ndarray, last: DetectedFace) -> None:
        """FAN needs its detector's own boxes, so it never tracks."""

    def find_all(self, image: np.ndarray) -> list[DetectedFace]:
        (upright,) = self._faces([image])
        if any(face.is_convincing for face in upright):
            return upright
        for turns in (2, 1, 3):
            turned = np.ascontiguousarray(np.rot90(image, turns))
            (faces,) = self._faces([turned])
            if any(face.is_convincing for face in faces):
                before, after = ((np.array(i.shape[1::-1]) - 1) / 2 for i in (turned, image))
                back = np.linalg.matrix_power([[0, 1], [-1, 0]], turns)
                return [_face(image, (face.landmarks - before) @ back + after) for face in faces]
        return upright

    def _faces(self, images: list[np.ndarray]) -> list[list[DetectedFace]]:
        """For images of one size."""
        faces: list[list[DetectedFace]] = [[] for _ in images]
        if not (boxes := self._boxes(images)):
            return faces
        # The library batches the faces of one picture, so the frames are joined by black.
        tops = (2 * np.arange(len(images)) + 1) * len(images[0])
        sheet = np.pad(np.stack(images), [(0, 0), (tops[0], 0), (0, 0), (0, 0)])
        found = self._networks.get_landmarks_from_image(
            np.concatenate([*sheet, np.zeros_like(images[0])]),
            [box + np.tile([0, tops[index]], 2) for index, box in boxes],
        )
        for (index, _), points in zip(boxes, found, strict=True):
            faces[index].append(_face(images[index], points - np.array([0.0, tops[index]])))
        return faces

    def _boxes(self, images: list[np.ndarray]) -> list[tuple[int, np.ndarray]]:
        scale = min(1, DETECTION_SIDE / max(images[0].shape))
        shrunk = [
            cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            for image in images
        ]
        batch = torch.from_numpy(np.stack(shrunk)).permute(0, 3, 1, 2)
        detected = enumerate(self._networks.face_detector.detect_from_batch(batch))
        return [(index, box[:4] / scale) for index, boxes in detected for box in boxes]


def _face(image: np.ndarray, landmarks: np.ndarray) -> DetectedFace:
    return DetectedFace(image, landmarks, Box.around(landmarks, tuple(EYE_LANDMARKS[[0, 3]])))
