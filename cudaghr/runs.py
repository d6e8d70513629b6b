"""The whole of `gaze train`."""

import sys
from contextlib import suppress
from pathlib import Path

import numpy as np

from gazeprep.errors import GazeError
from gazeprep.files import AnyPath

from .config import BaseRecipe, EstimatorRecipe
from .estimator_runs import EstimatorRun
from .evaluation.judges import judge_beside, require_independent
from .evaluation.pairs import Density
from .evaluation.watch import Watch
from .hardware import is_large
from .locations import MODEL_FILE, RUNS, SOURCE, TARGET, refuse_models
from .methods import method_for
from .methods.method import Materials
from .model import load
from .model_file import Bundle, Card, digest
from .networks.estimators import Estimator
from .presets import Changes, changed, recipe_for
from .training.domains import Domains
from .training.job import Job, Options, Outcome
from .training.processes import Processes
from .training.run_folder import RunFolder

_USUAL_PERCENTILES = (0.5, 99.5)


def run_name(method: str, preset: str, target: AnyPath | None) -> str:
    if not method_for(method).uses_target:
        return f"{method}-{preset}"
    return f"{method}-{preset}-{Path(target).stem if target else 'no-target'}"


def train(
    source: AnyPath = SOURCE,
    target: AnyPath | None = TARGET,
    output: AnyPath | None = None,
    *,
    method: str = "cudaghr",
    preset: str = "paper",
    config: Changes = None,
    task_net: AnyPath | None = None,
    init: AnyPath | None = None,
    steps: int | None = None,
    task_steps: int | None = None,
    seed: int | None = None,
    judge: AnyPath | None = None,
    options: Options | None = None,
) -> Outcome:
    """Train a redirection model, and before it a task network if there is none yet.

    `steps` is where to stop. A later call can go further, also past the preset's end.
    With no `target`, the source's own pictures take its place. `judge` only adds to the log.
    """
    target = target if method_for(method).uses_target else None
    if preset == "columbia" and init is None:
        raise GazeError("The columbia preset starts from a trained model. Give it with --init.")
    if steps is not None and steps < 1:
        raise GazeError("--steps must be at least 1.")
    recipe = recipe_for(preset, config, method)
    changes: dict[str, object] = {"seed": seed}
    estimators = {"loss_network", *(() if task_net or init else ["task"])} & dict(recipe).keys()
    if task_steps is not None and not estimators:
        raise GazeError("--task-steps has no use when --task-net or --init gives that network.")
    for name in estimators:
        changes[name] = {"schedule": {"steps": task_steps}}
    domains = Domains.open(source, target, recipe.fewest_strips)
    folder = Path(output or RUNS / run_name(method, preset, target))
    run = Run(method, changed(recipe, changes), domains, folder, task_net, init, steps)
    if not run.job.folder.resumed(run.job.identity):
        refuse_models(folder / MODEL_FILE, init, task_net, judge)
    return run.start(options or Options(), judge)


def _first_bundle(
    method: str, recipe: BaseRecipe, domains: Domains, task: Bundle | None, start: Bundle | None
) -> Bundle:
    """With `task`'s estimator and `start`'s other networks. It has seen whom they have."""
    source, parents = domains.source.file, [parent.card for parent in (task, start) if parent]
    for parent in parents:
        parent.require_camera_of(source)
        parent.require_camera_of(domains.target.file)
    inherited = [entry for parent in parents for entry in parent.seen]
    card = Card(
        method=method,
        estimator=task.card.estimator if task else None,
        networks=recipe.networks.model_dump(mode="json"),
        virtual_camera=source.crop,
        pose_source=source.pose_source,
        trained_range=np.percentile(domains.source.labels, _USUAL_PERCENTILES, 0).tolist(),
        seen=tuple(dict.fromkeys([*inherited, *domains.seen])),
        imported=any(parent.imported for parent in parents),
    )
    bundle = Bundle(card, recipe.seed)
    for name, _ in list(bundle.named_children()):
        if origin := task if name == "estimator" else start:
            bundle.add_module(name, origin.get_submodule(name))
    return bundle


def _settings(recipe: BaseRecipe) -> dict:
    return recipe.model_dump(mode="json", exclude={"task", "judge", "downstream"})


class Run:
    def __init__(
        self,
        method: str,
        recipe: BaseRecipe,
        domains: Domains,
        folder: Path,
        task_net: AnyPath | None = None,
        init: AnyPath | None = None,
        steps: int | None = None,
        has_task_net: bool = True,
    ) -> None:
        self._recipe = recipe = recipe.for_strips(len(domains.source))
        if recipe.schedule.decay == "linear":  # Or the rate would be zero past the preset's end.
            length = max(steps or 0, recipe.schedule.steps)
            self._recipe = changed(recipe, {"schedule": {"steps": length}})
        self._domains, self._task_run, source = domains, None, domains.source.file
        start = None if init is None else Bundle.read(init)
        if start and start.card.networks != recipe.networks.model_dump(mode="json"):
            raise GazeError(f"--init {init} has other networks. Use its --method and --preset.")
        given = start if task_net is None else Bundle.read(task_net)
        if given and not given.card.estimator:
            raise GazeError(f"{task_net or init} has no task network. Give one with --task-net.")
        if given is None and has_task_net:
            self._task_run = EstimatorRun(
                recipe.task, source, domains.split, folder.parent / "task-net"
            )
            given = self._task_run.bundle
        self._bundle = _first_bundle(method, recipe, domains, given, start)
        identity = {
            "method": method,
            "recipe": _settings(recipe),
            **domains.identity,
            "task_net": self._task_run.job.identity
            if self._task_run
            else given and digest(given.estimator),
            "init": digest(start) if start else None,
        }
        # Version 0.1.0 stored the longer schedule.
        if RunFolder(folder).resumed(stretched := identity | {"recipe": _settings(self._recipe)}):
            identity = stretched
        paths = {"source": source.path, "target": domains.target.file.path, "init": init}
        paths["task_net"] = self._task_run.job.folder.path if self._task_run else task_net
        inputs = {name: str(path) for name, path in paths.items() if path}
        self.job = Job(
            RunFolder(folder),
            identity,
            inputs,
            steps or recipe.schedule.steps,
            is_large(self._bundle),
        )

    def start(self, options: Options, judge: AnyPath | None = None) -> Outcome:
        plan, domains, bundle = self.job.plan(options), self._domains, self._bundle
        if options.dry_run:
            return plan
        processes = options.processes()

        def trained(name: str, recipe: EstimatorRecipe) -> Estimator:
            run = EstimatorRun(
                recipe, domains.source.file, domains.split, plan.folder.parent / name
            )
            seen = tuple(dict.fromkeys(bundle.card.seen + run.bundle.card.seen))
            bundle.card = bundle.card.model_copy(update={"seen": seen})
            return Bundle.read(run.finished(options, processes)).estimator

        # Whatever can fail does so now, and not after hours of the task network.
        processes.share(self._recipe.batch_size)
        watch = self._watch(judge, options)
        materials = Materials(bundle, domains.source, domains.target, trained)
        make_lesson = method_for(bundle.card.method).prepare(self._recipe, materials)
        if self._task_run:
            bundle.estimator = self._task_network(self._task_run, options, processes)
        return self.job.run(make_lesson, options, processes, watch)

    def _watch(self, named: AnyPath | None, options: Options) -> Watch | None:
        source, card = self._domains.source, self._bundle.card
        path = named or judge_beside(self.job.folder.path, source.file)
        if not (path and card.estimator):
            return None
        try:
            judge = load(path, options.precision, options.device)
        except GazeError as error:
            if named:
                raise
            print(f"Training goes on without a judge. {error}", file=sys.stderr)
            return None
        if named:
            require_independent(judge, path, [card], source.file)
        return Watch(self._bundle, judge, self._domains.target, Density(source.labels))

    def _task_network(
        self, task_run: EstimatorRun, options: Options, processes: Processes
    ) -> Estimator:
        own = self.job.destination(options)
        if own.resumed(self.job.identity) and own.model.exists():
            with suppress(GazeError):  # The one that it started with, unless that is damaged.
                return Bundle.read(own.model).estimator
        return Bundle.read(task_run.finished(options, processes)).estimator
