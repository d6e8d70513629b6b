"""Commands that prepare a machine for a long job."""

from typing import Annotated

import typer

from .options import Json, report


def fetch(
    models: Annotated[
        list[str] | None,
        typer.Argument(help="mesh, fan, alexnet, resnet50 or vgg16.", show_default="all"),
    ] = None,
    as_json: Json = False,
) -> None:
    """Download the pretrained weights, for jobs that will run without a network."""
    from gazeprep import weights

    found = weights.fetch(models or weights.MODELS)
    report(found, [str(path) for paths in found.values() for path in paths], as_json)
