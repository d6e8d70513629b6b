"""Calibration files: a camera's in OpenCV's XML, YAML or JSON, and a screen's in TOML."""

import io
import math
import re
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ..errors import GazeError, UnusableFrame
from ..files import AnyPath
from ..geometry.camera import Camera
from ..geometry.screen import Screen
from .entries import Entry, read_text
from .pictures import Picture

MAX_BYTES = 4 * 2**20
_COMMENT = re.compile(r"\s*(#|//|```)")
_MATRIX = ("cameramatrix", "intrinsicmatrix", "mtx", "k")
_DISTORTION = ("distortioncoefficients", "distortioncoeffs", "distcoeffs", "distcoeff", "dist", "d")
SCREEN_FILE, MAT_SIZE_FILE, MAT_POSE_FILE = "screen.toml", "screenSize.mat", "monitorPose.mat"
_SCREEN_SIZE = ("width_mm", "height_mm", "width_px", "height_px")
_CAMERA_PLACE = ("camera_x_mm", "camera_y_mm", "camera_z_mm", "camera_tilt_deg")
_SCREEN_POSE = ("rvec", "tvec")


@dataclass(frozen=True)
class Calibration:
    camera: Camera
    size: tuple[int, int] | None

    @classmethod
    def read(cls, file: Entry) -> Calibration:
        text = "\n".join(filter(None, _plain_lines(file))).lstrip()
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
        except cv2.error, SystemError:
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

    def _with_square_pixels(self, across: float, down: float) -> Calibration:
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


def read_screen(file: AnyPath | Entry) -> Screen:
    """Read a screen from a TOML file, or from MPIIFaceGaze's two .mat files, of which name one."""
    entry = file if isinstance(file, Entry) else Entry(Path(file).as_posix())
    try:
        if entry.name.lower().endswith(".mat"):
            return _mat_screen(entry.parent)
        return _typed_screen(tomllib.loads("\n".join(_plain_lines(entry))))
    except tomllib.TOMLDecodeError as error:
        raise GazeError(f"{entry} needs lines like `width_mm = 344.5`: {error}.") from None
    except UnusableFrame as problem:
        raise GazeError(f"The screen cannot be read: {problem}.") from None
    except GazeError as error:
        raise GazeError(f"{entry}: {error}") from None


def _plain_lines(file: Entry) -> list[str]:
    if file.size > MAX_BYTES:
        raise UnusableFrame("bad calibration", f"{file}: the limit is {MAX_BYTES >> 20} MB")
    text = read_text(file).replace("\N{NO-BREAK SPACE}", " ").replace("\N{MINUS SIGN}", "-")
    return ["" if _COMMENT.match(line) else line for line in text.expandtabs(4).splitlines()]


def _typed_screen(stored: dict[str, Any]) -> Screen:
    """A key that is mistyped or out of place is an error, since labels would be wrong unseen."""
    values = {key.lower(): value for key, value in stored.items()}
    if len(values) < len(stored):
        raise GazeError("A key is there twice, in different letter case. Remove one.")
    if not isinstance(mirrored := values.pop("mirrored", False), bool):
        raise GazeError("mirrored is true or false, without quotes.")
    place = _SCREEN_POSE if values.keys() & _SCREEN_POSE else _CAMERA_PLACE
    problems = [f"{key} is not expected" for key in values if key not in _SCREEN_SIZE + place]
    problems += [f"{key} is missing" for key in _SCREEN_SIZE + place[:2] if key not in values]
    if problems:
        raise GazeError(
            f"{problems[0]}. Give {', '.join(_SCREEN_SIZE)}, and then either camera_x_mm and "
            "camera_y_mm (with camera_z_mm and camera_tilt_deg if need be), or rvec and tvec."
        )
    for key, value in values.items():
        numbers = value if key in _SCREEN_POSE and isinstance(value, list) else [value]
        if not all(type(n) in (int, float) and abs(n) < 1e6 for n in numbers):
            raise GazeError(f"{key} should hold only numbers, without quotes or units.")
    sizes = tuple(values[key] for key in _SCREEN_SIZE)
    if place == _SCREEN_POSE:
        return Screen(sizes[:2], sizes[2:], values["rvec"], values["tvec"], mirrored)
    *lens, tilt = (values.get(key, 0) for key in _CAMERA_PLACE)
    if abs(tilt) >= 90:
        raise GazeError("camera_tilt_deg is 0 for a camera that faces as the screen does.")
    return Screen.with_camera_at(sizes[:2], sizes[2:], lens, math.radians(tilt), mirrored)


def _mat_screen(folder: Entry) -> Screen:
    from scipy.io import matlab

    try:
        size, pose = (
            matlab.loadmat(io.BytesIO((folder / name).read()))
            for name in (MAT_SIZE_FILE, MAT_POSE_FILE)
        )
        mm, px = ((size[f"width_{u}"], size[f"height_{u}"]) for u in ("mm", "pixel"))
        # The files say `rvects`, and the dataset's readme says `rvecs`.
        return Screen(mm, px, pose["rvecs" if "rvecs" in pose else "rvects"], pose["tvecs"])
    except (matlab.MatReadError, ValueError, KeyError, OSError, IndexError, TypeError) as error:
        raise GazeError(f"It and its partner are not as MPIIFaceGaze's are ({error!r}).") from None
