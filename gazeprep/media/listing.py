"""The files of a user's folder, and why some of them, or parts of them, are not read."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress

from ..errors import GazeError, UnusableFrame
from . import pictures, video
from .entries import MAX_SEARCH_DEPTH, Entry

_UNSUPPORTED = (".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2", ".jxl", ".psd")
NOT_MEDIA = "not a photo or video"
MEDIA = pictures.SUFFIXES + video.SUFFIXES + _UNSUPPORTED


def walk(folder: Entry, prefix: str = "") -> Iterator[tuple[str, Entry]]:
    """Every file by its path. A folder that is hidden or locked stands for all that it holds."""
    if prefix.count("/") > MAX_SEARCH_DEPTH:
        raise GazeError(
            f"{folder} is more than {MAX_SEARCH_DEPTH} folders deep, which is the limit."
        )
    for name, is_folder in folder.listing(hidden=True).items():
        path, child = prefix + name, folder.child(name)
        if not is_folder:  # Other hidden files are programs' settings and locks.
            if name[0] != "." or name.lower().endswith(MEDIA):
                yield path, child
            continue
        with suppress(PermissionError):
            if name[0] != ".":
                yield from walk(child, f"{path}/")
                continue
        yield f"{path}/", child


def is_video(path: str) -> bool:
    return path.lower().endswith(video.SUFFIXES)


def why_unread(path: str) -> UnusableFrame | None:
    """None for a photo or a video, among the paths that `walk` gives."""
    if posixpath.basename(path.rstrip("/")).startswith("."):
        return UnusableFrame("hidden", "its name starts with a dot")
    if path.endswith("/"):
        return UnusableFrame("unreadable folder", "permission is denied")
    if path.lower().endswith(_UNSUPPORTED):
        return UnusableFrame("unsupported format", "convert it to JPEG or PNG")
    return None if path.lower().endswith(MEDIA) else UnusableFrame(NOT_MEDIA)


def further_frames(file: Entry) -> int:
    """The frames of an animation, or the pages of a TIFF, besides the one that is read."""
    # A phone's JPEG holds previews and gain maps in the way that an .mpo holds its second view.
    if not file.name.lower().endswith(pictures.JPEG_SUFFIXES):
        with suppress(UnusableFrame, *pictures.BAD_FILE), file.open() as stream:
            return getattr(pictures.open_image(stream), "n_frames", 1) - 1
    return 0  # If it is damaged, reading its pixels says so.
