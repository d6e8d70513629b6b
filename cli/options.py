"""Options that several commands share, and printing."""

import json
from dataclasses import asdict
from typing import Annotated, Any

import typer

Json = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an existing output.")]
Workers = Annotated[int | None, typer.Option(min=1, help="Processes.", show_default="all cores")]
Device = Annotated[
    str | None, typer.Option(help="cpu, cuda or cuda:N.", show_default="a GPU if there is one")
]
Precision = Annotated[
    str | None, typer.Option(help="fp32, bf16 or fp16.", show_default="the fastest safe one")
]


def output(help_text: str, default: str | bool = True) -> Any:
    return typer.Option("--output", "-o", help=help_text, show_default=default)


def report(result: Any, lines: list[str], as_json: bool) -> None:
    """Print a dataclass, or a plain value, as JSON, or else the lines."""
    if as_json:
        value = result if isinstance(result, dict | list) else asdict(result)
        lines = [json.dumps(value, indent=2, default=str, allow_nan=False)]
    print("\n".join(lines))
