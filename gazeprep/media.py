"""A user's photo, video or folder of them, and where the changed copies go."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from . import pictures, video, video_copy
from .camera import Camera
from .entries import Entry
from .errors import GazeError, UnusableFrame
from .files import AnyPath, atomic, refuse_existing, refuse_input
from .pictures import Picture
from .readers.calibration import Calibration
from .readers.folder import MEDIA, UNSUPPORTED, WHY_UNSUPPORTED, Lens, walk

_SAVING: dict[str, Any] = {
    "quality": 95,
    "subsampling": 0,
    "lossless": True,
    "exact": True,
    "compress_level": 1,
}
"""Each format takes the options that it knows."""
_WITH_ALPHA = (".png", ".webp", ".tif", ".tiff")


@dataclass(frozen=True)
class Item:
    name: str
    """Its path from the folder that was named."""
    path: Path
    output: Path | None

    @property
    def is_video(self) -> bool:
        return self.path.suffix.lower() in video.SUFFIXES

    @property
    def entry(self) -> Entry:
        return Entry(self.path.as_posix())

    def picture(self) -> Picture:
        if self.path.suffix.lower() in UNSUPPORTED:
            raise UnusableFrame(*WHY_UNSUPPORTED)
        return Picture(self.entry.read())


def is_media(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in MEDIA


def items_in(source: Path, output: Path | None, overwrite: bool, option: str = "-o") -> list[Item]:
    """Every output is checked here, before any is written."""
    if output:
        refuse_input(output, source, option=option)
    if not source.is_dir():
        items = [Item(source.name, source, output)]
    else:
        if output and output.is_file():
            raise GazeError(f"{source} is a folder, so {option} {output} has to be one too.")
        names = [name for name, _ in walk(Entry.at(source)) if is_media(source / name)]
        items = [Item(name, source / name, output and output / _copy_name(name)) for name in names]
    if not items:
        raise GazeError(f"{source} has no photos or videos.")
    for item in items:
        if item.output and item.path.suffix.lower() not in UNSUPPORTED:
            refuse_input(item.output, source, item.path, option=option)
            kinds = video_copy.SUFFIXES if item.is_video else pictures.SUFFIXES
            refuse_existing(item.output, overwrite, option, kinds)
    return items


def _copy_name(name: str) -> str:
    """The old suffix stays in the name, so that a.avi and a.webm do not collide."""
    suffix = Path(name).suffix.lower()
    return name + ".mkv" * (suffix in video.SUFFIXES and suffix not in video_copy.SUFFIXES)


def lens_for(calibration: AnyPath | None) -> Lens:
    if calibration is None:
        return Picture.likely_camera
    return Calibration.read(Entry(Path(calibration).as_posix())).camera_for


def camera_of(pixels: np.ndarray, lens: Lens = Picture.likely_camera) -> Camera:
    return lens(Picture(pixels))


def save_photo(path: Path, pixels: np.ndarray, original: Path | None = None) -> None:
    """Upright, with the original's transparency, colour profile and EXIF."""
    image, facts = Image.fromarray(pixels), {}
    if original:
        with Image.open(io.BytesIO(original.read_bytes()), formats=pictures.FORMATS) as opened:
            if opened.has_transparency_data and path.suffix.lower() in _WITH_ALPHA:
                image.putalpha(ImageOps.exif_transpose(opened).convert("RGBA").getchannel("A"))
            if opened.mode in ("RGB", "RGBA", "P"):
                facts["icc_profile"] = opened.info.get("icc_profile")
            if opened.format != "TIFF":  # Its tags describe the layout of its own pixels.
                facts["exif"] = exif = Image.Image.getexif(opened)
                exif.pop(ExifTags.Base.Orientation, None)
    with atomic(path) as temporary:
        saving = {} if path.suffix.lower() in (".tif", ".tiff") else _SAVING
        image.save(temporary, **saving, **facts)
