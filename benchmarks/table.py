"""Prints the table in docs/performance.md. Nothing else should run meanwhile.

python -m benchmarks.table SCRATCH --cuda-ghr CHECKOUT --faze CHECKOUT
"""

import argparse
from pathlib import Path

from .baselines import baselines
from .measuring import Peers, header
from .networks import networks
from .preprocessing import preprocessing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path, help="a folder with 8 GB free; its inputs are reused")
    parser.add_argument("--only", choices=["preprocessing", "networks", "baselines"])
    parser.add_argument("--frames", type=int, default=20_000)
    Peers.add_options(parser)
    arguments = parser.parse_args()
    peers = Peers(arguments.timer, arguments.cuda_ghr, arguments.faze)
    arguments.scratch.mkdir(parents=True, exist_ok=True)
    header()
    if arguments.only in (None, "preprocessing"):
        preprocessing(arguments.scratch, peers, arguments.frames)
    if arguments.only in (None, "networks"):
        networks(arguments.scratch, peers)
    if arguments.only in (None, "baselines"):
        baselines(arguments.scratch)


if __name__ == "__main__":
    main()
