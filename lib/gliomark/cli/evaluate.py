"""`gliomark evaluate`."""

import json
import logging
from pathlib import Path

from tqdm import tqdm

from gliomark.evaluation.report import evaluate
from gliomark.evaluation.scores import REGIONS, Scores

logger = logging.getLogger(__name__)


def run(
    results: Path,
    references: Path,
    *,
    as_json: bool,
    nine_slices: bool,
    dice_only: bool,
    tolerance: float,
) -> None:
    report = evaluate(
        results,
        references,
        lambda names: tqdm(names, unit="case", leave=False),
        nine_slices=nine_slices,
        dice_only=dice_only,
        tolerance_mm=tolerance,
    )
    if as_json:
        print(json.dumps(report, indent=1))
        return
    _print_table("Dice", [*report["cases"].items(), ("mean", report["mean"])])
    print(
        "Whole tumour{where}: Dice {dice:.3f}, Jaccard {jaccard:.3f}, "
        "accuracy {tumor_accuracy:.3f}, specificity {specificity:.4f}".format(
            where=" on nine slices" * nine_slices, **report["whole_tumor"]
        )
    )
    if not dice_only:
        captions = {
            "hd95": "HD95, mm",
            "surface_dice": f"Surface Dice, {tolerance:g} mm",
            "lesion_dice": "Lesion-wise Dice",
            "lesion_hd95": "Lesion-wise HD95, mm",
            "missed_lesions": "Missed lesions",
            "false_lesions": "False lesions",
        }
        print()
        _print_table("Mean a case", [(text, report[key]["mean"]) for key, text in captions.items()])
    for key, lack in (("without_reference", "reference"), ("without_result", "result")):
        if names := report[key]:
            logger.warning("Not scored, having no %s: %s", lack, ", ".join(names))


def _print_table(title: str, rows: list[tuple[str, Scores]]) -> None:
    width = max(len(name) for name, _ in rows)
    print(title.ljust(width), *(region.rjust(6) for region in REGIONS))
    for name, scores in rows:
        cells = ("-" if s is None else f"{s:.{3 if s < 10 else 1}f}" for s in scores.values())
        print(name.ljust(width), *(cell.rjust(6) for cell in cells))
