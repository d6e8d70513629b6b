"""Prints the figures in docs/screens.md: what nine labelled strips do for each new person.

python -m benchmarks.calibration MODEL STRIPS [--shots 9] [--subjects a,b]

Each person's error is measured on their other strips. `gaze calibrate --shots` decides by those
whether to keep its fit. "Alone" is the stricter case of a user who has only the samples, from
which that has to be decided too.
"""

import argparse
import warnings

import numpy as np

import cudaghr
import gazeprep
from cudaghr.data.datasets import LabelledStrips
from cudaghr.experiments.few_shot.samples import spread_out
from gazeprep.angles import error_degrees


def errors(model, strips, shots):
    """Before, after, and after when the other strips are never shown."""
    pixels, gaze = strips.pixels(range(len(strips))), strips.labels[:, :2]
    with warnings.catch_warnings(action="ignore"):  # A fit that is not kept shows in the table.
        chosen = spread_out(np.c_[gaze, model.estimate(pixels, strips.equalized)[1]], shots)
        models = [
            model,
            cudaghr.calibrate(model, pixels, gaze, equalized=strips.equalized, shots=shots),
            cudaghr.calibrate(model, pixels[chosen], gaze[chosen], equalized=strips.equalized),
        ]
    rest = np.setdiff1d(np.arange(len(gaze)), chosen)
    readings = (each.estimate(pixels[rest], strips.equalized)[0] for each in models)
    return [error_degrees(found, gaze[rest]).mean() for found in readings]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("strips")
    parser.add_argument("--shots", type=int, default=9)
    parser.add_argument("--subjects", help="by default, all whom the model has not seen")
    arguments = parser.parse_args()
    model, file = cudaghr.load(arguments.model), gazeprep.StripFile(arguments.strips)
    unseen = [name for name in file.subjects if name not in model.card.has_seen(file)]
    people = file.select(arguments.subjects.split(",") if arguments.subjects else unseen)
    table = np.array(
        [errors(model, LabelledStrips(file, [name], False), arguments.shots) for name in people]
    )
    print("| Person | Before | After | After, alone |\n|---|---|---|---|")
    for name, row in [*zip(people, table, strict=True), ("Mean", table.mean(0))]:
        print(f"| {name} |", *(f"{error:.2f} |" for error in row))
    for name, after in zip(("After", "Alone"), table.T[1:], strict=True):
        cut, worst = 1 - after.mean() / table[:, 0].mean(), (after - table[:, 0]).max()
        print(f"{name}: the error is cut by {cut:.1%}. The worst change is {worst:+.2f} degrees.")


if __name__ == "__main__":
    main()
