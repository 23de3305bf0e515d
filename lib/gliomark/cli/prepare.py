"""`gliomark prepare`."""

import sys
from pathlib import Path

from tqdm import tqdm

from gliomark.errors import InputError, require
from gliomark.preparation.batch import Batch


def run(raw: Path, output: Path | None, choose: list[str]) -> None:
    batch, failed = Batch(raw, choose), 0
    if output is None:
        for name, study in batch.studies.items():
            print(name, *(f"{series}: {series.verdict}" for series in study.series), sep="\n  ")
        return
    require("highdicom", "deepbet")
    with tqdm(total=len(batch.studies), unit="case") as bar:
        for outcome in batch.run(output, lambda *parts: bar.set_postfix_str(": ".join(parts))):
            failed += outcome.status == "failed"
            bar.write(str(outcome), file=sys.stderr if outcome.problem else sys.stdout)
            bar.update()
    if failed:
        raise InputError(f"{failed} of {len(batch.studies)} cases could not be prepared.")
    print("Look at check.png in each case's folder before you rely on it.")
