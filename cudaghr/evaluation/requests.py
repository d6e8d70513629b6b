"""The test as a file, for a model in another framework to draw."""

import math
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np

from gazeprep.errors import GazeError
from gazeprep.files import AnyPath, atomic, creating, refuse_input, require_space
from gazeprep.geometry.camera import VirtualCamera
from gazeprep.inspection.checks import open_checked
from gazeprep.store.strip_format import open_hdf5

from ..data.pairs import Density, Pairs
from ..locations import SOURCE, TARGET
from .measures import all_requests
from .protocols import GAZE, Outside, checked_strips

_SAME_ANGLE = 1e-5


def write_requests(
    output: AnyPath,
    source: AnyPath = SOURCE,
    target: AnyPath = TARGET,
    *,
    seed: int = 0,
    overwrite: bool = False,
) -> int:
    """Write the strips and the angles that `evaluate` would ask for, and return how many strips.

    Each subject gets `pixels` and `requests`, which is (N, 5, 4): five sets of labels for each
    strip, in which NaN keeps its own angle. Add the pictures as `drawn`, uint8 (N, 5, H, W, 3),
    and give the file to `evaluate` in place of a model, with the same source, target and seed.
    """
    output, file, density = Path(output), open_checked(target), Density.of(open_checked(source))
    refuse_input(output, source, target)
    with (
        creating({output: ("--write-requests", ".h5")}, overwrite),
        atomic(output) as temporary,
        h5py.File(temporary, "w", locking=False) as written,
    ):
        require_space(output, len(file) * math.prod(file.shape))
        for subject in file.subjects:
            pairs = Pairs.draw(file, subject, density, seed)
            requests = all_requests(pairs.wanted, pairs.labels, pairs.partner_rows(seed))
            written.create_group(subject).update(pixels=file.pixels(subject), requests=requests)
    return len(file)


class DrawnFile(Outside):
    """A file of requests to which somebody has added the pictures.

    Its root attributes `name`, `equalized`, `turns_head` and `seen` are as for a `Redirector`.
    A file with four pictures a strip, as the first release asked for, lacks the same-head scores.
    """

    def __init__(self, path: Path, crop: VirtualCamera) -> None:
        from scipy.spatial import KDTree

        self._file = open_hdf5(path)
        for subject, group in self._file.items():
            if not {"pixels", "requests", "drawn"} <= set(group):
                raise GazeError(
                    f"{path} needs `drawn` beside the `requests` and `pixels` of {subject}."
                )
        stated = {name: np.asarray(value).tolist() for name, value in self._file.attrs.items()}
        super().__init__(SimpleNamespace(**{"name": path, "redirect": None} | stated), crop)
        self._rows = [
            (group, row) for group in self._file.values() for row in range(len(group["pixels"]))
        ]
        groups = self._file.values()
        has_five = all(g[name].shape[1:2] == (5,) for g in groups for name in ("requests", "drawn"))
        self._held = 5 if has_five else 4
        # The gaze that is asked of a strip is a random draw, so it tells which strip that is.
        self._gazes = KDTree(np.vstack([g["requests"][:, 1, GAZE] for g in self._file.values()]))

    def variants(
        self, pixels: np.ndarray, wanted: np.ndarray, equalized: bool, own: np.ndarray | None
    ) -> np.ndarray:
        generated, count = [], min(self._held, wanted.shape[1])
        nearby = self._gazes.query_ball_point(wanted[:, 1, GAZE], _SAME_ANGLE)
        for strip, gazes, near in zip(pixels, wanted[:, :count, GAZE], nearby, strict=True):
            same = [
                group["drawn"][row]
                for group, row in (self._rows[at] for at in near)
                if np.array_equal(group["pixels"][row], strip)
                and np.allclose(group["requests"][row, :count, GAZE], gazes, 0, _SAME_ANGLE, True)
            ]
            if not same:
                raise GazeError(f"{self} was not written for this --source, --target and --seed.")
            generated.append(checked_strips(same[0], (self._held, *strip.shape), self)[:count])
        return np.array(generated)
