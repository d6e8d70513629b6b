"""The whole of `gaze few-shot`: error against the number of calibration strips."""

import shutil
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
from ...models.methods.faze_maml import STARTS_FILE, BatchedMlp, MamlInit, starts_file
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
    settings = from_preset(PRESETS, preset, config)
    options = options or Options()
    folder = Path(output)
    if (model is None and starts) or (model and faze_config):
        raise GazeError("--starts goes with a model, and --faze-config with --leave-one-out.")
    study, file, stored = (
        _Study(settings, options, folder),
        open_checked(target),
        folder / STARTS_FILE,
    )
    saves_starts = model and not (
        starts and starts_file(Path(starts)).resolve() == stored.resolve()
    )
    outputs = [folder / "errors.json", folder / "errors.png", *[stored] * bool(saves_starts)]
    needed = max(settings.shots) + settings.test_strips
    with creating(dict.fromkeys(outputs, ("-o", ())), options.overwrite):
        if model is None:
            candidates = file.subjects
            people = study.having(file, candidates, max(needed, study.task_size), fewest_people=2)
            folds = [study.fold(file, people, name, preset, faze_config) for name in people]
            errors = np.concatenate(folds, 2)
        else:
            bundle = read_faze(model)
            bundle.card.require_camera_of(file)
            seen = bundle.card.has_seen(file)
            candidates = [name for name in file.subjects if name not in seen]
            people = study.having(file, candidates, needed)
            if starts:
                learned = MamlInit.read(
                    Path(starts), digest(bundle.redirector), bundle.card.imported
                )
            else:
                labelled = open_checked(source)
                bundle.card.require_camera_of(labelled)
                train = source_split(labelled).train
                if labelled.fingerprint(False) == file.fingerprint(False):
                    train = [name for name in train if name not in people]
                learned = study.learned(bundle, labelled, train)
            errors = study.tested(bundle, learned, file, people)
            if saves_starts:
                learned.save(stored)
        means = dict(zip(WAYS, errors.mean(2).mean(2).tolist(), strict=True))
        deviations = dict(zip(WAYS, errors.mean(2).std(2).tolist(), strict=True))
        left_out = [name for name in candidates if name not in people]
        curves = Curves(list(settings.shots), means, deviations, people, left_out, folder)
        _plot(curves, folder / "errors.png")
        facts = {"folder": str(folder), "settings": settings.model_dump()}
        write_json(folder / "errors.json", asdict(curves) | facts)
        shutil.rmtree(folder / _CHECKPOINTS, ignore_errors=True)
    return curves


class _Study:
    def __init__(self, settings: FewShotConfig, options: Options, folder: Path) -> None:
        self._settings, self._options, self._folder = settings, options, folder
        self.task_size = max(settings.shots) + settings.query

    def having(
        self, file: StripFile, names: list[str], needed: int, fewest_people: int = 1
    ) -> list[str]:
        needed = max(needed, self._settings.fewest_strips)
        people = [name for name in names if is_trusted(file, [name]).sum() >= needed]
        if len(people) < fewest_people:
            raise GazeError(
                f"The protocol needs {fewest_people} person(s) of {file.path} with {needed} "
                f"labelled strips, and {len(people)} of the {len(names)} that it may use have "
                "them. Lower fewest_strips, shots, query or test_strips with --config."
            )
        return people

    def _encoded(self, bundle: Bundle, file: StripFile, names: list[str]) -> People:
        encoder = Model.of(bundle, self._options.precision, self._options.device)
        return People.encode(encoder, file, names, self._options.pace.progress)

    def learned(self, bundle: Bundle, file: StripFile, names: list[str]) -> MamlInit:
        people, weights = self.having(file, names, self.task_size), digest(bundle.redirector)
        job = short_hash([weights, file.fingerprint(), people, self._settings.model_dump()])
        checkpoint = self._folder / _CHECKPOINTS / f"{job}.safetensors"
        codes = self._encoded(bundle, file, people)
        heads = meta_train(codes, self._settings, self._options.pace, checkpoint)
        return MamlInit(heads, self._settings.shots, weights)

    def tested(
        self, bundle: Bundle, starts: MamlInit, file: StripFile, names: list[str]
    ) -> np.ndarray:
        plain = BatchedMlp.of(bundle.redirector.gaze_head)
        return calibrated_errors(plain, starts, self._encoded(bundle, file, names), self._settings)

    def fold(
        self, file: StripFile, people: list[str], person: str, preset: str, changes: Changes
    ) -> np.ndarray:
        rest, config = [p for p in people if p != person], config_for(preset, changes, "faze")
        domains = Domains.open(file.path, None, config.fewest_strips, config.equalized, rest)
        folder = self._folder / f"without-{person}"
        method_run("faze", config, domains, folder, has_task_net=False).train(self._options)
        bundle = Bundle.read(folder)
        return self.tested(bundle, self.learned(bundle, file, rest), file, [person])


def read_faze(model: ModelLike) -> Bundle:
    bundle = Bundle.read(model)
    if "calibrate" not in bundle.card.abilities:
        raise GazeError(
            f"{model} is a {bundle.card.method} model, and few-shot estimation needs FAZE's gaze "
            "code. `gaze train --method faze` makes one."
        )
    return bundle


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
