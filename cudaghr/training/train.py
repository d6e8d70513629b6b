"""The whole of `gaze train` and `gaze train-estimator`: from settings and files to a `Run`."""

import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from gazeprep import weights
from gazeprep.errors import GazeError
from gazeprep.files import AnyPath
from gazeprep.store.mixing import AnyPaths, joined_sources
from gazeprep.store.splits import reconciled, source_split
from gazeprep.store.strip_file import StripFile

from ..config import Changes, changed, read_changes
from ..data.datasets import LabelledStrips
from ..data.domains import Domains, Splits, numbered, open_sources
from ..data.pairs import Density
from ..evaluation.judges import judge_beside, require_independent
from ..inference.model import load
from ..inference.rendered import is_rendered
from ..locations import MODEL_FILE, RUNS, SOURCE, TARGET, refuse_models
from ..models.bundle import Bundle, ModelLike, digest, short_hash
from ..models.card import ESTIMATOR, Card, Seen
from ..models.estimator import VGG16, EstimatorNetworkConfig
from .config import EstimatorConfig, MethodConfig, TrainingConfig
from .methods.estimator import EstimatorModule
from .methods.registry import DEFAULT_METHOD, config_for, format_1_config, method_for, preset_name
from .module import TrainInputs
from .run import TASK, Options, Outcome, Run
from .run_folder import RunFolder
from .validator import Validator

_USUAL_PERCENTILES = (0.5, 99.5)


def train(
    source: AnyPaths = SOURCE,
    target: AnyPath | None = TARGET,
    output: AnyPath | None = None,
    *,
    method: str = DEFAULT_METHOD,
    preset: str | None = None,
    config: Changes = None,
    task_net: ModelLike | None = None,
    init: ModelLike | None = None,
    steps: int | None = None,
    task_steps: int | None = None,
    seed: int | None = None,
    judge: ModelLike | None = None,
    mixed_poses: bool = False,
    options: Options | None = None,
) -> Outcome:
    """Train a redirector in the folder `output`, and first a task network if there is none yet.

    `source` is a labelled strip file, and `target` one whose labels are never used. Without a
    target, the source's own pictures take its place. `config` changes the preset's settings.
    The run stops after `steps`, and the same call carries on from where it stopped, also past
    the preset's end. `init` is a model to fine-tune, at a tenth of the preset's rate. `judge` only
    adds scores to the log. `source` may be a list of files with one crop, whose head poses have
    one origin unless `mixed_poses` is true.
    """
    options, target = options or Options(), target if method_for(method).uses_target else None
    preset = preset_name(preset, method)
    if preset in method_for(method).needs_init and init is None:
        raise GazeError(f"The {preset} preset starts from a trained model. Give it with --init.")
    if steps is not None and steps < 1:
        raise GazeError("--steps must be at least 1.")
    settings = config_for(preset, config, method, fine_tunes=init is not None)
    estimators = [*settings.helpers, *[TASK] * (not (task_net or init))]
    if task_steps is not None and not estimators:
        raise GazeError("--task-steps has no use when --task-net or --init gives that network.")
    lengths = {name: {"schedule": {"steps": task_steps}} for name in estimators}
    domains = Domains.open(
        source, target, settings.fewest_strips, settings.equalized, mixed_poses=mixed_poses
    )
    folder = Path(output or RUNS / run_name(method, preset, target))

    def planned(settings: MethodConfig) -> Run:
        settings = changed(settings, {"seed": seed, **lengths})
        return method_run(method, settings, domains, folder, task_net, init, steps)

    run = _or_as_begun(planned(settings), lambda: planned(format_1_config(preset, config, method)))
    if not run.folder.resumed(run.identity):
        refuse_models(folder / MODEL_FILE, init, task_net, judge)
    if run.needs:
        _say_what_lacks_validation(domains.splits)
    if options.dry_run:
        return run.plan(options)
    # Whatever can fail does so now, and not after hours of the task network.
    run.plan(options)
    for name in settings.pretrained():
        weights.find(name)
    return run.train(options, _validator(run, judge, options))


def train_estimator(
    source: AnyPaths = SOURCE,
    output: AnyPath | None = None,
    *,
    judge: bool = False,
    preset: str | None = None,
    config: Changes = None,
    init: ModelLike | None = None,
    steps: int | None = None,
    seed: int | None = None,
    mixed_poses: bool = False,
    options: Options | None = None,
) -> Outcome:
    """Train a network that reads gaze and head pose from the source's crop, whichever that is.

    It is the preset's task network, or with `judge` one of another architecture and seed.
    `source` may be a list of files, as in `train`. `steps` is the length of the schedule.
    With `init`, that model's estimator is fine-tuned instead, at a tenth of the preset's rate.
    The preset is `paper`, or `small` if the estimator of `init` is not the paper's ResNet-50.
    """
    start = None if init is None else Bundle.read(init)
    if start:
        start.card.require("estimate", name=f"--init {init}")
        if judge and start.card.method != ESTIMATOR:
            raise GazeError(f"--init {init} has a task network, which cannot become a judge.")
    settings = (
        _fine_tuning(start.card, preset, config) if start else config_for(preset or "paper", config)
    )
    splits = reconciled({file: source_split(file) for file in open_sources(source, mixed_poses)})
    prefix = RUNS / ("judge" if judge else "task-net")

    def planned(whole: MethodConfig) -> Run:
        base = whole.judge if judge else whole.task
        changes = {"seed": seed, "schedule": {"steps": steps}}
        own = changed(base, changes | {"equalized": whole.equalized and base.equalized})
        return estimator_run(own, splits, prefix, output, init)

    run = _or_as_begun(
        planned(settings), lambda: planned(format_1_config(preset or "paper", config))
    )
    if not run.folder.resumed(run.identity):
        refuse_models(run.folder.path / MODEL_FILE, init)
    _say_what_lacks_validation(splits)
    return run.train(options or Options())


def _fine_tuning(start: Card, preset: str | None, config: Changes) -> MethodConfig:
    """The preset gives only the way to train. The user's changes come last."""
    whole = config_for(
        preset or ("paper" if start.estimator == EstimatorNetworkConfig() else "small")
    )
    gentle = {
        name: getattr(whole, name).for_fine_tuning(start.estimator, start.equalized)
        for name in ("task", "judge")
    }
    return changed(whole.model_copy(update=gentle), read_changes(config))


def _say_what_lacks_validation(splits: Splits) -> None:
    is_blind = not any(split.val for split in splits.values())
    for file in (file for file, split in splits.items() if not split.val):
        result = "the last weights are kept" if is_blind else "the other sources choose the weights"
        print(
            f"Caution: there is no validation on {file.path}, which has no subject to spare, so "
            f"{result}. Score the estimator on strips that it has not seen.",
            file=sys.stderr,
        )


def _or_as_begun(run: Run, as_format_1: Callable[[], Run]) -> Run:
    """A folder in which 0.1.0 began the same line carries on with the settings of then."""
    if run.folder.stored_config() and not run.folder.resumed(run.identity):
        with suppress(GazeError):  # Those settings may not fit these files.
            if run.folder.resumed((earlier := as_format_1()).identity):
                return earlier
    return run


def run_name(method: str, preset: str, target: AnyPath | None) -> str:
    if not method_for(method).uses_target:
        return f"{method}-{preset}"
    return f"{method}-{preset}-{Path(target).stem if target else 'no-target'}"


def estimator_run(
    config: EstimatorConfig,
    splits: Splits,
    prefix: Path,
    output: AnyPath | None = None,
    start: ModelLike | None = None,
) -> Run:
    """Without `output`, the folder is `prefix` and a hash, which an equal run finds again."""
    network = config.network.model_copy(update={"downscale": 1})
    if config.imagenet and network not in (EstimatorNetworkConfig(), VGG16):
        raise GazeError("Only ResNet-50 and VGG-16 have ImageNet weights. Set imagenet = false.")
    seen = [entry for file, own in splits.items() for entry in _seen(file, own.train + own.val)]
    card = _card(config, splits, method=ESTIMATOR, estimator=config.network, seen=seen)
    rendered = all(is_rendered(file, own.train + own.val) for file, own in splits.items())
    card = card.model_copy(update={"rendered": rendered})
    bundle = Bundle(card, config.seed)
    sources = (
        {"content": file.fingerprint(), "train": own.train, "val": own.val}
        for file, own in splits.items()
    )
    identity = {"method": ESTIMATOR, "recipe": config.model_dump(mode="json")}
    identity |= numbered("source", sources)
    paths = numbered("source", (str(file.path) for file in splits))
    if start is not None:
        _take_estimator(bundle, Bundle.read(start), config, next(iter(splits)))
        identity["init"], paths["init"] = digest(bundle.estimator), str(start)
    train = LabelledStrips.of({file: own.train for file, own in splits.items()}, config.equalized)
    val = LabelledStrips.of({file: own.val for file, own in splits.items()}, config.equalized)
    folder = RunFolder(Path(output or f"{prefix}-{short_hash(identity)}"))
    inputs = TrainInputs(config, bundle, train, val)
    return Run(folder, identity, paths, config.schedule.steps, EstimatorModule, inputs)


def _take_estimator(
    bundle: Bundle, start: Bundle, config: EstimatorConfig, file: StripFile
) -> None:
    """The new model has then seen whom the start has."""
    start.card.require_camera_of(file)
    start.card.require_input(bundle.card, "The model to start from")
    if config.imagenet or config.network != start.card.estimator:
        raise GazeError(
            "--init brings its network. Leave `network` and `imagenet` out of --config."
        )
    seen = tuple(dict.fromkeys(bundle.card.seen + start.card.seen))
    rendered = bundle.card.rendered and start.card.knows_only_renders
    inherited = {"seen": seen, "imported": start.card.imported, "rendered": rendered}
    bundle.card = bundle.card.model_copy(update=inherited)
    bundle.estimator = start.estimator


def method_run(
    method: str,
    config: MethodConfig,
    domains: Domains,
    folder: Path,
    task_net: ModelLike | None = None,
    init: ModelLike | None = None,
    steps: int | None = None,
    has_task_net: bool = True,
) -> Run:
    config = longer = config.for_strips(len(domains.source))
    if config.schedule.decay == "linear":  # Or the rate would be zero past the preset's end.
        longer = changed(config, {"schedule": {"steps": max(steps or 0, config.schedule.steps)}})
    start = None if init is None else Bundle.read(init)
    if start and start.card.networks != config.networks.model_dump(mode="json"):
        raise GazeError(f"--init {init} has other networks. Use its --method and --preset.")
    task = start if task_net is None else Bundle.read(task_net)
    if task and not task.card.estimator:
        raise GazeError(f"{task_net or init} has no task network. Give one with --task-net.")
    needs = {}
    for name, prefix in (
        config.helpers | ({TASK: "task-net"} if has_task_net and not task else {})
    ).items():
        own = changed(getattr(config, name), {"equalized": config.equalized})
        needs[name] = estimator_run(own, domains.splits, folder.parent / prefix)
    paths: dict[str, object] = {**numbered("source", (file.path for file in domains.splits))}
    paths |= {"target": domains.target.file.path, "init": init}
    paths["task_net"] = needs[TASK].folder.path if TASK in needs else task_net
    identity = {
        "method": method,
        "recipe": _stored(config),
        **domains.identity,
        "task_net": needs[TASK].identity if TASK in needs else task and digest(task.estimator),
        "init": digest(start) if start else None,
    }
    # Version 0.1.0 stored the longer schedule.
    if RunFolder(folder).resumed(stretched := identity | {"recipe": _stored(longer)}):
        identity = stretched
    task = needs[TASK].inputs.bundle if TASK in needs else task
    bundle = _first_bundle(method, config, domains, task, start, needs.values())
    inputs = TrainInputs(longer, bundle, domains.source, domains.target)
    named, until = {k: str(v) for k, v in paths.items() if v}, steps or config.schedule.steps
    return Run(RunFolder(folder), identity, named, until, method_for(method).module, inputs, needs)


def _stored(config: MethodConfig) -> dict:
    return config.model_dump(mode="json", exclude={"task", "judge", "downstream"})


def _seen(file: StripFile, subjects: Sequence[str]) -> list[Seen]:
    return [Seen.of(file, people) for people in file.by_dataset(subjects)]


def _card(config: TrainingConfig, sources: Splits, *others: StripFile, **fields: Any) -> Card:
    for file in (*sources, *others):
        if file.equalized and not config.equalized:
            raise GazeError(f"The strips of {file.path} are equalized, so set equalized = true.")
    camera, poses = next(iter(sources)).crop, joined_sources(file.pose_source for file in sources)
    return Card(virtual_camera=camera, equalized=config.equalized, pose_source=poses, **fields)


def _first_bundle(
    method: str,
    config: MethodConfig,
    domains: Domains,
    task: Bundle | None,
    start: Bundle | None,
    helpers: Iterable[Run],
) -> Bundle:
    """Take `task`'s estimator and `start`'s other networks. The model has seen whom they have."""
    parents = [parent.card for parent in (task, start) if parent]
    strips = [*domains.source.parts, *domains.target.parts]
    seen = [entry for parent in parents for entry in parent.seen]
    seen += [entry for own in strips for entry in _seen(own.file, own.subjects)]
    seen += [entry for run in helpers for entry in run.inputs.bundle.card.seen]
    card = _card(
        config,
        domains.splits,
        domains.target.file,
        method=method,
        estimator=task.card.estimator if task else None,
        networks=config.networks.model_dump(mode="json"),
        trained_range=np.percentile(domains.source.labels, _USUAL_PERCENTILES, 0).tolist(),
        seen=tuple(dict.fromkeys(seen)),
        imported=any(parent.imported for parent in parents),
        rendered=bool(task and task.card.knows_only_renders),
    )
    for parent in (*parents, card):
        for own in strips:
            parent.require_camera_of(own.file)
        parent.require_input(card, "The model to start from")
    bundle = Bundle(card, config.seed)
    for name, _ in list(bundle.named_children()):
        if origin := task if name == "estimator" else start:
            bundle.add_module(name, origin.get_submodule(name))
    return bundle


def _validator(run: Run, named: ModelLike | None, options: Options) -> Validator | None:
    bundle, source = run.inputs.bundle, run.inputs.source
    if not (found := named or judge_beside(run.folder.path, source.file)):
        return None
    try:
        judge = load(found, options.precision, options.device)
    except GazeError as error:
        if named:
            raise
        print(f"Training goes on without a judge. {error}", file=sys.stderr)
        return None
    if named:
        require_independent(judge, [bundle.card], source.file)
    return Validator(bundle, judge, run.inputs.others, Density(source.labels))
