"""Intel's gaze-estimation-adas-0002, as a peer and an outside judge. It needs `openvino`."""

import cv2
import numpy as np

from gazeprep.angles import to_angles
from gazeprep.faces.detected import EYE_LANDMARKS
from gazeprep.geometry.resampling import affine_crop

SIDE, EYE_WIDTHS = 60, 1.8
"""Each eye's picture, and how many times the eye's own width that spans, as in Intel's demo."""


class IntelJudge:
    def __init__(self, path):
        import openvino

        settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
        self._network = openvino.Core().compile_model(str(path), "CPU", settings)

    def __call__(self, image, face):
        """The gaze of `face` in radians. An edited photo can be read with the original's face."""
        eyes = face.landmarks[EYE_LANDMARKS].reshape(2, 2, 2)
        roll = np.arctan2(*(eyes[1] - eyes[0]).mean(0)[::-1])
        crops = []
        for first, second in eyes:
            scale = EYE_WIDTHS * np.linalg.norm(second - first) / SIDE
            crop, _ = affine_crop(image, (first + second) / 2, scale, roll, (SIDE, SIDE))
            crops.append(cv2.cvtColor(crop, cv2.COLOR_RGB2BGR).transpose(2, 0, 1)[None])
        pitch, yaw = np.degrees(face.view.head)
        inputs = {"left_eye_image": crops[0], "right_eye_image": crops[1]}
        inputs["head_pose_angles"] = np.array([[-yaw, -pitch, 0]])
        right, up, away = self._network({k: v.astype("f4") for k, v in inputs.items()})[0][0]
        return to_angles([right, -up, away])
