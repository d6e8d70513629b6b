"""The whole of `gaze ablate` (Table 2)."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from gazeprep.errors import GazeError
from gazeprep.files import AnyPath
from gazeprep.inspection.checks import open_checked

from ..config import Changes, merged, read_changes
from ..evaluation.evaluate import Protocol, evaluate, is_ours
from ..evaluation.results import Evaluation
from ..locations import RUNS, SOURCE, TARGET
from ..models.bundle import ModelLike
from ..training.methods.registry import DEFAULT_METHOD, method_for, preset_name
from ..training.run import Options
from ..training.run_folder import Occupied
from ..training.train import run_name, train


def ablate(
    source: AnyPath = SOURCE,
    target: AnyPath = TARGET,
    output: AnyPath = RUNS,
    *,
    method: str = DEFAULT_METHOD,
    preset: str | None = None,
    config: Changes = None,
    task_net: ModelLike | None = None,
    init: ModelLike | None = None,
    steps: int | None = None,
    task_steps: int | None = None,
    options: Options | None = None,
    protocol: Protocol | None = None,
) -> Evaluation | None:
    """Train the whole model and others that each lack one part, then score them together.

    The whole one has the name that `gaze train` gives it, so a finished one is not trained again.
    Under torchrun, only the first process scores.
    """
    protocol, options = protocol or Protocol(), options or Options()
    protocol = replace(
        protocol,
        subsets=protocol.subsets or ["seen"],
        device=protocol.device or options.device,
        precision=protocol.precision or options.precision,
    )
    if not (ablations := method_for(method).ablations):
        raise GazeError(f"--method {method} lists no parts to leave out.")
    preset = preset_name(preset, method)
    name, folders = run_name(method, preset, target), []
    processes = options.processes()
    protocol.prepared(open_checked(target))
    if processes.writes:
        with protocol.reports():  # They are refused now, and not after every run.
            pass
    # Only a judge of our own can follow the training.
    judges = protocol.judge if isinstance(protocol.judge, list | tuple) else [protocol.judge]
    judge: Any = next((j for j in judges if is_ours(j)), None)
    for part, changes in {"": {}, **ablations}.items():
        folders.append(Path(output, f"{name}-no-{part}" if part else name))
        settings = merged(read_changes(config), changes)
        try:
            train(
                source, target, folders[-1], method=method, preset=preset, config=settings,
                task_net=task_net, init=init, steps=steps, task_steps=task_steps, judge=judge,
                options=options,
            )  # fmt: skip
        except Occupied as error:  # This command's --overwrite is for its reports alone.
            raise GazeError(f"{error.problem} Move it, or choose another folder with -o.") from None
    return evaluate(folders, source, target, protocol) if processes.writes else None
