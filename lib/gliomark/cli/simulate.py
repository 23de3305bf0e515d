"""`gliomark simulate`."""

import csv
import io
import tempfile
from itertools import product
from pathlib import Path

from tqdm import tqdm

from gliomark.atomic import write_file
from gliomark.cases.studies import find_cases
from gliomark.errors import InputError
from gliomark.simulation.campaign import Plan, campaign, split
from gliomark.simulation.summary import Rows, describe, plot
from gliomark.validation import validated


def run(studies: Path, output: Path, effort: list[str], **given: object) -> None:
    chosen = {key: value for key, value in given.items() if value is not None}
    efforts = {key: value for key, _, value in (item.partition("=") for item in effort)}
    plan = validated(Plan, chosen | {"effort": efforts})
    if output.resolve().is_relative_to(studies.resolve()):
        raise InputError(f"{output} lies inside the studies folder, which is never written to.")
    cases = split(find_cases(studies), plan)
    runs = list(
        product(range(plan.seeds), dict.fromkeys(plan.marks), dict.fromkeys(plan.strategies))
    )
    rows: Rows = []
    for seed, kind, strategy in tqdm(runs, unit="campaign"):
        with tempfile.TemporaryDirectory() as folder:
            rows += campaign(cases, plan, strategy, kind, seed, Path(folder))
        table = csv.DictWriter(text := io.StringIO(), rows[0])
        table.writeheader()
        table.writerows(rows)
        write_file(output / "simulation.csv", text.getvalue().encode())
    plot(rows).savefig(output / "simulation.png", dpi=110)
    print(f"Whole-tumour Dice on {len(cases.test)} test cases, from simulated marks:\n")
    print(*describe(rows), f"\nEvery score and the plot are in {output}.", sep="\n")
