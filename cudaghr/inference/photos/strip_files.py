"""`gaze redirect` on a strip file: another one, row for row, with labels to match."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from gazeprep.faces.eye_state import locate_eyes
from gazeprep.faces.quality import eye_flags
from gazeprep.files import atomic, require_space
from gazeprep.geometry.camera import VirtualCamera
from gazeprep.progress import progress_bar
from gazeprep.runtime.workers import core_count, thread_workers
from gazeprep.store.strip_file import StripFile
from gazeprep.store.strip_format import Flag

from ...data.images import equalize_all
from ...runtime.hardware import single_threaded
from ..generated import generated_attributes, subject_group
from ..model import Model
from ..rendered import require_known_file
from .editing import RedirectStats
from .reading import MOST_THREADS
from .target import RedirectTarget
from .warp_field import changes

_BATCH = 32


def edited_strips(
    model: Model,
    strips: np.ndarray,
    labels: np.ndarray,
    flags: np.ndarray,
    equalized: bool,
    target: RedirectTarget,
    stats: RedirectStats,
    knows_blinks: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """New strips and their labels. One that is left alone keeps its own.

    Other programs' files have no flags, and those of 0.1 missed real blinks. So the eyes are looked
    at again, unless `knows_blinks` says that the flags come from the eye-state network.
    """
    own = np.hstack(model.estimate(strips, equalized))
    blinks = [Flag(bits) & Flag.BLINK for bits in flags.tolist()]
    for row in range(0 if knows_blinks else len(strips)):
        blinks[row] |= _blink(strips[row], labels[row, 2:], model.card.virtual_camera)
    if target.turns_head:
        chosen = np.array([stats.admits(blink.words) for blink in blinks])
        wanted = target.wanted(labels)
        asked = np.where(np.isnan(wanted), target.wanted(own), wanted)
        edited = model.variants(strips, asked[:, None], equalized, own)[:, 0]
        if not chosen.all():  # Equalized and plain strips must not share a file.
            edited[~chosen] = equalize_all(strips[~chosen], model.card.equalized and not equalized)
        return edited, np.where(chosen[:, None], wanted, labels)
    chosen = np.array([stats.admits(o) for o in map(target.obstacle, own, blinks, strict=True)])
    edited, own, asked = strips.copy(), own[chosen], target.wanted(own[chosen])
    if "flow" in model.card.abilities and (equalized or not model.card.equalized):
        # Its strips are made of the input's own pixels already.
        asked[:, 2:] = np.nan
        edited[chosen] = model.variants(strips[chosen], asked[:, None], equalized, own)[:, 0]
    else:
        found = changes(model, strips[chosen], own, asked[:, :2], labels[chosen, 2:], equalized)
        for row, change in zip(np.flatnonzero(chosen).tolist(), found, strict=True):
            change.paste(edited[row])
    return edited, np.where(chosen[:, None], target.wanted(labels), labels)


def _blink(strip: np.ndarray, head: np.ndarray, crop: VirtualCamera) -> Flag:
    return eye_flags(locate_eyes(strip, head, crop)[1].states) & Flag.BLINK


def redirect_strip_file(
    model: Model,
    file: StripFile,
    output: Path,
    subjects: Sequence[str] | None,
    target: RedirectTarget,
    progress: bool,
) -> RedirectStats:
    model.card.require_camera_of(file)
    if target.trusts_reading and not target.turns_head:
        require_known_file(model, file, file.select(subjects))
    counts, stats = {name: file.counts[name] for name in file.select(subjects)}, RedirectStats()
    # A large network on a CPU has a use for every core by itself.
    is_shared = not model.is_large or model.hardware.is_gpu
    require_space(output, sum(counts.values()) * int(np.prod(file.shape)))

    def work(subject: str, labels: np.ndarray, flags: np.ndarray, start: int) -> tuple:
        rows, found = range(start, min(start + _BATCH, len(labels))), RedirectStats()
        inputs = file.rows(subject, rows), labels[rows], flags[rows], file.equalized
        edited = edited_strips(model, *inputs, target, found, file.has_column("eye_state", subject))
        return slice(start, rows.stop), *edited, found

    with (
        atomic(output) as temporary,
        h5py.File(temporary, "w", locking=False) as written,
        progress_bar(output.name, sum(counts.values()), "strip", progress) as bar,
        single_threaded(is_shared),
        thread_workers(min(core_count(), MOST_THREADS) * is_shared) as threads,
    ):
        written.attrs.update(generated_attributes(model, file, target.turns_head))
        for subject, count in counts.items():
            group = subject_group(written, file, subject, count)
            labels, flags = file.labels(subject), file.flags(subject)
            group.update(labels=labels, flags=flags, source_row=np.arange(count))
            batches = threads.map(partial(work, subject, labels, flags), range(0, count, _BATCH))
            for rows, pixels, new_labels, found in batches:
                group["pixels"][rows], group["labels"][rows] = pixels, new_labels
                stats.add(found)
                bar.update(len(pixels))
        stats.require_some()
    return stats
