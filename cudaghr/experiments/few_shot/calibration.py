"""The whole of `gaze calibrate`: a model whose `estimate` is for one person."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from gazeprep.angles import error_degrees
from gazeprep.errors import GazeError
from gazeprep.files import AnyPath, creating, refuse_input
from gazeprep.inspection.checks import open_checked
from gazeprep.inspection.mirroring import ADVICE, looks_mirrored
from gazeprep.sampling import spread

from ...data.datasets import LabelledStrips
from ...inference.model import Model, checked_angles
from ...inference.rendered import are_rendered
from ...locations import RUNS, refuse_models
from ...models.bundle import Bundle, ModelLike, digest
from ...models.card import Calibrated, CalibrationWay, Seen
from ...models.correction import GazeCorrection
from ...models.methods.faze_maml import MamlInit, starts_file
from ...nn.geometry import angles_of, unit_vectors
from .samples import count_dots, folds, spread_out
from .settings import FewShotConfig
from .study import read_faze

STARTS = RUNS / "few-shot"
MOST_STRIPS, MOST_SHOTS = 2048, 128
"""The strips that samples are chosen from, and the samples unless a number is asked for."""


@dataclass(frozen=True)
class _Way:
    name: CalibrationWay
    inputs: Tensor
    """What its network takes, for every strip."""
    fit: Callable[[Tensor, Tensor], nn.Module]
    as_gaze: Callable[[Tensor], Tensor] = torch.clone

    @torch.no_grad()
    def tested(self, gaze: np.ndarray, samples: np.ndarray, before: np.ndarray) -> Calibrated:
        """Each strip is read by a fit that never saw its dot, if there is such a fit."""
        after = np.full(len(gaze), np.nan)
        for fitted, held_out in folds(gaze, samples):
            if len(fitted):
                network = self.fit(self.inputs[fitted], torch.from_numpy(gaze[fitted]))
                found = self.as_gaze(network(self.inputs[held_out]))
                after[held_out] = error_degrees(found, gaze[held_out])
        errors = np.array([before, after])[:, np.isfinite(after)]
        old, new = (float(e.mean()) if np.isfinite(e).any() else None for e in errors)
        dots = count_dots(gaze[samples])
        return Calibrated(way=self.name, samples=len(samples), dots=dots, before=old, after=new)


def calibrate(
    model: ModelLike,
    pixels: ArrayLike,
    gaze: ArrayLike,
    starts: AnyPath | None = None,
    equalized: bool = False,
    *,
    shots: int | None = None,
) -> Model:
    """Return a model whose gaze estimate is fitted to one person's labelled strips.

    `gaze` is their (N, 2) true angles. The result's `card.calibration` has the held-out error
    before and after. If that does not fall, this warns and returns the model as it was. Strips of a
    single dot allow no such test. `shots` and `starts` are as for `gaze calibrate`.
    """
    strips = np.asarray(pixels)
    if not len(strips):
        raise GazeError("Calibration needs at least one labelled strip.")
    labels = np.pad(checked_angles(gaze, "gaze", len(strips)), [(0, 0), (0, 2)])
    bundle, fit = _calibrated(model, strips, labels, equalized, shots, starts, False)
    if fit.is_no_better:
        warnings.warn(f"The model is unchanged. {fit.in_words}", stacklevel=2)
    return Model.of(bundle)


def calibrate_file(
    model: ModelLike,
    file: AnyPath,
    output: AnyPath,
    *,
    subject: str | None = None,
    shots: int | None = None,
    starts: AnyPath | None = None,
    overwrite: bool = False,
) -> Calibrated:
    """Write such a model, from a subject's labelled strips in which the eyes are open.

    It returns the best fit. If that is no better, the model that it writes is the one given.
    """
    output = Path(output)
    refuse_models(output, model)
    refuse_input(output, file, starts_file(Path(starts or STARTS)))
    with creating({output: ("-o", ".safetensors")}, overwrite):
        strips, loaded = open_checked(file), Model.of(Bundle.read(model), name=str(model))
        loaded.card.require_camera_of(strips)
        if len(chosen := strips.select(subject)) > 1:
            raise GazeError(f"{file} has {len(chosen)} subjects. Name one with --subject.")
        labelled = LabelledStrips(strips, chosen, equalized=False)
        usable = np.flatnonzero(~labelled.shut)
        usable = usable[spread(len(usable), MOST_STRIPS)]
        if not len(usable):
            raise GazeError(f"{file} has no labelled strip of {chosen[0]} with open eyes.")
        pixels, labels = labelled.pixels(usable), labelled.labels[usable]
        bundle, fit = _calibrated(loaded, pixels, labels, strips.equalized, shots, starts, True)
        if fit.after is None:
            raise GazeError(
                f"The dots of {chosen[0]} in {file} are too close together to test a calibration. "
                "Record about nine, all over the screen."
            )
        if not fit.is_no_better:
            seen = (*bundle.card.seen, Seen.of(strips, chosen))
            bundle.card = bundle.card.model_copy(update={"seen": tuple(dict.fromkeys(seen))})
        bundle.save(output, bundle.card.steps)
    return fit


def _calibrated(
    model: ModelLike,
    pixels: np.ndarray,
    labels: np.ndarray,
    equalized: bool,
    shots: int | None,
    starts: AnyPath | None,
    knows_head: bool,
) -> tuple[Bundle, Calibrated]:
    if shots is not None and not 1 <= shots <= len(labels):
        raise GazeError(f"--shots {shots} is not from 1 to {len(labels)}, the usable strips.")
    given = read_faze(model) if starts else Bundle.read(model)
    plain, gaze = Model.of(given.with_calibration(None)), labels[:, :2].astype(np.float32)
    ways, before = [], np.full(len(gaze), np.nan)
    if learned := _starts_for(given, starts):
        ways.append(_meta_learned(plain, learned, pixels, equalized))
    if given.card.estimator or not ways:
        readings = plain.readings(pixels, equalized)
        labels = labels if knows_head else np.c_[gaze, readings[:, 2:4]]
        if looks_mirrored(labels, readings[:, :2]):
            raise GazeError(f"The eyes turn against the labels, as in a mirror. {ADVICE}.")
        inputs, before = torch.from_numpy(readings), error_degrees(readings[:, :2], gaze)
        ways.append(_Way("correction", inputs, GazeCorrection.fitted))
        ways.append(_Way("offset", inputs, partial(GazeCorrection.fitted, only_offset=True)))
    if given.card.personal:
        before = error_degrees(Model.of(given).estimate(pixels, equalized)[0], gaze)
    pool = np.array(spread(len(labels), max(MOST_STRIPS, shots or 0)))
    samples = pool[spread_out(labels[pool], shots or MOST_SHOTS)]
    fits = [(way.tested(gaze, samples, before), way) for way in ways]
    # Holding out one of a few dots wrongs a flexible fit most, so the offset is the last resort.
    fit, way = min(fits, key=lambda f: (f[0].is_no_better, f[0].way == "offset", f[0].after or 0))
    if fit.is_no_better:
        return given, fit
    network = way.fit(way.inputs[samples], torch.from_numpy(gaze[samples]))
    fitted = given.with_calibration(fit, network)
    some, crop = samples[:16], given.card.virtual_camera
    if given.card.knows_only_renders and not are_rendered(pixels[some], labels[some, 2:], crop):
        fitted.card = fitted.card.model_copy(update={"rendered": False})  # It knows this one now.
    return fitted, fit


def _starts_for(bundle: Bundle, named: AnyPath | None) -> MamlInit | None:
    """Those in the usual place are used if they are this model's, and needed if it has no other."""
    if "calibrate" not in bundle.card.abilities:
        return None
    with suppress(*() if named or not bundle.card.estimator else [GazeError]):
        return MamlInit.read(Path(named or STARTS), digest(bundle.redirector), bundle.card.imported)
    return None


def _meta_learned(model: Model, starts: MamlInit, pixels: np.ndarray, equalized: bool) -> _Way:
    settings = FewShotConfig()

    def fit(codes: Tensor, gaze: Tensor) -> nn.Module:
        adapted = starts.nearest(len(codes), 1).adapted(
            codes[None], unit_vectors(gaze)[None], settings.adapt_steps, settings.inner_rate
        )
        head = model.bundle.redirector.personal_head()
        head.load_state_dict(
            {name: part[0] for name, part in zip(head.state_dict(), adapted, strict=True)}
        )
        return head

    codes = torch.from_numpy(model.gaze_codes(pixels, equalized))
    return _Way("meta-learned", codes, fit, angles_of)
