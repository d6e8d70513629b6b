"""Timing whole commands, ours and the authors'."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

SHARED = Path(__file__).parents[2] / "shared"


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mb: float
    """Resident memory of the largest process."""
    output: str


def run(*arguments: object, **environment: str) -> Run:
    """Python with these arguments, start-up included."""
    line, peak = [sys.executable, *map(str, arguments)], 0
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = psutil.Popen(line, stdout=output, stderr=errors, env=os.environ | environment)
        while True:
            try:
                peak = max(peak, *(p.memory_info().rss for p in [process, *process.children(True)]))
                process.wait(0.25)
                break
            except psutil.TimeoutExpired, psutil.NoSuchProcess:
                continue
        seconds = time.perf_counter() - start
        output.seek(0), errors.seek(0)
        if process.returncode:
            raise subprocess.SubprocessError(f"{' '.join(line)}\n{errors.read()[-5000:]}")
        return Run(seconds, peak / 1e6, output.read())


def gaze(*arguments: object, **environment: str) -> Run:
    return run("-m", "gaze_cli", *arguments, **environment)


@dataclass(frozen=True)
class Peers:
    """Existing checkouts of the authors' programs, and the script that times them."""

    timer: Path
    cuda_ghr: Path | None
    faze: Path | None

    @staticmethod
    def add_options(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--timer", type=Path, default=SHARED / "tools/time_peer.py")
        parser.add_argument("--cuda-ghr", type=Path, help="a checkout of jswati31/cuda-ghr")
        parser.add_argument("--faze", type=Path, help="a checkout of swook/faze_preprocess")

    def time(self, job: str, *arguments: object) -> tuple[float, float]:
        """The job's figure and its peak memory in MB. NaN without the checkout."""
        checkout = self.faze if job == "preprocess" else self.cuda_ghr
        if checkout is None:
            return float("nan"), float("nan")
        done = run(self.timer, job, checkout, *arguments)
        return float(done.output.split()[-1]), done.peak_mb


def row(name: str, ours: float, unit: str, theirs: float | None = None, note: str = "") -> None:
    """A line of the table. For rates more is better, and for the rest less is."""
    compared = " | "
    if theirs is not None:
        compared = f"{figure(theirs)} | {ours / theirs if '/s' in unit else theirs / ours:.1f}x"
    print(f"| {name} | {figure(ours)} {unit} | {compared} | {note} |", flush=True)


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def header() -> None:
    print("| Job | Ours | Peer | Ratio | Notes |\n|---|---|---|---|---|")
