"""Image files as upright 8-bit RGB, decoded no larger than the job needs."""

import io
import math
import warnings

import cv2
import numpy as np
import simplejpeg
from PIL import ExifTags, Image

from .camera import Camera
from .errors import GazeError, UnusableFrame

MAX_PIXELS = 64_000_000
"""ETH-XGaze's frames, the largest of any dataset, have 24 million."""
FILM_DIAGONAL_MM = math.hypot(36, 24)
FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP")
SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")

# EXIF orientation: whether to swap the axes, then the steps along rows and columns.
_UPRIGHT = {
    2: (False, 1, -1), 3: (False, -1, -1), 4: (False, -1, 1),
    5: (True, 1, 1), 6: (True, 1, -1), 7: (True, -1, -1), 8: (True, -1, 1),
}  # fmt: skip


class Picture:
    """A frame whose size is known before its pixels are."""

    def __init__(self, source: bytes | np.ndarray, upside_down: bool = False) -> None:
        self.focal_mm: float | None = None
        self.focal_35mm: float | None = None
        self._reducible = False
        self._source = source
        orientation = 1
        if isinstance(source, np.ndarray):
            if source.dtype != np.uint8 or source.ndim != 3 or source.shape[2] != 3:
                raise GazeError(f"Expected uint8 (H, W, 3) RGB, not {source.dtype} {source.shape}.")
            self._stored_size = source.shape[1::-1]
        else:
            orientation = self._read_header(source)
        self._swap, self._row_step, self._column_step = _UPRIGHT.get(orientation, (False, 1, 1))
        if upside_down:
            self._row_step, self._column_step = -self._row_step, -self._column_step
        self.width, self.height = self._stored_size[:: -1 if self._swap else 1]
        self._decoded: dict[int, np.ndarray] = {}

    def _read_header(self, data: bytes) -> int:
        too_large = UnusableFrame("image too large", f"the limit is {MAX_PIXELS:,} pixels")
        try:
            with warnings.catch_warnings(action="ignore"):
                header = Image.open(io.BytesIO(data), formats=FORMATS)
                if header.width * header.height > MAX_PIXELS:
                    raise too_large
                # OpenCV turns a TIFF upright by itself, and Pillow reports that size.
                exif = Image.Exif() if header.format == "TIFF" else Image.Image.getexif(header)
                lens = exif.get_ifd(ExifTags.IFD.Exif)
        except Image.DecompressionBombError:
            raise too_large from None
        except (OSError, SyntaxError, ValueError):
            raise UnusableFrame("corrupt image", f"not one of {', '.join(FORMATS)}") from None
        self._stored_size = header.size
        self._reducible = header.format in ("JPEG", "MPO") and header.mode in ("RGB", "L")
        self.focal_mm, self.focal_35mm = (
            float(length) if (length := lens.get(tag, 0)) > 0 else None
            for tag in (ExifTags.Base.FocalLength, ExifTags.Base.FocalLengthIn35mmFilm)
        )
        return exif.get(ExifTags.Base.Orientation, 1)

    def _decode(self, reduction: int) -> np.ndarray:
        if isinstance(data := self._source, np.ndarray):
            return data
        if self._reducible:
            width, height = (-(-side // reduction) for side in self._stored_size)
            try:  # Unlike OpenCV, this refuses a damaged JPEG instead of filling it in.
                return simplejpeg.decode_jpeg(data, min_width=width, min_height=height)
            except ValueError as error:
                raise UnusableFrame("corrupt image", str(error)) from None
        flags = cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
        bgr = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
        if bgr is None:
            raise UnusableFrame("corrupt image", "its pixels cannot be decoded")
        return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)

    def likely_camera(self) -> Camera:
        """From EXIF's 35 mm equivalent focal length, else with the long side as focal length."""
        centre = (self.width / 2, self.height / 2)
        if self.focal_35mm:
            focal = self.focal_35mm * math.hypot(self.width, self.height) / FILM_DIAGONAL_MM
            return Camera(focal, focal, *centre, source="looked up")
        focal = max(self.width, self.height)
        return Camera(focal, focal, *centre, source="guessed")

    def pixels(self, shrink_up_to: float = 1) -> tuple[np.ndarray, int]:
        """The upright pixels, and by how much they are reduced. JPEG shrinks as it decodes."""
        allowed = shrink_up_to if self._reducible else 1
        reduction = next((step for step in (8, 4, 2) if step <= allowed), 1)
        if reduction not in self._decoded:
            stored = self._decode(reduction)
            turned = stored.swapaxes(0, 1) if self._swap else stored
            upright = turned[:: self._row_step, :: self._column_step]
            self._decoded[reduction] = np.ascontiguousarray(upright)
        return self._decoded[reduction], reduction
