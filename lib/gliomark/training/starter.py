"""Train a starter model: `python -m gliomark.training.starter STUDIES OUTPUT`.

It is the `auto` recipe from scratch, on every labelled case of the folder.
"""

import json
import time
from argparse import ArgumentParser
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from tqdm import tqdm

from gliomark.atomic import write_file
from gliomark.cases.studies import CaseFiles, find_cases
from gliomark.networks.model import Model
from gliomark.training.auto import CPU_PATCHES, AutoRecipe
from gliomark.training.engine import run_stage
from gliomark.training.options import Options
from gliomark.training.recipe import Cohort
from gliomark.workspace.workspace import Workspace

STEPS = 5000


def train_starter(cases: dict[str, CaseFiles], output: Path, steps: int = STEPS) -> None:
    """Write `model.safetensors` and `record.json` to a folder."""
    began = time.monotonic()
    torch.manual_seed(0)
    with TemporaryDirectory() as empty, tqdm(total=steps, mininterval=30) as bar:
        cohort = Cohort(cases, Workspace(empty), np.random.default_rng(0))
        recipe = AutoRecipe(cohort, Options(start="scratch", steps=steps), None)
        recipe.patches = CPU_PATCHES  # So that the recipe is the same on any device.
        (stage,) = recipe.stages()
        run_stage(recipe.network, stage, steps, np.inf, lambda _: bar.update())
    record = {
        "trained": datetime.now(UTC).isoformat(timespec="seconds"),
        "seconds": round(time.monotonic() - began),
        "steps": {stage.name: steps},
        "train_cases": sorted(cohort.used),
        "patients_seen": sorted({cases[name].patient for name in cohort.used}),
        "tissues": recipe.tissues,
    }
    # Half precision halves the file. The network computes in 16 bits wherever it can.
    write_file(output / "model.safetensors", Model(recipe.network.half(), recipe.tissues).encode())
    write_file(output / "record.json", json.dumps(record, indent=1).encode() + b"\n")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("studies", type=Path, help="cases with seg files")
    parser.add_argument("output", type=Path, help="the folder to write to")
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--without", nargs="+", default=[], metavar="CASE", help="held out")
    arguments = parser.parse_args()
    cases = find_cases(arguments.studies)
    if unknown := set(arguments.without) - cases.keys():
        parser.error(f"There is no case {', '.join(sorted(unknown))}.")
    kept = {name: f for name, f in cases.items() if f.labels and name not in arguments.without}
    train_starter(kept, arguments.output, arguments.steps)


if __name__ == "__main__":
    main()
