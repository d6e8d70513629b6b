"""Strips a second for the network calls of the authors' evaluator, on their own modules.

python -m benchmarks.their_evaluator TIMER CHECKOUT
"""

import runpy
import sys
import tempfile
from pathlib import Path

import torch

BATCH = 16

if __name__ == "__main__":
    timer, checkout = runpy.run_path(sys.argv[1]), Path(sys.argv[2])
    sys.path.insert(0, str(checkout))
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        theirs = timer["controller"](checkout, Path(scratch))
        theirs.eval_mode_on()
        strips = torch.rand(BATCH, 3, 64, 256, device=theirs.device)
        code_and_pose = [torch.zeros(BATCH, size, device=theirs.device) for size in (24, 3)]
        calls = [
            (6, lambda: theirs.generator(code_and_pose)),
            (3, lambda: theirs.image_encoder(strips)),
            (7, lambda: theirs.task_net(strips)),
        ]
        print(BATCH / sum(count * timer["median_seconds"](call) for count, call in calls))
