"""The whole of `gaze calibrate`: a model whose `estimate` is for one person."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike

from gazeprep.errors import GazeError
from gazeprep.files import AnyPath, creating, refuse_input
from gazeprep.inspection.checks import open_checked

from ...data.datasets import LabelledStrips
from ...inference.model import Model, checked_angles
from ...locations import RUNS, refuse_models
from ...models.bundle import Bundle, ModelLike, digest
from ...models.card import Seen
from ...models.methods.faze_maml import MamlInit, starts_file
from ...nn.geometry import unit_vectors
from .settings import FewShotConfig
from .study import read_faze

STARTS = RUNS / "few-shot"


def calibrate(
    model: ModelLike,
    pixels: ArrayLike,
    gaze: ArrayLike,
    starts: AnyPath = STARTS,
    equalized: bool = False,
) -> Model:
    """Return a FAZE model whose gaze estimate is fitted to one person.

    `pixels` are a few of their strips and `gaze` the (N, 2) true angles. `starts` is the folder
    that `few_shot` wrote for this model.
    """
    return Model.of(_calibrated(read_faze(model), pixels, gaze, Path(starts), equalized))


def calibrate_file(
    model: ModelLike,
    file: AnyPath,
    output: AnyPath,
    *,
    subject: str | None = None,
    shots: int | None = None,
    starts: AnyPath = STARTS,
    overwrite: bool = False,
) -> int:
    """Write such a model from a subject's first `shots` labelled strips. Returns how many."""
    output = Path(output)
    refuse_models(output, model)
    refuse_input(output, file, starts_file(Path(starts)))
    bundle, strips = read_faze(model), open_checked(file)
    bundle.card.require_camera_of(strips)
    if len(chosen := strips.select(subject)) > 1:
        raise GazeError(f"{file} has {len(chosen)} subjects. Name one with --subject.")
    labelled = LabelledStrips(strips, chosen, equalized=False)
    shots = len(labelled) if shots is None else shots
    if not 1 <= shots <= len(labelled):
        raise GazeError(f"--shots {shots} is not from 1 to {len(labelled)}, the labelled strips.")
    bundle.card = bundle.card.model_copy(
        update={"seen": (*bundle.card.seen, Seen.of(strips, chosen))}
    )
    pixels, gaze = labelled.pixels(range(shots)), labelled.labels[:shots, :2]
    with creating({output: ("-o", ".safetensors")}, overwrite):
        _calibrated(bundle, pixels, gaze, Path(starts), strips.equalized).save(
            output, bundle.card.steps
        )
    return shots


def _calibrated(
    bundle: Bundle, pixels: ArrayLike, gaze: ArrayLike, starts: Path, equalized: bool
) -> Bundle:
    learned = MamlInit.read(starts, digest(bundle.redirector), bundle.card.imported)
    settings = FewShotConfig()
    codes = torch.from_numpy(Model.of(bundle).gaze_codes(pixels, equalized))
    if not len(codes):
        raise GazeError("Calibration needs at least one labelled strip.")
    directions = unit_vectors(torch.from_numpy(np.array(checked_angles(gaze, "gaze", len(codes)))))
    head = learned.nearest(len(codes), 1).adapted(
        codes[None], directions[None], settings.adapt_steps, settings.inner_rate
    )
    personal = Bundle(bundle.card.model_copy(update={"personal": True}))
    own = {
        f"personal.{name}": part[0]
        for name, part in zip(personal.personal.state_dict(), head, strict=True)
    }
    return personal.fill(bundle.state_dict() | own, starts)
