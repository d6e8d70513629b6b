"""The whole of `gaze downstream` (Table 3): do generated strips help an estimator?"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gazeprep import weights
from gazeprep.angles import label_errors
from gazeprep.errors import GazeError
from gazeprep.files import AnyPath
from gazeprep.inspection.checks import open_checked
from gazeprep.pipeline.partial import is_built
from gazeprep.store.splits import SourceSplit, make_folds
from gazeprep.store.strip_file import StripFile

from ..config import Changes, changed
from ..data.datasets import LabelledStrips, is_trusted
from ..evaluation.reports.text import aligned
from ..inference.model import Model, load
from ..locations import RUNS, SOURCE, TARGET
from ..models.bundle import ModelLike, digest, short_hash
from ..runtime.processes import Processes
from ..training.config import DownstreamConfig, Stage
from ..training.methods.registry import config_for
from ..training.run import Options
from ..training.train import estimator_run
from .generation import generate


@dataclass(frozen=True)
class Fold:
    test: list[str]
    gaze_error: float
    head_error: float
    generator_saw: list[str] | None
    """The test subjects that the generator trained on. None if it does not record them."""


@dataclass(frozen=True)
class Start:
    """One row of the table. Errors are degrees, and deviations are over folds."""

    start: str
    gaze_error: float
    gaze_deviation: float
    head_error: float
    head_deviation: float
    pretrained_on_test_subjects: bool
    folds: list[Fold]

    @classmethod
    def of(cls, name: str, folds: list[Fold], on_everyone: bool) -> Start:
        gaze, head = np.array([(fold.gaze_error, fold.head_error) for fold in folds]).T
        return cls(name, gaze.mean(), gaze.std(), head.mean(), head.std(), on_everyone, folds)


def as_text(rows: Sequence[Start]) -> list[str]:
    remarks = ["Pretrained on test subjects", "Test subjects that the generator saw"]
    table = [["Start", "Gaze", "Head", *remarks]]
    for row in rows:
        saw = [person for fold in row.folds for person in fold.generator_saw or ()]
        table.append([
            row.start,
            f"{row.gaze_error:.2f} ± {row.gaze_deviation:.2f}",
            f"{row.head_error:.2f} ± {row.head_deviation:.2f}",
            "yes" if row.pretrained_on_test_subjects else "no",
            "unknown" if row.folds[0].generator_saw is None else str(len(saw)),
        ])  # fmt: skip
    return [f"Degrees: mean and deviation over {len(rows[0].folds)} folds.", *aligned(table)]


def downstream(
    models: Sequence[ModelLike],
    source: AnyPath = SOURCE,
    target: AnyPath = TARGET,
    output: AnyPath = RUNS / "downstream",
    *,
    preset: str = "paper",
    config: Changes = None,
    folds: int | None = None,
    pretrain_on_everyone: bool = False,
    mixed_poses: bool = False,
    options: Options | None = None,
) -> list[Start]:
    """Measure whether strips that the `models` generate help to train a gaze estimator.

    An estimator is cross-validated on the target from each start. The same call carries on.
    Without `folds`, each subject is a fold. `pretrain_on_everyone` is the paper's protocol, in
    which pretraining sees strips generated from the test subjects.
    """
    study, options = config_for(preset, config).downstream, options or Options()
    file, source_file = open_checked(target), open_checked(source)
    people = [name for name in file.subjects if is_trusted(file, [name]).any()]
    if not people:
        raise GazeError(f"{target} has no gaze labels, and fine-tuning needs them.")
    tests = make_folds(people, len(people) if folds is None else folds)
    generators = [load(model, options.precision, options.device) for model in models]
    for model in generators:
        model.card.require("gaze", name=model)
        for each in (source_file, file):
            model.card.require_fit(each, mixed_poses)
    if study.estimator.imagenet:
        weights.find("resnet50")

    def row(name: str, imagenet: bool, generator: Model | None = None) -> Start:
        generated = generator and trainer.generated(generator, source_file, file)
        results = []
        for test in tests:
            rest, start = [person for person in people if person not in test], None
            if generated:
                shown = people if pretrain_on_everyone else rest
                start = trainer.trained("pretrain", study.pretrain, generated, shown, imagenet)
            tuned = trainer.trained("fine-tune", study.fine_tune, file, rest, imagenet, start)
            gaze, head = _errors(load(tuned, options.precision, options.device), file, test)
            saw = [p for p in generator.card.has_seen(file) if p in test] if generator else []
            results.append(
                Fold(test, gaze, head, None if generator and generator.card.imported else saw)
            )
        return Start.of(name, results, bool(generated) and pretrain_on_everyone)

    imagenet = study.estimator.imagenet
    processes = options.processes()
    trainer = _Trainer(study, Path(output), options, processes)
    rows = [row("random", False), *([row("ImageNet", True)] if imagenet else [])]
    return rows + [row(model.name, imagenet, model) for model in generators]


@dataclass(frozen=True)
class _Trainer:
    """Everything is named by a hash of what decides it, so nothing stale is ever reused."""

    study: DownstreamConfig
    folder: Path
    options: Options
    processes: Processes

    def generated(self, model: Model, source: StripFile, target: StripFile) -> StripFile:
        count, seed = self.study.per_subject, self.study.estimator.seed
        inputs = [digest(model.bundle), source.fingerprint(), target.fingerprint(False)]
        path = self.folder / f"generated-{short_hash([*inputs, count, seed])}.h5"
        if self.processes.writes and not is_built(path):
            generate(
                model, path, source.path, target.path, per_subject=count, seed=seed,
                mixed_poses=True, overwrite=True, progress=self.options.pace.progress,
            )  # fmt: skip
        self.processes.wait()
        return StripFile(path)

    def trained(
        self,
        name: str,
        stage: Stage,
        file: StripFile,
        people: list[str],
        imagenet: bool,
        start: Path | None = None,
    ) -> Path:
        steps = math.ceil(stage.epochs * len(LabelledStrips(file, people)) / stage.batch_size)
        changes = {"imagenet": imagenet and not start, "batch_size": stage.batch_size}
        settings = changed(self.study.estimator, changes | {"schedule": {"steps": steps}})
        # Nobody validates, so the last weights count and no test subject chooses them.
        run = estimator_run(
            settings, {file: SourceSplit(people, [], [])}, self.folder / name, start=start
        )
        model = run.finished(self.options)
        run.folder.checkpoint.unlink(missing_ok=True)  # Four times the model, for every fold.
        return model


def _errors(model: Model, file: StripFile, people: list[str]) -> list[float]:
    strips = LabelledStrips(file, people, equalized=False)
    return label_errors(model.estimate_all(strips), strips.labels).mean(0).tolist()
