"""Image files as upright 8-bit RGB, decoded no larger than the job needs."""

import io
import math
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from numbers import Real
from typing import IO, NamedTuple

import cv2
import numpy as np
import simplejpeg
from PIL import ExifTags, Image
from PIL.AvifImagePlugin import AvifImageFile
from PIL.BmpImagePlugin import BmpImageFile
from PIL.GifImagePlugin import GifImageFile
from PIL.JpegImagePlugin import jpeg_factory
from PIL.PngImagePlugin import PngImageFile
from PIL.TiffImagePlugin import TiffImageFile
from PIL.WebPImagePlugin import WebPImageFile
from pillow_heif import HeifImageFile

from ..errors import GazeError, UnusableFrame
from ..geometry.camera import Camera
from .orientation import Orientation

MAX_PIXELS = 210_000_000
"""The largest phone cameras have 200 million."""
FILM_DIAGONAL_MM = math.hypot(36, 24)
JPEG_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif")
SUFFIXES = (
    *JPEG_SUFFIXES,
    *(".png", ".bmp", ".tif", ".tiff", ".webp", ".heic", ".heif", ".avif", ".mpo", ".gif"),
)
# `Image.open` would refuse a 200-megapixel photo, and know HEIC only after a global registration.
_FORMATS = (
    jpeg_factory, PngImageFile, BmpImageFile, TiffImageFile, GifImageFile,
    WebPImageFile, AvifImageFile, HeifImageFile,
)  # fmt: skip
BAD_FILE = (OSError, SyntaxError, ValueError, RuntimeError, EOFError, TypeError, IndexError)
"""What Pillow's plugins raise."""
_HARMLESS = re.compile("Invalid SOS parameters|JFIF revision|Adobe color|bad ICC|subsampling")
_EXTRA_BYTES = re.compile(r"(\d+) extraneous bytes before marker 0x(\w\w)")
_STRAY_BYTES = 32
_HUFFMAN_TABLE, _START_OF_SCAN = 0xC4, 0xDA


class _Header(NamedTuple):
    size: tuple[int, int]
    format: str | None = None
    reducible: bool = False
    orientation: Orientation = Orientation()
    focal_mm: float | None = None
    focal_35mm: float | None = None


class Picture:
    """A frame whose size is known before its pixels are."""

    stretch = (1.0, 1.0)
    """By how much its width and height were scaled to make a video's pixels square."""

    def __init__(self, source: bytes | np.ndarray, upside_down: bool = False) -> None:
        if isinstance(source, np.ndarray):
            if source.dtype != np.uint8 or source.ndim != 3 or source.shape[2] != 3:
                raise GazeError(f"Expected uint8 (H, W, 3) RGB, not {source.dtype} {source.shape}.")
            header = _Header((source.shape[1], source.shape[0]))
        elif segments := _jpeg_segments(source):
            header = _repeated_header(segments)
        else:
            header = _read_header(source)
        self._source, self._header = source, header
        self.focal_mm, self.focal_35mm = header.focal_mm, header.focal_35mm
        self.orientation = header.orientation.half_turned() if upside_down else header.orientation
        self.width, self.height = header.size[:: -1 if self.orientation.transposed else 1]
        self._decoded: dict[int, np.ndarray] = {}

    def _decode(self, reduction: int) -> np.ndarray:
        if isinstance(data := self._source, np.ndarray):
            return data
        if self._header.reducible:
            width, height = (-(-side // reduction) for side in self._header.size)
            try:  # Unlike OpenCV and Pillow, this refuses a damaged JPEG instead of filling it in.
                return simplejpeg.decode_jpeg(data, min_width=width, min_height=height)
            except ValueError as error:
                if not _is_harmless(str(error), data):
                    raise UnusableFrame("corrupt image", str(error)) from None
        elif self._header.format in ("PNG", "TIFF", "BMP"):  # Pillow would clip 16 bits.
            flags = cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
            if (bgr := cv2.imdecode(np.frombuffer(data, np.uint8), flags)) is None:
                raise UnusableFrame("corrupt image", "its pixels cannot be decoded")
            return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
        try:
            image = open_image(io.BytesIO(data))
            if reduction > 1:
                image.draft("RGB", (image.width // reduction or 1, image.height // reduction or 1))
            return np.array(image.convert("RGB"))
        except BAD_FILE as error:
            raise UnusableFrame("corrupt image", str(error).strip()) from None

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
        allowed = shrink_up_to if self._header.reducible else 1
        reduction = next((step for step in (8, 4, 2) if step <= allowed), 1)
        if reduction not in self._decoded:
            stored = np.ascontiguousarray(self._decode(reduction))
            self._decoded[reduction] = self.orientation.upright(stored)
        return self._decoded[reduction], reduction


def open_image(stream: IO[bytes]) -> Image.Image:
    """Read an image file's header, whatever its name says of its format."""
    too_large = UnusableFrame("image too large", f"the limit is {MAX_PIXELS:,} pixels")
    for kind in _FORMATS:
        stream.seek(0)
        with suppress(*BAD_FILE), warnings.catch_warnings(action="ignore"):
            try:
                image = kind(stream)
            except Image.DecompressionBombError:
                raise too_large from None
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            return image
    raise UnusableFrame("corrupt image", "not a JPEG, PNG, HEIC, AVIF, WebP, TIFF, BMP or GIF")


def read_exif(image: Image.Image) -> tuple[dict[int, object], dict[int, object]]:
    """The main tags and those of the exposure, without decoding. Unreadable EXIF counts as none."""
    # A TIFF's tags describe its own layout. OpenCV turns it upright, and Pillow reports that size.
    if image.format != "TIFF":
        with suppress(*BAD_FILE), warnings.catch_warnings(action="ignore"):
            exif = Image.Image.getexif(image)
            return dict(exif), exif.get_ifd(ExifTags.IFD.Exif)
    return {}, {}


def _read_header(data: bytes) -> _Header:
    image = open_image(io.BytesIO(data))
    main, exposure = read_exif(image)
    lengths = map(exposure.get, (ExifTags.Base.FocalLength, ExifTags.Base.FocalLengthIn35mmFilm))
    return _Header(
        image.size,
        image.format,
        image.format in ("JPEG", "MPO") and image.mode in ("RGB", "L"),
        Orientation.from_exif(main.get(ExifTags.Base.Orientation)),
        *(float(mm) if isinstance(mm, Real) and float(mm) > 0 else None for mm in lengths),
    )


_repeated_header = lru_cache(4)(_read_header)


def _jpeg_segments(data: bytes) -> bytes | None:
    """A JPEG's header without its Huffman tables, which is the same for a whole recording."""
    kept, start = [data[:2]], 2
    while kept[0] == b"\xff\xd8" and start + 4 < len(data) and data[start] == 0xFF:
        marker, end = data[start + 1], start + 2 + int.from_bytes(data[start + 2 : start + 4])
        if marker != _HUFFMAN_TABLE:
            kept.append(data[start:end])
        if marker == _START_OF_SCAN:
            return b"".join(kept)
        start = end
    return None


def _is_harmless(warning: str, data: bytes) -> bool:
    """Bytes left over before a marker are padding, unless they are many and varied: then the
    decoder lost its place in the pixels.
    """
    if extra := _EXTRA_BYTES.search(warning):
        marker = b"\xff" + bytes.fromhex(extra[2])
        runs = (part[-_STRAY_BYTES:] for part in data.split(marker)[:-1])
        padded = any(len(set(run)) == 1 for run in runs)
        return int(extra[1]) <= _STRAY_BYTES or padded
    return bool(_HARMLESS.search(warning))


Lens = Callable[[Picture], Camera]
