"""Reading strip files: ours, and any with `pixels` and `labels`."""

import hashlib
import io
import json
import os
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..errors import GazeError
from ..geometry.camera import STRIP, VirtualCamera
from ..media.entries import natural_order
from .strip_format import open_hdf5

_OPEN_DATASETS = 4096
_FINGERPRINT_SUBJECTS = 64
UNKNOWN = "unknown"
FIRST_NAME, FIRST_CONTENT = "original_name", "original_content"


@dataclass(frozen=True)
class Origin:
    """Who a subject is, however its file was merged or renamed. Equal ones may be one person."""

    dataset: str
    name: str
    content: str | None = field(default=None, compare=False)
    """For a selected subject, the fingerprint of the pictures of the file that it first lay in."""


class StripFile:
    """A strip file as arrays. It can be pickled, forked, and shared between threads.

    >>> strips = StripFile("data/MPIIGaze.h5")
    >>> pixels, labels = strips.pixels(["p00"]), strips.labels(["p00"])
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._location = self.path.absolute()
        self.counts: dict[str, int] = {}
        """Rows per subject, in natural order."""
        self._offsets: dict[str, tuple[int, int]] = {}
        with open_hdf5(self.path) as file:
            self.attributes: dict[str, Any] = dict(file.attrs)
            stated = self.attributes.get("virtual_camera")
            self.crop = VirtualCamera(**json.loads(stated)) if stated else STRIP
            self.shape = (self.crop.height, self.crop.width, 3)
            for subject in sorted(file, key=natural_order):
                self._index(file, subject)
        if not len(self):
            raise GazeError(f"{self.path} holds no strips. Run `gaze preprocess` again.")
        self.identity = self._identify()
        """The size and the time of last change that the file had when it was opened."""
        self._local = threading.local()

    def _index(self, file: h5py.File, subject: str) -> None:
        try:
            pixels, labels = file[f"{subject}/pixels"], file[f"{subject}/labels"]
        except KeyError:
            raise GazeError(
                f"{self.path} is not a strip file: {subject} has no pixels and labels. "
                "`gaze preprocess` makes strip files."
            ) from None
        rows = len(pixels)
        if (pixels.shape[1:], pixels.dtype, labels.shape) != (self.shape, np.uint8, (rows, 4)):
            raise GazeError(
                f"{self.path}: {subject} should have uint8 pixels of shape {(rows, *self.shape)} "
                f"and labels of shape {(rows, 4)}, not {pixels.dtype} {pixels.shape} and "
                f"{labels.shape}."
            )
        if rows:
            self.counts[subject] = rows
        offsets = (pixels.id.get_offset(), labels.id.get_offset())
        if None not in offsets and labels.dtype == np.float32:
            self._offsets[subject] = offsets

    def __len__(self) -> int:
        return sum(self.counts.values())

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_local"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _local=threading.local())

    @property
    def subjects(self) -> list[str]:
        return list(self.counts)

    @property
    def pose_source(self) -> str:
        """What gave the head poses. Sources differ by degrees of pitch."""
        return self.attributes.get("pose_source", UNKNOWN)

    @property
    def equalized(self) -> bool:
        return bool(self.attributes.get("equalized", False))

    @cached_property
    def origins(self) -> dict[str, Origin]:
        """Each subject's dataset, and its name there."""
        dataset = self.attributes.get("dataset", UNKNOWN)
        stated = {subject: self.subject_attributes(subject) for subject in self.counts}
        return {
            name: Origin(
                own.get("dataset", dataset), own.get(FIRST_NAME, name), own.get(FIRST_CONTENT)
            )
            for name, own in stated.items()
        }

    def by_dataset(self, subjects: Iterable[str]) -> list[list[str]]:
        """Those subjects, in one list for each dataset that was merged into the file."""
        groups: dict[str, list[str]] = {}
        for subject in subjects:
            groups.setdefault(self.origins[subject].dataset, []).append(subject)
        return list(groups.values())

    def select(self, subjects: Iterable[str] | None) -> list[str]:
        """The subjects named, which must be in the file, or all of them."""
        if isinstance(subjects, str):
            subjects = [subjects]
        chosen = self.subjects if subjects is None else list(subjects)
        if absent := [subject for subject in chosen if subject not in self.counts]:
            raise GazeError(
                f"{self.path} has no subject {', '.join(absent[:5])}. "
                f"Its subjects run from {self.subjects[0]} to {self.subjects[-1]}."
            )
        return chosen

    def column(self, name: str, subjects: Iterable[str] | None = None) -> np.ndarray:
        """One dataset of the subjects named, or of all, joined."""
        chosen = self.select(subjects)
        if not chosen:
            return self._handles().dataset(self.subjects[0], name)[:0]
        return np.concatenate([self._handles().dataset(subject, name)[:] for subject in chosen])

    def pixels(self, subjects: Iterable[str] | None = None) -> np.ndarray:
        """uint8 (N, 64, 256, 3) RGB. All of GazeCapture is 120 GB: see `StripDataset`."""
        return self.column("pixels", subjects)

    def labels(self, subjects: Iterable[str] | None = None) -> np.ndarray:
        """(N, 4) radians: gaze pitch, gaze yaw, head pitch, head yaw."""
        return self.column("labels", subjects).astype(np.float32, copy=False)

    def flags(self, subjects: Iterable[str] | None = None) -> np.ndarray:
        """(N,) bits of `Flag`, which are 0 for a subject that has none."""
        each = (
            self.column("flags", subject)
            if self.has_column("flags", subject)
            else np.zeros(self.counts[subject], np.uint8)
            for subject in self.select(subjects)
        )
        return np.concatenate([np.zeros(0, np.uint8), *each])

    def has_column(self, name: str, subjects: Iterable[str] | None = None) -> bool:
        chosen = self.select(subjects) or self.subjects
        return all(f"{subject}/{name}" in self._handles().hdf5 for subject in chosen)

    def subject_attributes(self, subject: str) -> dict[str, Any]:
        return dict(self._handles().hdf5[subject].attrs)

    def read(self, subject: str, row: int) -> tuple[np.ndarray, np.ndarray]:
        """The pixels and labels of one row."""
        if not 0 <= row < self.counts[subject]:
            raise IndexError(f"{subject} has no row {row}")
        handles = self._handles()
        if subject not in self._offsets:
            pixels, labels = (handles.dataset(subject, name)[row] for name in ("pixels", "labels"))
            return pixels, labels.astype(np.float32)
        # A contiguous dataset is plain bytes, which can be read without HDF5's global lock.
        pixels, labels = np.empty(self.shape, np.uint8), np.empty(4, np.float32)
        for array, offset in zip((pixels, labels), self._offsets[subject], strict=True):
            handles.raw.seek(offset + row * array.nbytes)
            if handles.raw.readinto(array.data) != array.nbytes:
                raise GazeError(f"{self.path} was cut short while it was being read.")
        return pixels, labels

    def rows(self, subject: str, rows: Iterable[int]) -> np.ndarray:
        """The pixels of some rows."""
        return np.array([self.read(subject, row)[0] for row in rows])

    def fingerprint(self, with_labels: bool = True) -> str:
        """Tells files apart by content, wherever they are, without reading every strip."""
        digest = hashlib.sha256(json.dumps(self.counts).encode())
        for subject in self.subjects[:: 1 + len(self.counts) // _FINGERPRINT_SUBJECTS]:
            for row in np.linspace(0, self.counts[subject] - 1, 4).astype(int):
                digest.update(self.read(subject, row)[0].data)
        for subject in self.subjects if with_labels else ():
            digest.update(self.labels(subject).data)
        return digest.hexdigest()[:16]

    def _identify(self) -> tuple[int, int]:
        status = self._location.stat()
        return status.st_size, status.st_mtime_ns

    def _handles(self) -> _Handles:
        handles = getattr(self._local, "handles", None)
        if handles is None or handles.process != os.getpid():
            if self._identify() != self.identity:
                raise GazeError(f"{self.path} changed after it was opened. Open it again.")
            handles = self._local.handles = _Handles(self._location)
        return handles


class _Handles:
    """One thread's open files. A forked child would share its parent's file position."""

    def __init__(self, path: Path) -> None:
        self.process = os.getpid()
        self.raw = io.FileIO(path)
        self.hdf5 = open_hdf5(path)
        self._datasets: dict[tuple[str, str], h5py.Dataset] = {}

    def dataset(self, subject: str, name: str) -> h5py.Dataset:
        if (subject, name) not in self._datasets:
            if len(self._datasets) == _OPEN_DATASETS:
                self._datasets.clear()
            if f"{subject}/{name}" not in self.hdf5:
                raise GazeError(f"{self.raw.name} has no `{name}` for {subject}.")
            self._datasets[subject, name] = self.hdf5[subject][name]
        return self._datasets[subject, name]

    def __del__(self) -> None:
        self.raw.close()
