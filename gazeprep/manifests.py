"""Access to the facts in data_manifests/."""

import json
from functools import cache
from importlib.resources import files
from typing import Any


@cache
def load(name: str) -> dict[str, Any]:
    return json.loads((files("gaze_manifests") / f"{name}.json").read_bytes())
