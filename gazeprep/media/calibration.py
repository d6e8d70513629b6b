"""A camera calibration in OpenCV's XML, YAML or JSON."""

import math
import re
from dataclasses import dataclass, replace

import cv2
import numpy as np

from ..errors import GazeError, UnusableFrame
from ..geometry.camera import Camera
from .entries import Entry, read_text
from .pictures import Picture

MAX_BYTES = 4 * 2**20
_COMMENT = re.compile(r"\s*(#|//|```)")
_MATRIX = ("cameramatrix", "intrinsicmatrix", "mtx", "k")
_DISTORTION = ("distortioncoefficients", "distortioncoeffs", "distcoeffs", "distcoeff", "dist", "d")


@dataclass(frozen=True)
class Calibration:
    camera: Camera
    size: tuple[int, int] | None

    @classmethod
    def read(cls, file: Entry) -> "Calibration":
        if file.size > MAX_BYTES:
            raise UnusableFrame("bad calibration", f"{file}: the limit is {MAX_BYTES >> 20} MB")
        lines = read_text(file).replace("\N{NO-BREAK SPACE}", " ").expandtabs(4).splitlines()
        text = "\n".join(line for line in lines if not _COMMENT.match(line)).lstrip()
        if file.name.lower().endswith(("yml", "yaml")) and not text.startswith("%YAML"):
            text = "%YAML:1.0\n" + text
        try:
            storage = cv2.FileStorage(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
            names = storage.root().keys()
            nodes = {re.sub(r"[\W_]", "", name).lower(): storage.getNode(name) for name in names}
            matrix, terms = (
                next((_numbers(nodes[key]) for key in keys if key in nodes), None)
                for keys in (_MATRIX, _DISTORTION)
            )
            if matrix is None or terms is None:
                raise ValueError("it needs camera_matrix and distortion_coefficients (or zeros)")
            if matrix.size != 9 or list(matrix[6:]) != [0, 0, 1]:
                raise ValueError("camera_matrix must be 3x3, with 0, 0, 1 as its last row")
            model = nodes["distortionmodel"].string() if "distortionmodel" in nodes else ""
            if model in ("equidistant", "fisheye") or (
                "fisheyemodel" in nodes and nodes["fisheyemodel"].real()
            ):
                raise ValueError("fisheye lenses are not supported")
            sides = [
                round(_numbers(nodes[key])[0])
                for key in ("imagewidth", "imageheight")
                if key in nodes
            ]
            camera = Camera.from_matrix(matrix.reshape(3, 3), terms)
        except (cv2.error, SystemError):
            problem = f"{file} is not in the syntax of OpenCV's FileStorage, or lacks a number"
            raise UnusableFrame("bad calibration", problem) from None
        except (ValueError, OverflowError, GazeError) as error:
            raise UnusableFrame("bad calibration", f"{file}: {error}") from None
        return cls(camera, (sides[0], sides[1]) if len(sides) == 2 and min(sides) > 0 else None)

    def camera_for(self, picture: Picture) -> Camera:
        """A picture that was only resized is followed. Any other is not from this camera."""
        if picture.stretch != (1, 1):
            return self._with_square_pixels(*picture.stretch)._fitted(picture)
        return self._fitted(picture)

    def _with_square_pixels(self, across: float, down: float) -> "Calibration":
        """OpenCV calibrates a video's pixels as stored, which shows in unequal focal lengths."""
        old = self.camera
        cx, cy = (old.cx + 0.5) * across - 0.5, (old.cy + 0.5) * down - 0.5
        new = replace(old, fx=old.fx * across, fy=old.fy * down, cx=cx, cy=cy)
        if abs(math.log(old.fx / old.fy)) < abs(math.log(new.fx / new.fy)):
            return self
        size = self.size and (round(self.size[0] * across), round(self.size[1] * down))
        return Calibration(new, size)

    def _fitted(self, picture: Picture) -> Camera:
        if self.size:
            factor = picture.width / self.size[0]
            if math.isclose(picture.height, factor * self.size[1], abs_tol=1):
                return self.camera if factor == 1 else self.camera.scaled(factor)
        elif (
            max(
                abs(self.camera.cx / picture.width - 0.5),
                abs(self.camera.cy / picture.height - 0.5),
            )
            < 0.1
        ):
            return self.camera
        wanted = self.size or f"a centre near ({self.camera.cx:.0f}, {self.camera.cy:.0f})"
        problem = f"the picture is {picture.width}x{picture.height}, and it is for {wanted}"
        raise UnusableFrame("calibration does not fit", problem)


def _numbers(node: cv2.FileNode) -> np.ndarray:
    if node.isMap():
        return _numbers(node.getNode("data"))
    if node.isSeq():
        return np.concatenate([_numbers(node.at(index)) for index in range(node.size())])
    if node.isString():
        return np.array([float(node.string())])
    if not (node.isReal() or node.isInt()):
        raise ValueError("a number is missing")
    return np.array([node.real()])
