"""Poses, cameras and targets from a side file: FAZE's supplementary files, or any strip file."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ..errors import GazeError
from ..geometry.camera import Camera
from ..geometry.head_pose import Pose
from ..media.entries import Entry
from ..readers.frames import Frame, Recording, Skipped
from ..store.strip_format import GEOMETRY_COLUMNS, NO_FLAGS, VERSION_ATTRIBUTE, Flag, open_hdf5
from .identity import RULES, RULES_KEY

_WIDTHS = dict(zip(GEOMETRY_COLUMNS, [(4,), (4, 5), (6,), (3,)], strict=True))
NOT_LISTED = "not in the supplementary file"


class Supplementary:
    def __init__(self, path: Path, kind: str) -> None:
        self.path = path.absolute()
        with open_hdf5(path) as file:
            self._counts = {subject: self._count(file, subject) for subject in file}
            if len({bool(group.attrs.get("recentred")) for group in file.values()}) > 1:
                raise GazeError(
                    f"--supplementary {path} merges poses for recentred frames with others. "
                    "Give one of the files that it was merged from."
                )
            if VERSION_ATTRIBUTE in file.attrs:
                self.pose_source: str = file.attrs["pose_source"]
                self.recentred = bool(file.attrs.get("recentred", False))
            else:
                self.pose_source, self.recentred = "faze", kind == "mpiigaze"

    def _count(self, file: dict, subject: str) -> int:
        for name, widths in {"file_name": (), **_WIDTHS}.items():
            if f"{subject}/{name}" not in file:
                raise GazeError(f"--supplementary {self.path} has no `{name}` for {subject}.")
            shape, count = file[subject][name].shape, len(file[subject]["file_name"])
            if widths and (shape[0] != count or np.prod(shape[1:]) not in widths):
                raise GazeError(f"--supplementary {self.path}: {subject}/{name} has shape {shape}.")
        return count

    def apply(self, recordings: list[Recording]) -> list[Recording]:
        """The same recordings, with every frame joined to its row on `file_name`."""
        present = Counter(recording.subject for recording in recordings)
        if not present.keys() & self._counts.keys():
            raise GazeError(f"--supplementary {self.path} has none of this dataset's subjects.")
        stamp = Entry.at(self.path).stamp
        joined = []
        for recording in recordings:
            if recording.subject in self._counts:
                frames = partial(_join, self.path, recording, present[recording.subject] == 1)
                joined.append(replace(recording, frames=frames, stamp=recording.stamp + stamp))
            else:
                joined.append(Recording.left_out(recording.subject, NOT_LISTED, recording.count))
        absent = sorted(self._counts.keys() - present.keys())
        return joined + [
            Recording.left_out(name, "missing subject", self._counts[name]) for name in absent
        ]


def _join(path: Path, recording: Recording, is_whole_subject: bool) -> Iterator[Frame | Skipped]:
    with open_hdf5(path) as file:
        group = file[recording.subject]
        names = group["file_name"].asstr("utf-8")[:]
        lenses, terms, poses, targets = (
            group[name][:].reshape(len(names), -1).astype(float) for name in GEOMETRY_COLUMNS
        )
        flags = group["flags"][:] if "flags" in group else None
        if flags is not None and json.loads(file.attrs.get("job", "{}")).get(RULES_KEY) != RULES:
            flags &= ~np.uint8(Flag.BLINK)  # The older rule called many open eyes shut.
        # Rows do not record it, so a subject with several kinds gets the least certain.
        source = min(group.attrs.get("intrinsics", "supplied").split(", "))
    unmatched = {name.casefold(): row for row, name in enumerate(names)}
    for frame in recording.frames():
        row = unmatched.pop(frame.name.casefold(), None)
        if isinstance(frame, Skipped):
            yield frame
        elif row is None:
            yield Skipped(frame.name, NOT_LISTED)
        elif not (np.isfinite(lenses[row].sum() + terms[row].sum()) and lenses[row, :2].min() > 0):
            yield Skipped(frame.name, "bad calibration", f"row {row} of {path}")
        else:
            fx, fy, cx, cy = lenses[row].tolist()
            yield replace(
                frame,
                camera=Camera(fx, fy, cx, cy, tuple(terms[row].tolist()), source=source),
                pose=Pose.from_vector(poses[row]),
                target=targets[row],
                landmarks=None,
                flags=NO_FLAGS if flags is None else Flag(int(flags[row])),
            )
    for row in unmatched.values() if is_whole_subject else ():
        yield Skipped(names[row], "missing annotation", "only the supplementary file lists it")
