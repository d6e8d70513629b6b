"""The whole of `gaze few-shot`: error against the number of calibration strips."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch.nn.functional as F

from gazeprep.errors import GazeError
from gazeprep.files import AnyPath, atomic, creating, write_json
from gazeprep.inspection.checks import open_checked
from gazeprep.store.splits import source_split
from gazeprep.store.strip_file import StripFile

from ...config import Changes, from_preset
from ...data.datasets import is_trusted
from ...data.domains import Domains
from ...data.pairs import subject_rng
from ...inference.model import Model
from ...locations import RUNS, SOURCE, TARGET
from ...models.bundle import Bundle, ModelLike, digest, short_hash
from ...models.faze_maml import STARTS_FILE, BatchedMlp, MamlInit, starts_file
from ...training.methods.registry import config_for
from ...training.run import Options
from ...training.train import method_run
from .meta_training import meta_train
from .people import People
from .settings import PRESETS, FewShotConfig

WAYS = ("meta-learned", "fine-tuned", "no calibration")
_CHECKPOINTS = "meta-training.partial"


@dataclass(frozen=True)
class Curves:
    """Gaze error in degrees, for each way and each number of calibration strips."""

    shots: list[int]
    errors: dict[str, list[float]]
    deviations: dict[str, list[float]]
    """Of the mean over people, from one draw of calibration strips to another."""
    people: list[str]
    too_few_strips: list[str]
    folder: Path


def few_shot(
    model: ModelLike | None,
    source: AnyPath = SOURCE,
    target: AnyPath = TARGET,
    output: AnyPath = RUNS / "few-shot",
    *,
    preset: str = "paper",
    config: Changes = None,
    starts: AnyPath | None = None,
    faze_config: Changes = None,
    options: Options | None = None,
) -> Curves:
    """Measure a FAZE model's gaze error against the number of calibration strips of a person.

    It meta-trains on the source's gaze codes, and tests on target people that `model` never saw.
    With no `model`, this is leave-one-person-out: both stages train on the rest of the target.
    """
    settings, options, folder = (
        from_preset(PRESETS, preset, config),
        options or Options(),
        Path(output),
    )
    if (model is None and starts) or (model and faze_config):
        raise GazeError("--starts goes with a model, and --faze-config with --leave-one-out.")
    names, own = ["errors.json", "errors.png"], folder / STARTS_FILE
    saves_starts = model and not (starts and starts_file(Path(starts)).resolve() == own.resolve())
    outputs = [folder / name for name in names] + ([own] if saves_starts else [])
    with creating(dict.fromkeys(outputs, ("-o", ())), options.overwrite):
        curves, learned = _study(
            model, source, target, folder, preset, starts, faze_config, settings, options
        )
        if learned and saves_starts:
            learned.save(own)
        _plot(curves, folder / "errors.png")
        facts = {"folder": str(folder), "settings": settings.model_dump()}
        write_json(folder / "errors.json", asdict(curves) | facts)
        shutil.rmtree(folder / _CHECKPOINTS, ignore_errors=True)
    return curves


def _study(
    model: ModelLike | None,
    source: AnyPath,
    target: AnyPath,
    folder: Path,
    preset: str,
    starts: AnyPath | None,
    faze_config: Changes,
    settings: FewShotConfig,
    options: Options,
) -> tuple[Curves, MamlInit | None]:
    learned = None
    file, needed = open_checked(target), max(settings.shots) + settings.test_strips
    if model is None:
        candidates = file.subjects
        people = _having(
            file, candidates, max(needed, max(settings.shots) + settings.query), settings, 2
        )
        errors = np.concatenate(
            [
                _fold(file, people, person, folder, preset, faze_config, settings, options)
                for person in people
            ],
            2,
        )
    else:
        bundle = read_faze(model)
        bundle.card.require_camera_of(file)
        seen, encoder = (
            bundle.card.has_seen(file),
            Model.of(bundle, options.precision, options.device),
        )
        candidates = [name for name in file.subjects if name not in seen]
        people = _having(file, candidates, needed, settings)
        if starts:
            learned = MamlInit.read(Path(starts), digest(bundle.redirector), bundle.card.imported)
        else:
            labelled = open_checked(source)
            bundle.card.require_camera_of(labelled)
            train = source_split(labelled).train
            if labelled.fingerprint(False) == file.fingerprint(False):
                train = [name for name in train if name not in people]
            learned = _learned(bundle, encoder, labelled, train, folder, settings, options)
        errors = _tested(bundle, learned, People.encode(encoder, file, people), settings)
    repeats = errors.mean(2)
    means, deviations = (
        dict(zip(WAYS, values.tolist(), strict=True))
        for values in (repeats.mean(2), repeats.std(2))
    )
    curves = Curves(
        list(settings.shots),
        means,
        deviations,
        people,
        [p for p in candidates if p not in people],
        folder,
    )
    return curves, learned


def read_faze(model: ModelLike) -> Bundle:
    bundle = Bundle.read(model)
    if "calibrate" not in bundle.card.abilities:
        raise GazeError(
            f"{model} is a {bundle.card.method} model, and few-shot estimation needs FAZE's gaze "
            "code. `gaze train --method faze` makes one."
        )
    return bundle


def _having(
    file: StripFile,
    names: Sequence[str],
    needed: int,
    settings: FewShotConfig,
    fewest_people: int = 1,
) -> list[str]:
    needed = max(needed, settings.fewest_strips)
    people = [name for name in names if is_trusted(file, [name]).sum() >= needed]
    if len(people) < fewest_people:
        raise GazeError(
            f"The protocol needs {fewest_people} person(s) of {file.path} with {needed} labelled "
            f"strips, and {len(people)} of the {len(names)} that it may use have them. Lower "
            "fewest_strips, shots, query or test_strips with --config."
        )
    return people


def _learned(
    bundle: Bundle,
    encoder: Model,
    file: StripFile,
    names: list[str],
    folder: Path,
    settings: FewShotConfig,
    options: Options,
) -> MamlInit:
    people = _having(file, names, max(settings.shots) + settings.query, settings)
    weights, codes = (
        digest(bundle.redirector),
        People.encode(encoder, file, people, options.pace.progress),
    )
    job = short_hash([weights, file.fingerprint(), people, settings.model_dump()])
    heads = meta_train(codes, settings, options.pace, folder / _CHECKPOINTS / f"{job}.safetensors")
    return MamlInit(heads, settings.shots, weights)


def _fold(
    file: StripFile,
    people: list[str],
    person: str,
    folder: Path,
    preset: str,
    config: Changes,
    settings: FewShotConfig,
    options: Options,
) -> np.ndarray:
    rest, recipe = [name for name in people if name != person], config_for(preset, config, "faze")
    domains = Domains.open(file.path, None, recipe.fewest_strips, recipe.equalized, rest)
    run = method_run("faze", recipe, domains, folder / f"without-{person}", has_task_net=False)
    bundle = Bundle.read(run.train(options).folder)
    encoder = Model.of(bundle, options.precision, options.device)
    learned = _learned(bundle, encoder, file, rest, folder, settings, options)
    return _tested(bundle, learned, People.encode(encoder, file, [person]), settings)


def _tested(
    bundle: Bundle, starts: MamlInit, people: People, settings: FewShotConfig
) -> np.ndarray:
    return calibrated_errors(BatchedMlp.of(bundle.redirector.gaze_head), starts, people, settings)


def calibrated_errors(
    plain: BatchedMlp, starts: MamlInit, people: People, settings: FewShotConfig
) -> np.ndarray:
    """(ways, shots, people, repeats). `plain` is the head that DT-ED was trained with."""
    spare, repeats = people.counts - settings.test_strips, settings.repeats
    draws = np.array([
        start + rng.choice(count, max(settings.shots), replace=False)
        for name, start, count in zip(people.names, people.starts, spare, strict=True)
        for rng in [subject_rng(settings.seed, name)] * repeats
    ])  # fmt: skip
    test = people.at(
        (people.starts + spare).repeat(repeats)[:, None] + np.arange(settings.test_strips)
    )
    untouched = BatchedMlp(*(part.to(people.codes.device) for part in plain.copies(0, len(draws))))
    errors = np.empty((len(WAYS), len(settings.shots), len(draws)))
    errors[2] = untouched.errors(*test, F.relu).mean(1).cpu()
    for place, shots in enumerate(settings.shots):
        support = people.at(draws[:, :shots])
        for way, (heads, activation) in enumerate(
            [(starts.nearest(shots, len(draws)), F.selu), (untouched, F.relu)]
        ):
            adapted = heads.adapted(*support, settings.adapt_steps, settings.inner_rate, activation)
            errors[way, place] = adapted.errors(*test, activation).mean(1).cpu()
    return errors.reshape(*errors.shape[:2], -1, repeats)


def _plot(curves: Curves, path: Path) -> None:
    from matplotlib.figure import Figure

    axes = (figure := Figure((6, 4), layout="constrained")).subplots()
    for way in WAYS:
        axes.errorbar(
            curves.shots, curves.errors[way], curves.deviations[way], label=way, capsize=3
        )
    axes.margins(y=0.3)
    axes.set(
        xlabel="calibration strips, k", ylabel="gaze error (degrees)", xticks=curves.shots, ylim=0
    )
    axes.legend()
    with atomic(path) as temporary:
        figure.savefig(temporary)
