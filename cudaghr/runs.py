"""The whole of `gaze train`."""

from pathlib import Path

from gazeprep.errors import GazeError
from gazeprep.files import AnyPath
from gazeprep.splits import load_split, source_split
from gazeprep.strip_file import StripFile

from .config import Recipe
from .defaults import RUNS, SOURCE, TARGET
from .estimator_runs import EstimatorRun
from .evaluation.judges import judge_beside, require_independent
from .evaluation.pairs import Density
from .evaluation.watch import Watch
from .hardware import is_large
from .methods.cudaghr import CudaGhr
from .model import load
from .model_file import Bundle, Card, Seen, digest
from .networks.perceptual import random_features, vgg16
from .presets import Changes, changed, recipe_for
from .training.job import Job, Options, Outcome
from .training.processes import Processes
from .training.run_folder import RunFolder
from .training.strips import LabelledStrips, Strips


def run_name(method: str, preset: str, target: AnyPath | None) -> str:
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
    """Train CUDA-GHR, and before it a task network if there is none yet.

    `steps` is where to stop. The schedule stays the preset's, so a later call can go further.
    With no `target`, the source's own pictures take its place. `judge` only adds to the log.
    """
    if method != "cudaghr":
        raise GazeError(f"--method {method} is not available. There is only cudaghr.")
    if preset == "columbia" and init is None:
        raise GazeError("The columbia preset starts from a trained model. Give it with --init.")
    if task_steps is not None and (task_net or init):
        raise GazeError("--task-steps has no use when --task-net or --init gives that network.")
    if steps is not None and steps < 1:
        raise GazeError("--steps must be at least 1.")
    recipe = recipe_for(preset, config)
    length = max(steps or 0, recipe.schedule.steps) if recipe.schedule.decay == "linear" else None
    changes = {
        "seed": seed,
        "schedule": {"steps": length},
        "task": {"schedule": {"steps": task_steps}},
    }
    folder = Path(output or RUNS / run_name(method, preset, target))
    run = _Run(changed(recipe, changes), source, target, folder, task_net, init, steps)
    options = options or Options()
    plan = run.job.plan(options)
    if options.dry_run:
        return plan
    with options.processes() as processes:
        return run.run(options, processes, run.watch(judge, options))


class _Run:
    def __init__(
        self,
        recipe: Recipe,
        source_path: AnyPath,
        target_path: AnyPath | None,
        folder: Path,
        task_net: AnyPath | None,
        init: AnyPath | None,
        steps: int | None,
    ) -> None:
        source = StripFile(source_path)
        target = StripFile(target_path) if target_path else source
        listed, pictures = (
            load_split(target).seen if target_path else None,
            target.fingerprint(with_labels=False),
        )
        is_one_file = source.fingerprint(with_labels=False) == pictures
        split = source_split(source, listed if is_one_file else None)
        seen = listed or split.train
        self._recipe = recipe
        self._source, self._target = LabelledStrips(source, split.train), Strips(target, seen)

        start = None if init is None else Bundle.read(init)
        if start and start.card.networks != recipe.networks:
            raise GazeError(
                f"--init {init} does not have this preset's networks. Use its --preset."
            )
        given, self._task_run = start if task_net is None else Bundle.read(task_net), None
        if given is None:
            self._task_run = EstimatorRun(recipe.task, source, split, folder.parent / "task-net")
            given = self._task_run.bundle
        parents = [given.card, *([start.card] if start else [])]
        for parent in parents:
            parent.require_camera_of(source)
            parent.require_camera_of(target)
        inherited = [entry for parent in parents for entry in parent.seen]
        card = Card(
            method="cudaghr",
            estimator=given.card.estimator,
            networks=recipe.networks,
            virtual_camera=source.crop,
            pose_source=source.pose_source,
            seen=tuple(
                dict.fromkeys([*inherited, Seen.of(source, split.train), Seen.of(target, seen)])
            ),
            imported=any(parent.imported for parent in parents),
        )
        self._bundle = Bundle(card, recipe.seed)
        self._bundle.estimator = given.estimator
        if start:
            self._bundle.redirector, self._bundle.critics = start.redirector, start.critics
        identity = {
            "method": card.method,
            "recipe": recipe.model_dump(mode="json", exclude={"task", "judge", "downstream"}),
            "source": {"content": source.fingerprint(), "subjects": split.train},
            "target": {"content": pictures, "subjects": seen},
            "task_net": self._task_run.job.identity if self._task_run else digest(given.estimator),
            "init": digest(start) if start else None,
        }
        paths = {"source": source_path, "target": target_path, "init": init}
        paths["task_net"] = self._task_run.job.folder.path if self._task_run else task_net
        inputs = {name: str(path) for name, path in paths.items() if path}
        until = steps or recipe.schedule.steps
        self.job = Job(RunFolder(folder), identity, inputs, until, is_large(self._bundle))

    def watch(self, named: AnyPath | None, options: Options) -> Watch | None:
        source = self._source.file
        if not (path := named or judge_beside(self.job.folder.path, source)):
            return None
        judge = load(path, device=options.device)
        if named:
            require_independent(judge, path, [self._bundle.card], source)
        return Watch(self._bundle, judge, self._target, Density(self._source.labels))

    def run(self, options: Options, processes: Processes, watch: Watch | None) -> Outcome:
        recipe, bundle = self._recipe, self._bundle
        # Whatever can fail does so now, and not after hours of the task network.
        features = vgg16() if recipe.perceptual_network == "vgg16" else random_features()
        processes.share(recipe.batch_size)
        if self._task_run:
            bundle.estimator = Bundle.read(
                self._task_file(self._task_run, options, processes)
            ).estimator
        return self.job.run(
            lambda runtime: CudaGhr(recipe, bundle, features, self._source, self._target, runtime),
            options,
            processes,
            watch,
        )

    def _task_file(self, task_run: EstimatorRun, options: Options, processes: Processes) -> Path:
        own = self.job.folder
        if own.resumed(self.job.identity, options.overwrite) and own.model.exists():
            return own.model  # Never another one than it started with, whatever became of that.
        return task_run.finished(options, processes)
