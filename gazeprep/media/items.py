"""A user's photo, video or folder of them, and where the changed copies go."""

import io
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageOps

from ..errors import GazeError, UnusableFrame
from ..files import AnyPath, atomic, refuse_input
from . import pictures, video_copy
from .calibration import Calibration
from .entries import Entry
from .listing import MEDIA, further_frames, is_video, walk, why_unread
from .pictures import Lens, Picture, open_image, read_exif

_LOSSY: dict[str, Any] = {"quality": 95, "subsampling": "4:4:4"}
_SAVING: dict[str, dict[str, Any]] = {
    **dict.fromkeys((*pictures.JPEG_SUFFIXES, ".mpo", ".avif"), _LOSSY),
    **{suffix: {"quality": 80} for suffix in (".heic", ".heif")},
    ".webp": {"lossless": True, "exact": True},
    ".png": {"compress_level": 1},
}
_WITHOUT_ALPHA = (*pictures.JPEG_SUFFIXES, ".mpo", ".bmp")
_TAG, _INTEROP_INDEX = ExifTags.Base, ExifTags.Interop.InteropIndex
_MAIN_TAGS = (
    _TAG.XResolution, _TAG.YResolution, _TAG.ResolutionUnit,
    _TAG.WhitePoint, _TAG.PrimaryChromaticities,
)  # fmt: skip
_EXPOSURE_TAGS = (_TAG.FocalLength, _TAG.FocalLengthIn35mmFilm, _TAG.ColorSpace, _TAG.Gamma)
"""A copy keeps only these, which say how it looks. Others can tell a place, a time or an owner."""


@dataclass(frozen=True)
class Item:
    name: str
    """Its path from the folder that was named."""
    path: Path
    output: Path | None
    unread: UnusableFrame | None = None
    """Why it is passed over, by its name."""

    @property
    def is_video(self) -> bool:
        return is_video(self.name) and not self.unread

    @property
    def entry(self) -> Entry:
        return Entry(self.path.as_posix())

    def picture(self) -> Picture:
        if self.unread:
            raise self.unread
        return Picture(self.entry.read())

    def unread_frames(self) -> dict[str, str]:
        """What a photo holds besides its picture, and why that is left out."""
        count = further_frames(self.entry)
        return {f"{count:,} further frame(s)": "only a picture's first is read"} if count else {}


def is_media(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in MEDIA


def items_in(source: Path, output: Path | None, option: str = "-o") -> list[Item]:
    """Every file of a folder is an item, so that those that are not read can be listed."""
    if output:
        refuse_input(output, source, option=option)
    if not source.is_dir():
        return [Item(source.name, source, output, why_unread(source.name.lstrip(".")))]
    if output and output.is_file():
        raise GazeError(f"{source} is a folder, so {option} {output} has to be one too.")
    names = [name for name, _ in walk(Entry.at(source))]
    if all(map(why_unread, names)):
        raise GazeError(f"{source} has no photos or videos in a format that can be read.")
    items, taken = [], set(map(str.casefold, names))
    for name in names:
        unread = why_unread(name)
        copy = None if unread or not output else output / _copy_name(name, taken)
        items.append(Item(name, source / name, copy, unread))
    return items


def _copy_name(name: str, taken: set[str]) -> str:
    """The old suffix stays in the name, so that a.avi and a.webm do not collide."""
    if is_video(name):
        added = "" if name.lower().endswith(video_copy.SUFFIXES) else ".mkv"
    else:  # A GIF's 256 colours would change the whole picture.
        added = ".png" if name.lower().endswith(".gif") else ""
    while added and (name := name + added).casefold() in taken:
        pass
    return name


def lens_for(calibration: AnyPath | None) -> Lens:
    if calibration is None:
        return Picture.likely_camera
    return Calibration.read(Entry(Path(calibration).as_posix())).camera_for


def save_photo(path: Path, pixels: np.ndarray, original: Path | None = None) -> None:
    """Write upright pixels with the original's transparency, colours and focal length."""
    image, suffix, facts = Image.fromarray(pixels), path.suffix.lower(), {}
    if original:
        opened = open_image(io.BytesIO(original.read_bytes()))
        if opened.mode in ("RGB", "RGBA", "P") and opened.info.get("icc_profile"):
            facts["icc_profile"] = opened.info["icc_profile"]
        if exif := _harmless_exif(opened, nested=not suffix.startswith(".tif")):
            facts["exif"] = exif.tobytes()
        if opened.has_transparency_data and suffix not in _WITHOUT_ALPHA:
            image.putalpha(ImageOps.exif_transpose(opened).convert("RGBA").getchannel("A"))
    if suffix in (".heic", ".heif"):
        pillow_heif.register_heif_opener()
    with atomic(path) as temporary:
        try:
            image.save(temporary, **_SAVING.get(suffix, {}), **facts)
        except (ValueError, RuntimeError) as error:  # Such as a side too long for the format.
            raise UnusableFrame("photo cannot be copied", str(error).strip()) from None


def _harmless_exif(image: Image.Image, nested: bool) -> Image.Exif:
    """Pillow cannot write a TIFF whose tags are `nested` two deep."""
    main, exposure = (
        {tag: tags[tag] for tag in wanted if isinstance(tags.get(tag), Real | tuple)}
        for tags, wanted in zip(read_exif(image), (_MAIN_TAGS, _EXPOSURE_TAGS), strict=True)
    )
    inner: dict[Any, Any] = exposure
    with suppress(KeyError, *pictures.BAD_FILE):  # A camera says Adobe RGB in this way alone.
        interop = nested and exposure and Image.Image.getexif(image).get_ifd(ExifTags.IFD.Interop)
        if interop and interop[_INTEROP_INDEX] == "R03":
            inner[ExifTags.IFD.Interop] = {_INTEROP_INDEX: "R03"}
    exif = Image.Exif()
    exif.update(main | ({ExifTags.IFD.Exif: inner} if inner else {}))
    return exif
