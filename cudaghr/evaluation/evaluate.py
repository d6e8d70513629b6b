"""The whole of `gaze evaluate`."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gazeprep.errors import GazeError
from gazeprep.files import AnyPath, atomic, creating
from gazeprep.geometry.camera import VirtualCamera
from gazeprep.inspection.checks import open_checked
from gazeprep.store.strip_file import StripFile

from ..data.datasets import is_trusted
from ..data.pairs import Density, Pairs
from ..inference.model import Model, load
from ..locations import SOURCE, TARGET
from ..runtime.hardware import Hardware
from .judges import disagreement, incompetence, judge_beside, require_independent
from .measures import Scored, measure
from .protocols import Judge, OnnxJudge, OnnxRedirector, Outside, Redirector
from .requests import DrawnFile
from .results import INDEPENDENT, TASK, Evaluation, JudgeScores
from .similarity import Lpips
from .tables import as_latex

SUBSETS = ("unseen", "seen", "all")
AnyRedirector = AnyPath | Model | Redirector
AnyJudge = AnyPath | Model | Judge


@dataclass(frozen=True)
class Protocol:
    """How `evaluate` scores, and where its `html` and `latex` reports go."""

    judge: AnyJudge | Sequence[AnyJudge] | None = None
    """One judge or several. By default, the one that `train_estimator` left beside the model."""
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
    models: AnyRedirector | Sequence[AnyRedirector],
    source: AnyPath = SOURCE,
    target: AnyPath = TARGET,
    protocol: Protocol | None = None,
) -> Evaluation:
    """Score redirectors on the same strips of `target`, at angles like those of `source`.

    A model or a judge is a path to one of ours, a loaded `Model`, an ONNX file, or any object that
    fits `Redirector` or `Judge`. A model can also be a file of requests with its pictures.
    The first of our models that has a task network lends it as a judge, as in the paper.
    """
    protocol = protocol or Protocol()
    with protocol.reports():
        return _evaluate(_listed(models), source, target, protocol)


def _listed(some: Any) -> list[Any]:
    return list(some) if isinstance(some, list | tuple) else [some]


def is_ours(model: object) -> bool:
    is_path = isinstance(model, str | os.PathLike)
    return isinstance(model, Model) or (
        is_path and not str(model).lower().endswith((".onnx", ".h5"))
    )


def _opened(model: Any, crop: VirtualCamera, protocol: Protocol) -> Scored:
    if is_ours(model):
        return (
            model if isinstance(model, Model) else load(model, protocol.precision, protocol.device)
        )
    if not isinstance(model, str | os.PathLike):
        return Outside(model, crop)
    if Path(model).suffix.lower() == ".h5":
        return DrawnFile(Path(model), crop)
    graph = OnnxRedirector(Path(model))
    return Outside(graph if "gaze" in graph.inputs else OnnxJudge(Path(model)), crop)


def _judges(models: list[Scored], source: StripFile, protocol: Protocol) -> dict[str, Scored]:
    """The task network comes first, then `independent`, then the rest under their own names."""
    able = [m for m in models if isinstance(m, Model) and m.card.estimator and not m.card.personal]
    judges: dict[str, Scored] = {TASK: able[0]} if able else {}
    named = protocol.judge or (able and judge_beside(able[0].name, source)) or []
    for at, each in enumerate(_listed(named)):
        judge = _opened(each, source.crop, protocol)
        require_independent(judge, [model.card for model in models], source)
        judge.card.require_fit(source, protocol.mixed_poses)
        judges[f"{at + 1}: {judge}" if at else INDEPENDENT] = judge
    if not judges:
        raise GazeError(
            f"{models[0]} has no task network to judge with. Name a judge with --judge."
        )
    return judges


def _evaluate(
    models: list[Any], source: AnyPath, target: AnyPath, protocol: Protocol
) -> Evaluation:
    source_file, target_file = open_checked(source), open_checked(target)
    loaded = [_opened(model, target_file.crop, protocol) for model in models]
    for model in loaded:
        model.card.require("gaze", name=model)
        for file in (source_file, target_file):
            model.card.require_fit(file, protocol.mixed_poses)
    subsets = _subsets(loaded, target_file, protocol.subsets)
    subjects = [name for name in target_file.subjects if any(name in s for s in subsets.values())]
    density, similarity = Density.of(source_file), protocol.prepared(target_file)
    judges = _judges(loaded, source_file, protocol)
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
            name: JudgeScores.of(measures, name, people, places, protocol.seed) for name in judges
        }
    setting: dict[str, str | int | None] = {
        "source": str(source),
        "target": str(target),
        "seed": protocol.seed,
        "task_network": str(judges[TASK]) if TASK in judges else None,
        "input_angles": "true labels" if protocol.true_labels else next(iter(judges)),
        "independent_judge": str(judges[INDEPENDENT]) if INDEPENDENT in judges else None,
        "lpips_backbone": protocol.lpips,
        "precision": next((m.hardware.precision for m in loaded if isinstance(m, Model)), None),
    }
    methods, cautions = [model.card.method for model in loaded], _cautions(judges, source_file)
    labels = np.vstack([own.labels for own in pairs])
    cautions += [
        f"The judge ({name}) is far from the labels of {target}: {problem}. Either those labels or "
        f"its figures are wrong. Check them with `gaze inspect {target}`."
        for name in judges
        if (problem := disagreement(measures, name, labels))
    ]
    evaluation = Evaluation(
        list(map(str, loaded)), methods, subsets, verdicts, setting, cautions, measures
    )
    if protocol.latex:
        with atomic(Path(protocol.latex)) as temporary:
            temporary.write_text(as_latex(evaluation), "utf-8")
    if protocol.html:
        from .page import write_page

        first_judge = next(iter(judges.values()))
        write_page(Path(protocol.html), evaluation, loaded, first_judge, source_file, target_file)
    return evaluation


def _subsets(
    models: list[Scored], target: StripFile, asked: Sequence[str] | None
) -> dict[str, list[str]]:
    """Seen means seen by any of the models, so that all are compared on the same people."""
    seen = {subject for model in models for subject in model.card.has_seen(target)}
    subsets = {"all": target.subjects}
    if not all(model.card.imported for model in models):
        subsets["seen"] = [name for name in target.subjects if name in seen]
        subsets["unseen"] = [name for name in target.subjects if name not in seen]
    for name in asked or ():
        if name not in subsets:
            raise GazeError(
                "An imported or outside model does not record whom it saw. Use --subset all."
            )
        if not subsets[name]:
            raise GazeError(f"No subject of {target.path} is {name}. Use another --subset.")
    return {name: subsets[name] for name in asked or SUBSETS if subsets.get(name)}


def _cautions(judges: dict[str, Scored], source: StripFile) -> list[str]:
    cautions = []
    if TASK in judges and (problem := incompetence(judges[TASK], source)):
        cautions.append(f"The task network's figures mean nothing: {problem}.")
    if INDEPENDENT not in judges:
        cautions.append(
            "A generator can please its task network without moving the eyes. "
            "Run `gaze train-estimator --judge` for an independent score."
        )
    return cautions
