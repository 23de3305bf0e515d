"""Time, peak memory and Dice, side by side. It needs the machine to itself."""

import tempfile
from argparse import ArgumentParser
from pathlib import Path

from benchmarks.peers import flim, marking, networks
from benchmarks.peers.stock_server import install
from benchmarks.peers.table import HEADER

PARTS = {
    "marking": marking.compare,
    "automatic": networks.automatic,
    "training": networks.training,
    "flim": flim.compare,
}

parser = ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", choices=PARTS, help="all of them by default")
chosen = parser.parse_args().parts or PARTS
install()
print(HEADER)
for part in chosen:
    with tempfile.TemporaryDirectory() as folder:
        PARTS[part](Path(folder))
