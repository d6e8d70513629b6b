"""Times every command that does not train, on a small and a large input, with `starter`.

python -m benchmarks.commands SOURCE.h5 TARGET.h5 PHOTOS CLIP SCRATCH [--only COMMAND...]

PHOTOS has a folder for each person. The small inputs are one photo, or two of the people.
"""

import argparse
import shutil
from pathlib import Path

import gazeprep

from .measuring import gaze


def lines(source: Path, strips: Path, photos: Path, picture: Path, out: Path) -> dict[str, tuple]:
    files = "--source", source, "--target", strips
    nine = "--subject", gazeprep.StripFile(strips).subjects[0], "--shots", 9
    contact, copy = ("--look-at-camera", "-o"), out / picture.name
    return {
        "preprocess": ("preprocess", "folder", photos, "-o", out / "strips.h5"),
        "inspect": ("inspect", strips),
        "inspect --html": ("inspect", strips, "--html", out / "page.html"),
        "select": ("select", strips, "-o", out / "strips.h5"),
        "split": ("split", strips, "--seen", 1),
        "estimate, strips": ("estimate", "starter", strips),
        "estimate, photos": ("estimate", "starter", photos),
        "estimate, a photo and a clip": ("estimate", "starter", picture),
        "redirect, strips": ("redirect", "starter", strips, *contact, out / "strips.h5"),
        "redirect, photos": ("redirect", "starter", photos, *contact, out / "photos"),
        "redirect, a photo and a clip": ("redirect", "starter", picture, *contact, copy),
        "score": ("score", "starter", strips, "--plot", out / "errors.png"),
        "calibrate": ("calibrate", "starter", strips, *nine, "-o", out / "own.safetensors"),
        "generate": ("generate", "starter", *files, "-o", out / "strips.h5"),
        "sweep": ("sweep", "starter", strips, "-o", out / "sweep.png"),
        "evaluate": ("evaluate", "starter", *files, "--lpips", "none", "--html", out / "page.html"),
        "export": ("export", "starter", "-o", out / "model.onnx"),
    }  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("source", "target", "photos", "clip", "scratch"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--only", nargs="+", default=[""])
    given = parser.parse_args()
    small, large, few, out = (given.scratch / n for n in ("small.h5", "large.h5", "few", "out"))
    if not large.exists():
        for person in sorted(path for path in given.photos.iterdir() if path.is_dir())[:2]:
            shutil.copytree(person, few / person.name, dirs_exist_ok=True)
        two = gazeprep.StripFile(given.target).subjects[-2:]
        gazeprep.select([given.target], small, subjects=two, every=4, overwrite=True)
        gazeprep.select([given.target], large)
    for strips in (small, large):
        gazeprep.split(strips, seen=1)
    sizes = (
        lines(given.source, small, few, min(few.rglob("*.jpg")), out),
        lines(given.source, large, given.photos, given.clip, out),
    )
    print(f"{len(gazeprep.StripFile(small))} and {len(gazeprep.StripFile(large))} strips\n")
    print("| Command | Small | Large | Peak memory |\n|---|---|---|---|")
    for name in (name for name in sizes[0] if name.startswith(tuple(given.only))):
        runs = []
        for size in sizes:
            shutil.rmtree(out, ignore_errors=True)
            runs.append(gaze(*size[name]))
        seconds = " | ".join(f"{run.seconds:.1f} s" for run in runs)
        print(f"| `{name}` | {seconds} | {runs[-1].peak_mb:,.0f} MB |", flush=True)


if __name__ == "__main__":
    main()
