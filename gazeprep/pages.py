"""Self-contained HTML reports. Every value is escaped, and every picture is embedded."""

import base64
import io
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2
import numpy as np
from PIL import Image

from .files import atomic

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def write_page(path: Path, package: str, **values: object) -> None:
    """Fill that package's page.html, which extends base.html."""
    loaders = [jinja2.PackageLoader(name, ".") for name in (package, "gazeprep")]
    templates = jinja2.Environment(loader=jinja2.ChoiceLoader(loaders), autoescape=True)
    templates.filters["embedded"] = _embedded
    with atomic(path) as temporary:
        page = templates.get_template("page.html").render(values)
        temporary.write_text(page, "utf-8", "backslashreplace")


def _embedded(picture: np.ndarray | Figure) -> str:
    image = io.BytesIO()
    if isinstance(picture, np.ndarray):
        Image.fromarray(picture).save(image, "png")
    else:
        picture.savefig(image, format="png")
    return f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
