"""The whole of `gaze evaluate`."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gazeprep.errors import GazeError
from gazeprep.files import AnyPath, atomic, creating
from gazeprep.inspection.checks import open_checked
from gazeprep.strip_file import StripFile

from ..hardware import Hardware
from ..locations import SOURCE, TARGET
from ..model import Model, load
from ..training.strips import is_trusted
from .judges import disagreement, incompetence, judge_beside, require_independent
from .measures import measure
from .pairs import Density, Pairs
from .results import INDEPENDENT, TASK, Evaluation, Verdict
from .similarity import Lpips
from .tables import as_latex

SUBSETS = ("unseen", "seen", "all")


@dataclass(frozen=True)
class Protocol:
    """How to score, and where the reports go."""

    judge: AnyPath | None = None
    """By default, the one that `gaze train-estimator --judge` left beside the first model."""
    lpips: str = "alex"
    """`alex`, `vgg` or `none`."""
    subsets: Sequence[str] | None = None
    """By default, all three that have subjects."""
    seed: int = 0
    true_labels: bool = False
    """Tell models each input's angles. By default they get the task network's reading."""
    mixed_poses: bool = False
    batch_size: int = 64
    readers: int = 1
    device: str | None = None
    precision: str | None = None
    html: AnyPath | None = None
    latex: AnyPath | None = None
    overwrite: bool = False
    progress: bool = True

    def __post_init__(self) -> None:
        if unknown := [name for name in self.subsets or () if name not in SUBSETS]:
            raise GazeError(f"--subset {unknown[0]} is not one of {', '.join(SUBSETS)}.")
        if self.seed < 0 or self.batch_size < 1:
            raise GazeError("--seed must be at least 0, and --batch-size at least 1.")

    def reports(self) -> AbstractContextManager[None]:
        """Holds the reports' paths for this run, and refuses any that is taken."""
        asked = [(self.latex, ("--latex", ".tex")), (self.html, ("--html", ".html"))]
        if self.html and self.latex and Path(self.html) == Path(self.latex):
            raise GazeError("--html and --latex need a file each.")
        return creating({Path(path): kind for path, kind in asked if path}, self.overwrite)

    def prepared(self, target: StripFile) -> Lpips | None:
        """The LPIPS network, which can be refused before any work is done."""
        if self.lpips == "none":
            return None
        if not is_trusted(target, target.subjects).any():
            raise GazeError(f"{target.path} has no gaze labels for LPIPS. Pass --lpips none.")
        return Lpips(self.lpips, Hardware.choose(self.device, self.precision, False, large=True))


def evaluate(
    models: AnyPath | Sequence[AnyPath],
    source: AnyPath = SOURCE,
    target: AnyPath = TARGET,
    protocol: Protocol | None = None,
) -> Evaluation:
    """Score models on the same pairs and targets. The paper's judge is the first's task network."""
    protocol = protocol or Protocol()
    paths = [str(path) for path in (models if isinstance(models, list | tuple) else [models])]
    with protocol.reports():
        return _evaluate(paths, source, target, protocol)


def _evaluate(paths: list[str], source: AnyPath, target: AnyPath, protocol: Protocol) -> Evaluation:
    source_file, target_file = open_checked(source), open_checked(target)
    loaded = [load(path, protocol.precision, protocol.device) for path in paths]
    for path, model in zip(paths, loaded, strict=True):
        model.card.require_redirector(path)
        for file in (source_file, target_file):
            model.card.require_fit(file, protocol.mixed_poses)
    subsets = _subsets(loaded, target_file, protocol.subsets)
    subjects = [
        name for name in target_file.subjects if any(name in some for some in subsets.values())
    ]
    density, similarity = Density.of(source_file), protocol.prepared(target_file)
    able = [
        at for at, model in enumerate(loaded) if model.card.estimator and not model.card.personal
    ]
    if not able:
        raise GazeError(f"{paths[0]} has no task network to judge with. Import it with --task-net.")
    judges, judge_path = (
        {TASK: loaded[able[0]]},
        protocol.judge or judge_beside(paths[able[0]], source_file),
    )
    if judge_path:
        judges[INDEPENDENT] = judge = load(judge_path, protocol.precision, protocol.device)
        require_independent(judge, judge_path, [model.card for model in loaded], source_file)
        judge.card.require_fit(source_file, protocol.mixed_poses)

    pairs = [Pairs.draw(target_file, name, density, protocol.seed) for name in subjects]
    if protocol.true_labels and not is_trusted(target_file, subjects).all():
        raise GazeError(f"--true-labels needs a label for every strip of {target}.")
    measures = measure(
        target_file, pairs, loaded, judges, similarity, true_labels=protocol.true_labels,
        batch_size=protocol.batch_size, readers=protocol.readers, progress=protocol.progress,
    )  # fmt: skip
    verdicts = {}
    for subset, people in subsets.items():
        places = [
            at for at, model in enumerate(loaded) if subset == "all" or not model.card.imported
        ]
        verdicts[subset] = {
            name: Verdict.of(measures, name, people, places, protocol.seed) for name in judges
        }
    setting: dict[str, str | int | None] = {
        "source": str(source),
        "target": str(target),
        "seed": protocol.seed,
        "task_network": paths[able[0]],
        "input_angles": "true labels" if protocol.true_labels else "task network",
        "independent_judge": str(judge_path) if judge_path else None,
        "lpips_backbone": protocol.lpips,
        "precision": loaded[0].hardware.precision,
    }
    methods, cautions = [model.card.method for model in loaded], _cautions(judges, source_file)
    labels = np.vstack([own.labels for own in pairs])
    cautions += [
        f"The judge ({name}) is far from the labels of {target}: {problem}. Either those labels or "
        f"its figures are wrong. Check them with `gaze inspect {target}`."
        for name in judges
        if (problem := disagreement(measures, name, labels))
    ]
    evaluation = Evaluation(paths, methods, subsets, verdicts, setting, cautions, measures)
    if protocol.latex:
        with atomic(Path(protocol.latex)) as temporary:
            temporary.write_text(as_latex(evaluation), "utf-8")
    if protocol.html:
        from .page import write_page

        write_page(Path(protocol.html), evaluation, loaded, judges[TASK], source_file, target_file)
    return evaluation


def _subsets(
    models: list[Model], target: StripFile, asked: Sequence[str] | None
) -> dict[str, list[str]]:
    """Seen means seen by any of the models, so that all are compared on the same people."""
    seen = {subject for model in models for subject in model.card.has_seen(target)}
    subsets = {"all": target.subjects}
    if not all(model.card.imported for model in models):
        subsets["seen"] = [name for name in target.subjects if name in seen]
        subsets["unseen"] = [name for name in target.subjects if name not in seen]
    for name in asked or ():
        if name not in subsets:
            raise GazeError("An imported model does not record whom it saw. Use --subset all.")
        if not subsets[name]:
            raise GazeError(f"No subject of {target.path} is {name}. Use another --subset.")
    return {name: subsets[name] for name in asked or SUBSETS if subsets.get(name)}


def _cautions(judges: dict[str, Model], source: StripFile) -> list[str]:
    cautions = []
    if problem := incompetence(judges[TASK], source):
        cautions.append(f"The task network's figures mean nothing: {problem}.")
    if INDEPENDENT not in judges:
        cautions.append(
            "A generator can please its task network without moving the eyes. "
            "Run `gaze train-estimator --judge` for an independent score."
        )
    return cautions
