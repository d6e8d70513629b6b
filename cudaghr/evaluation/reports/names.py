"""Short, distinct names for the rows of a table."""

from collections.abc import Sequence
from pathlib import PurePath

from ...locations import MODEL_FILE
from ..protocols import OUTSIDE

DOING_NOTHING = "doing nothing"
_SUFFIXES = (".safetensors", ".onnx", ".h5")


def short_names(models: Sequence[str], methods: Sequence[str]) -> list[str]:
    """A model goes by its method. Runs of one method add the words that tell their paths apart."""
    bases = [
        _file_name(model) if method == OUTSIDE else method
        for model, method in zip(models, methods, strict=True)
    ]
    names = list(bases)
    for base in dict.fromkeys(bases):
        places = [at for at, other in enumerate(bases) if other == base]
        for at, words in zip(places, _differences([models[at] for at in places]), strict=True):
            names[at] = f"{base} ({words})" if words and words != base else base
    taken = [*names, DOING_NOTHING]
    return [f"{n} #{at + 1}" if taken.count(n) > 1 else n for at, n in enumerate(names)]


def _file_name(model: str) -> str:
    """An object's own name stays whole, even with a slash in it."""
    return PurePath(model).stem if model.lower().endswith(_SUFFIXES) else model


def _differences(models: list[str]) -> list[str]:
    """Each path without the words that all of them start or end with."""
    paths = [[part for part in PurePath(m).parts if part != MODEL_FILE] or [""] for m in models]
    words = [path[-1].removesuffix(_SUFFIXES[0]).split("-") for path in paths]
    joint = "-"
    if len(set(map(tuple, words))) < len(set(map(tuple, paths))):  # Only their folders differ.
        words, joint = paths, "/"
    for end in (0, -1):
        while all(words) and len({each[end] for each in words}) == 1:
            for each in words:
                each.pop(end)
    return list(map(joint.join, words))
