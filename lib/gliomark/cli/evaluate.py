"""`gliomark evaluate`."""

import json
import logging
from pathlib import Path

from tqdm import tqdm

from gliomark.evaluation.report import evaluate

logger = logging.getLogger(__name__)


def run(results: Path, references: Path, *, as_json: bool, nine_slices: bool) -> None:
    report = evaluate(
        results,
        references,
        lambda names: tqdm(names, unit="case", leave=False),
        nine_slices=nine_slices,
    )
    if as_json:
        print(json.dumps(report, indent=1))
        return
    rows = [*report["cases"].items(), ("mean", report["mean"])]
    width = max(len(name) for name, _ in rows)
    print("Dice".ljust(width), *(region.rjust(6) for region in report["mean"]))
    for name, scores in rows:
        print(name.ljust(width), *("     -" if s is None else f"{s:6.3f}" for s in scores.values()))
    print(
        "Whole tumour{where}: Dice {dice:.3f}, Jaccard {jaccard:.3f}, "
        "accuracy {tumor_accuracy:.3f}, specificity {specificity:.4f}".format(
            where=" on nine slices" * nine_slices, **report["whole_tumor"]
        )
    )
    for key, lack in (("without_reference", "reference"), ("without_result", "result")):
        if names := report[key]:
            logger.warning("Not scored, having no %s: %s", lack, ", ".join(names))
