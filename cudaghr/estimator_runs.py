"""The whole of `gaze train-estimator`, which `gaze train` also uses for its task network."""

from dataclasses import replace
from pathlib import Path

from gazeprep.errors import GazeError
from gazeprep.files import AnyPath
from gazeprep.inspection.checks import open_checked
from gazeprep.splits import SourceSplit, source_split
from gazeprep.strip_file import StripFile

from .config import VGG16, EstimatorNetwork, EstimatorRecipe
from .hardware import is_large
from .locations import RUNS, SOURCE
from .methods.estimator import EstimatorLesson
from .model_file import Bundle, Card, Seen, digest, short_hash
from .networks.pretrained import imagenet_start
from .presets import Changes, changed, recipe_for
from .tensor_files import steps_in
from .training.job import Job, Options, Outcome
from .training.processes import Processes
from .training.run_folder import RunFolder
from .training.strips import LabelledStrips


class EstimatorRun:
    def __init__(
        self,
        recipe: EstimatorRecipe,
        file: StripFile,
        split: SourceSplit,
        prefix: Path,
        output: AnyPath | None = None,
        start: Path | None = None,
    ) -> None:
        """Without `output`, the folder is `prefix` and a hash, which an equal run finds again."""
        network = recipe.network.model_copy(update={"downscale": 1})
        if recipe.imagenet and network not in (EstimatorNetwork(), VGG16):
            raise GazeError(
                "Only ResNet-50 and VGG-16 have ImageNet weights. Set imagenet = false."
            )
        self._recipe = recipe
        self._train, self._val = (LabelledStrips(file, part) for part in (split.train, split.val))
        card = Card(
            method="estimator",
            estimator=recipe.network,
            virtual_camera=file.crop,
            pose_source=file.pose_source,
            seen=(Seen.of(file, split.train + split.val),),
        )
        self.bundle = Bundle(card, recipe.seed)
        identity = {
            "method": "estimator",
            "recipe": recipe.model_dump(mode="json"),
            "source": {"content": file.fingerprint(), "train": split.train, "val": split.val},
        }
        if start:
            self.bundle.estimator = Bundle.read(start).estimator
            identity["init"] = digest(self.bundle.estimator)
        folder = RunFolder(Path(output or f"{prefix}-{short_hash(identity)}"))
        inputs = {"source": str(file.path)}
        self.job = Job(folder, identity, inputs, recipe.schedule.steps, is_large(self.bundle))

    def run(self, options: Options, processes: Processes) -> Outcome:
        if self._recipe.imagenet:
            self.bundle.estimator.load_state_dict(
                imagenet_start(self._recipe.network.architecture), strict=False
            )
        return self.job.run(
            lambda runtime: EstimatorLesson(
                self._recipe, self.bundle, self._train, self._val, runtime
            ),
            options,
            processes,
        )

    def finished(self, options: Options, processes: Processes) -> Path:
        """The model file, after whatever training it still needs."""
        folder = self.job.folder
        is_done = folder.resumed(self.job.identity) and steps_in(folder.model)
        if processes.anyone(not is_done)[0]:
            self.run(replace(options, overwrite=False), processes)
        elif processes.writes:
            folder.tidy()
        return folder.model


def train_estimator(
    source: AnyPath = SOURCE,
    output: AnyPath | None = None,
    *,
    judge: bool = False,
    preset: str = "paper",
    config: Changes = None,
    steps: int | None = None,
    seed: int | None = None,
    options: Options | None = None,
) -> Outcome:
    """Train a preset's task network, or its `judge`: another architecture, from another seed."""
    options, whole = options or Options(), recipe_for(preset, config)
    recipe = changed(
        whole.judge if judge else whole.task, {"seed": seed, "schedule": {"steps": steps}}
    )
    file = open_checked(source)
    prefix = RUNS / ("judge" if judge else "task-net")
    run = EstimatorRun(recipe, file, source_split(file), prefix, output)
    plan = run.job.plan(options)
    if options.dry_run:
        return plan
    processes = options.processes()
    return run.run(options, processes)
