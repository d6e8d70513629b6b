"""Commands that prepare a machine for a long job."""

from pathlib import Path
from typing import Annotated

import typer

from gazeprep.errors import GazeError

from . import options as opt
from .options import output, report


def doctor(
    out: Annotated[Path, output("Where the run will be written.")] = Path("runs"),
    method: opt.Method = "cudaghr",
    preset: opt.MethodPreset = None,
    config: opt.Config = None,
    workers: opt.Readers = None,
    device: opt.Device = None,
    precision: opt.Precision = None,
    compiles: opt.Compile = None,
    cuda_graphs: opt.CudaGraphs = False,
    as_json: opt.Json = False,
) -> None:
    """Check that this machine can train, and say how long a run would take. It needs no data."""
    import cudaghr

    pace = cudaghr.Pace(readers=workers, cuda_graphs=cuda_graphs)
    options = cudaghr.Options(device, precision, compiles, pace)
    found = cudaghr.doctor(out, method=method, preset=preset, config=config, options=options)
    report(found, found.lines(), as_json)
    if failed := [check for check in found.checks if not check.passed]:
        raise GazeError(f"The {failed[0].name} check failed: {failed[0].detail}")


def fetch(
    models: Annotated[
        list[str] | None,
        typer.Argument(help="mesh, fan, alexnet, resnet18, resnet50 or vgg16.", show_default="all"),
    ] = None,
    as_json: opt.Json = False,
) -> None:
    """Download the pretrained weights, for jobs that will run without a network."""
    from gazeprep import weights

    found = weights.fetch(models or weights.MODELS)
    report(found, [str(path) for paths in found.values() for path in paths], as_json)
