"""Options that several commands share, and printing."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from gazeprep.errors import printable

Json = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an existing output.")]
Workers = Annotated[int | None, typer.Option(min=1, help="Processes.", show_default="all cores")]
Device = Annotated[
    str | None, typer.Option(help="cpu, cuda or cuda:N.", show_default="a GPU if there is one")
]
Precision = Annotated[
    str | None, typer.Option(help="fp32, bf16 or fp16.", show_default="the fastest safe one")
]
_MODEL = "starter, a run folder, a weights file or a Hugging Face repository."
OneModel = Annotated[str, typer.Argument(help=_MODEL)]
Models = Annotated[list[str], typer.Argument(help=f"{_MODEL} Several are compared.")]
Subjects = Annotated[str | None, typer.Option(help="Only these of a strip file: p00,p03,...")]
Source = Annotated[Path, typer.Option(help="The labelled strip file.")]
Sources = Annotated[
    list[Path] | None,
    typer.Option(help="A labelled strip file. Repeatable.", show_default="data/GazeCapture.h5"),
]
MixedPoses = Annotated[
    bool, typer.Option("--mixed-poses", help="Allow files whose head poses have different origins.")
]
Preset = Annotated[str, typer.Option(help="paper, columbia, small or tiny.")]
Method = Annotated[str, typer.Option(help="cudaghr, warp, faze, sted or sted-ps.")]
MethodPreset = Annotated[
    str | None,
    typer.Option(help="paper, columbia, full, small or tiny.", show_default="paper; warp: full"),
]
Config = Annotated[Path | None, typer.Option(help="A TOML or JSON file of changes to the preset.")]
Seed = Annotated[int | None, typer.Option(help="Decides the first weights and the batches.")]
LogEvery = Annotated[int, typer.Option(help="Steps between lines of metrics.jsonl.")]
SaveEvery = Annotated[
    int | None, typer.Option(help="Steps between checkpoints.", show_default="five minutes")
]
Readers = Annotated[
    int | None,
    typer.Option("--workers", min=0, help="Threads that read ahead.", show_default="1, GPU 4"),
]
Compile = Annotated[
    bool | None,
    typer.Option(
        "--compile/--no-compile", help="Use torch.compile.", show_default="large networks"
    ),
]
CudaGraphs = Annotated[
    bool, typer.Option("--cuda-graphs", help="Replay each step as one CUDA graph.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the resolved settings and stop.")]
TaskNet = Annotated[str | None, typer.Option(help="Use this model's task network.")]
Init = Annotated[str | None, typer.Option(help="Fine-tune this model, at a tenth of the rate.")]
Steps = Annotated[int | None, typer.Option(help="Stop after this step.")]
TaskSteps = Annotated[int | None, typer.Option(help="The task network's steps.")]
Judge = Annotated[
    str | None, typer.Option(help="An independent judge.", show_default="one beside the run")
]
SOURCE, TARGET = Path("data/GazeCapture.h5"), Path("data/MPIIGaze.h5")


def output(help_text: str, default: str | bool = True) -> Any:
    return typer.Option("--output", "-o", help=help_text, show_default=default)


def names(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",")]


def report(result: Any, lines: list[str], as_json: bool) -> None:
    """Print a dataclass, or a plain value, as JSON, or else the lines."""
    if os.environ.get("RANK", "0") != "0":
        return
    if as_json:
        value = result if isinstance(result, dict | list) else asdict(result)
        lines = [json.dumps(value, indent=2, default=str, allow_nan=False)]
    print(printable("\n".join(lines)))
