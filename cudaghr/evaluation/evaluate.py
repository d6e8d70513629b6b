"""The whole of `gaze evaluate`."""

import os
from collections import ChainMap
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
from .identity import Embedder, Gallery
from .judges import fitness, incompetence, judge_beside, outlier, require_independent
from .measures import Measures, Scored, measure
from .pictures import PictureScorer
from .protocols import Judge, OnnxJudge, OnnxRedirector, Outside, Redirector
from .reports.examples import Examples
from .reports.latex import as_latex
from .reports.names import DOING_NOTHING, short_names
from .requests import DrawnFile
from .results import INDEPENDENT, TASK, Evaluation, JudgeScores
from .similarity import Lpips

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
    """Tell models each input's angles. By default each goes by its task network's reading."""
    mixed_poses: bool = False
    batch_size: int = 64
    readers: int = 1
    device: str | None = None
    precision: str | None = None
    html: AnyPath | None = None
    latex: AnyPath | None = None
    overwrite: bool = False
    progress: bool = True
    identity: bool | None = None
    """It needs ImageNet's ResNet-50. By default it is left out with LPIPS, so nothing downloads."""
    names: Sequence[str] | None = None
    """What reports call the models, in their order. By default, each goes by its method."""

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

    def prepared(self, target: StripFile) -> PictureScorer:
        """The networks that compare pictures, which can be refused before any work is done."""
        with_lpips = self.lpips != "none"
        with_identity = with_lpips if self.identity is None else self.identity
        if not with_lpips and not with_identity:
            return PictureScorer()
        if not is_trusted(target, target.subjects).any():
            raise GazeError(
                f"{target.path} has no gaze labels, which LPIPS and identity need. "
                "Pass --lpips none, without --identity."
            )
        hardware = Hardware.choose(self.device, self.precision, False, large=True)
        has_others = len(target.subjects) > 1
        return PictureScorer(
            Lpips(self.lpips, hardware) if with_lpips else None,
            Gallery(target, Embedder(hardware)) if with_identity and has_others else None,
        )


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
    paths, methods = list(map(str, loaded)), [model.card.method for model in loaded]
    names = list(protocol.names or short_names(paths, methods))
    if not len(names) == len(set(names) - {DOING_NOTHING}) == len(loaded):
        raise GazeError(f"Give a different --name for each of the {len(loaded)} models, or none.")
    subsets = _subsets(loaded, target_file, protocol.subsets)
    subjects = [name for name in target_file.subjects if any(name in s for s in subsets.values())]
    density, scorer = Density.of(source_file), protocol.prepared(target_file)
    judges = _judges(loaded, source_file, protocol)
    pairs = [Pairs.draw(target_file, name, density, protocol.seed) for name in subjects]
    if protocol.true_labels and not is_trusted(target_file, subjects).all():
        raise GazeError(f"--true-labels needs a label for every strip of {target}.")
    measures = measure(
        target_file, pairs, loaded, judges, scorer, seed=protocol.seed,
        true_labels=protocol.true_labels, batch_size=protocol.batch_size,
        readers=protocol.readers, progress=protocol.progress,
    )  # fmt: skip
    # Any other judge that fails on the source has been refused.
    on_source = {TASK: incompetence(judges[TASK], source_file)} if TASK in judges else {}
    verdicts: dict[str, dict[str, JudgeScores]] = {subset: {} for subset in subsets}
    for subset, people in subsets.items():
        places = [
            at for at, model in enumerate(loaded) if subset == "all" or not model.card.imported
        ]
        rows = np.isin(measures.subjects, people)
        where = "the target's subjects" if subset == "all" else f"the {subset} subjects"
        for name, errors in measures.judge_errors.items():
            fit = fitness(errors[rows], measures.labels[rows], where, on_source.get(name, {}))
            verdicts[subset][name] = JudgeScores.of(
                measures, name, rows, places, fit, protocol.seed
            )
    setting: dict[str, str | int | None] = {
        "source": str(source),
        "target": str(target),
        "seed": protocol.seed,
        "task_network": str(judges[TASK]) if TASK in judges else None,
        "input_angles": "true labels" if protocol.true_labels else next(iter(judges)),
        "independent_judge": str(judges[INDEPENDENT]) if INDEPENDENT in judges else None,
        "lpips_backbone": protocol.lpips,
        "identity_gallery_strips": len(scorer.gallery.rows) if scorer.gallery else None,
        "precision": next((m.hardware.precision for m in loaded if isinstance(m, Model)), None),
    }
    cautions = _cautions(verdicts, measures, on_source.get(TASK, {}), target)
    evaluation = Evaluation(paths, methods, subsets, verdicts, setting, cautions, measures, names)
    if protocol.latex:
        with atomic(Path(protocol.latex)) as temporary:
            temporary.write_text(as_latex(evaluation), "utf-8", "replace")
    if protocol.html:
        from .reports.page import write_page

        named, first_judge = dict(zip(names, loaded, strict=True)), next(iter(judges.values()))
        examples = Examples(named, first_judge, target_file, measures, protocol.true_labels)
        write_page(Path(protocol.html), evaluation, examples, source_file)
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


def _cautions(
    verdicts: dict[str, dict[str, JudgeScores]],
    measures: Measures,
    task_on_source: dict[str, str],
    target: AnyPath,
) -> list[str]:
    cautions = [f"The task network's figures mean nothing: {p}." for p in task_on_source.values()][
        :1
    ]
    if INDEPENDENT not in measures.errors:
        cautions.append(
            "A generator can please its task network without moving the eyes. "
            "Run `gaze train-estimator --judge` for an independent score."
        )
    for name, errors in measures.judge_errors.items():
        fits = [judges[name].fitness for judges in verdicts.values()]
        # One reason for each factor is enough here. Every subset's own is beside its scores.
        failed = dict(ChainMap(*(fit.failed for fit in fits)))
        unchecked = dict(ChainMap(*(fit.unchecked for fit in fits)))
        cautions += [
            f"The judge ({name}) gives no {factor} scores where it fails its test: {reason}."
            for factor, reason in sorted(failed.items())
        ]
        if reasons := " and ".join(dict.fromkeys(unchecked.values())):
            cautions.append(f"The judge ({name}) is confirmed only on the source: {reasons}.")
        if problem := outlier(errors, measures.subjects):
            cautions.append(
                f"The judge ({name}) is far from the labels of {target}: {problem}. Either those "
                f"labels or its figures are wrong. Check them with `gaze inspect {target}`."
            )
    return cautions
