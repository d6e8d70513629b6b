"""Prints the table that leads docs/results.md: every method on Columbia, for the same time each.

python -m benchmarks.columbia STRIPS SCRATCH [--minutes 4]

STRIPS is a strip file of the 56 people. Nothing else should run while the steps are being timed.
The same line carries on after an interruption.
"""

import argparse
import json
from pathlib import Path

import h5py

import cudaghr
import gazeprep
from cudaghr.config import merged
from cudaghr.evaluation.reports.text import as_markdown, as_text
from cudaghr.experiments.doctor.stages import rendered_domains, stages
from cudaghr.experiments.doctor.trial import Trial
from cudaghr.models.bundle import Bundle
from cudaghr.runtime.runtime import Runtime
from cudaghr.training.methods.registry import config_for
from gazeprep.files import atomic

NAMES = {
    "faze": "FAZE",
    "sted": "ST-ED",
    "sted-ps": "ST-ED+PS",
    "cudaghr": "CUDA-GHR",
    "warp": "warp",
}
SOURCE_PEOPLE, SEEN_PEOPLE = 44, 6
TUNING_SHARE, TUNING_ROWS = 0.25, slice(None, None, 8)


def write_part(strips, path, subjects, rows=slice(None)):
    if not path.exists():
        with h5py.File(strips) as whole, atomic(path) as new, h5py.File(new, "w") as part:
            part.attrs.update(whole.attrs)
            for subject in subjects:
                for name, column in whole[subject].items():
                    part[f"{subject}/{name}"] = column[rows]
    return path


def candidates(method):
    """The `tiny` preset, and the changes to it that a longer run is most likely to gain from."""
    preset = config_for("tiny", method=method)
    found = {"preset": {}, "half-rate": {"schedule": {"rate": preset.schedule.rate / 2}}}
    if preset.networks.downscale > 1:
        found["full-size"] = {"networks": {"downscale": 1}}
    return found


class Study:
    def __init__(self, strips, scratch):
        people, self.scratch = gazeprep.StripFile(strips).subjects, scratch
        source, target = people[:SOURCE_PEOPLE], people[SOURCE_PEOPLE:]
        self.source = write_part(strips, scratch / "source.h5", source)
        self.target = write_part(strips, scratch / "target.h5", target)
        self.tuning = write_part(strips, scratch / "tuning.h5", target[:SEEN_PEOPLE], TUNING_ROWS)
        gazeprep.split(self.target, seen=SEEN_PEOPLE)
        self.judge = self.estimator("independent-judge", judge=True)

    def estimator(self, name, **settings):
        folder = self.scratch / name
        return cudaghr.train_estimator(self.source, folder, preset="small", **settings).folder

    def task_net(self, method):
        equalized = config_for("tiny", method=method).equalized
        name = "task-net-equalized" if equalized else "task-net"
        return self.estimator(name, config={"equalized": equalized})

    def step_seconds(self, method, changes):
        """It is measured once and kept, so that a resumed run has the same length."""
        changes = {"networks": changes.get("networks", {})}
        path, key = self.scratch / "step_seconds.json", json.dumps([method, changes])
        known = json.loads(path.read_text()) if path.exists() else {}
        if key not in known:
            config = config_for("tiny", changes, method)
            (self.scratch / "strips.h5").unlink(missing_ok=True)
            domains = rendered_domains(self.scratch, config.equalized)
            task = Bundle.read(self.task_net(method)).estimator
            run = stages(method, config, domains, task)[method]
            trial = Trial(run, Runtime(run.hardware(cudaghr.Options())), cudaghr.Pace())
            known[key] = trial.timing().step_seconds
            path.write_text(json.dumps(known))
        return known[key]

    def trained(self, method, name, changes, seconds):
        steps = round(seconds / self.step_seconds(method, changes))
        return cudaghr.train(
            self.source,
            self.target,
            self.scratch / f"{method}-{name}-{seconds:.0f}s",
            method=method,
            preset="tiny",
            config=merged(changes, {"schedule": {"steps": steps}}),
            task_net=self.task_net(method),
        ).folder

    def tuned(self, method, seconds):
        """The candidate with the least LPIPS plus gaze error, as shares of doing nothing's."""
        path = self.scratch / f"{method}-{seconds:.0f}s-tuning.json"
        if not path.exists():
            runs = [self.trained(method, *each, seconds) for each in candidates(method).items()]
            protocol = cudaghr.Protocol(self.judge, "vgg", ["all"], identity=False)
            scores = cudaghr.evaluate(runs, self.source, self.tuning, protocol).as_json()
            path.write_text(json.dumps(scores))

        def cost(row):
            return sum(
                scores[key] / scores["doing_nothing"][key]
                for scores, key in ((row, "lpips"), (row["independent"], "partner_gaze_error"))
            )

        costs = dict(zip(candidates(method), map(cost, json.loads(path.read_text())), strict=True))
        print(f"{method}: {costs}", flush=True)
        return min(costs, key=costs.get)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("strips", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--minutes", type=float, default=4, help="of training for each method")
    parser.add_argument("--also", nargs="*", default=[], help="further models, as NAME=MODEL")
    arguments = parser.parse_args()
    gazeprep.tune_allocator()
    arguments.scratch.mkdir(parents=True, exist_ok=True)
    study, seconds = Study(arguments.strips, arguments.scratch), 60 * arguments.minutes
    for method in NAMES:
        for changes in candidates(method).values():
            study.step_seconds(method, changes)
    models = {}
    for method, title in NAMES.items():
        # The two kinds of ST-ED have the same networks and losses.
        best = study.tuned(method.removesuffix("-ps"), TUNING_SHARE * seconds)
        models[title] = study.trained(method, best, candidates(method)[best], seconds)
    models |= dict(each.split("=", 1) for each in arguments.also)
    protocol = cudaghr.Protocol(
        study.judge,
        "vgg",
        ["unseen"],
        names=list(models),
        html=arguments.scratch / "table.html",
        latex=arguments.scratch / "table.tex",
        overwrite=True,
    )
    evaluation = cudaghr.evaluate(list(models.values()), study.source, study.target, protocol)
    (arguments.scratch / "table.json").write_text(json.dumps(evaluation.as_json()))
    print(*as_text(evaluation), "", as_markdown(evaluation), sep="\n")


if __name__ == "__main__":
    main()
