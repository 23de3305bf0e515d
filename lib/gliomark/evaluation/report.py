"""Score a result, or a folder of them, against references."""

from collections.abc import Callable, Iterable
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from gliomark.cases.studies import find_labels
from gliomark.errors import InputError, NotFoundError
from gliomark.evaluation.confusion import confusion, measures
from gliomark.evaluation.details import DETAILS, detailed_scores
from gliomark.evaluation.scores import Scores, mean_scores, score_label
from gliomark.evaluation.surfaces import TOLERANCE_MM
from gliomark.marks.label import Label
from gliomark.marks.label_files import read_label, read_supplied_label

type Labels = Label | str | PathLike[str]


def evaluate(
    results: Labels,
    references: Labels,
    progress: Callable[[list[str]], Iterable[str]] = iter,
    *,
    nine_slices: bool = False,
    dice_only: bool = False,
    tolerance_mm: float = TOLERANCE_MM,
) -> dict[str, Any]:
    """Dice of labels, files or folders: `{"mean": {...}, "cases": {id: {...}}, ...}`.

    Folders are matched by case id. Cases on one side only are listed, and not scored.
    `whole_tumor` has further measures, of whole volumes or of `nine_slices` of each.
    Unless `dice_only`, each of `DETAILS`, such as `hd95`, has a `mean` and `cases` of its own.
    """
    if not tolerance_mm >= 0:
        raise InputError(f"The tolerance must be 0 mm or more, not {tolerance_mm}.")
    ours, theirs = _readers(results), _readers(references)
    if len(ours) == len(theirs) == 1 and not (_is_folder(results) and _is_folder(references)):
        ours = dict(zip(theirs, ours.values(), strict=True))
    if not ours.keys() & theirs.keys():
        raise InputError(
            f"No result has a reference with the same case id: the results are {list(ours)[:3]}, "
            f"and the references {list(theirs)[:3]}."
        )
    cases, matrices = {}, []
    details: dict[str, dict[str, Scores]] = {key: {} for key in DETAILS if not dice_only}
    for name in progress(sorted(ours.keys() & theirs.keys())):
        try:
            result, reference = ours[name](), theirs[name]()
            cases[name] = score_label(result, reference)
            matrices.append(confusion(result, reference, nine_slices=nine_slices))
        except InputError as error:
            raise InputError(f"{name}: {error}") from error
        if not dice_only:
            for key, scores in detailed_scores(result, reference, tolerance_mm).items():
                details[key][name] = scores
    return {
        **_with_mean(cases),
        **{key: _with_mean(scores) for key, scores in details.items()},
        "whole_tumor": measures(matrices),
        "without_reference": sorted(ours.keys() - theirs.keys()),
        "without_result": sorted(theirs.keys() - ours.keys()),
    }


def _with_mean(cases: dict[str, Scores]) -> dict[str, Any]:
    return {"mean": mean_scores(list(cases.values())), "cases": cases}


def _is_folder(labels: Labels) -> bool:
    return not isinstance(labels, Label) and Path(labels).is_dir()


def _readers(labels: Labels) -> dict[str, Callable[[], Label]]:
    if isinstance(labels, Label):
        return {"label": lambda: labels}
    path = Path(labels)
    if path.is_dir():
        return {
            name: partial(read_supplied_label, files) for name, files in find_labels(path).items()
        }
    if not path.exists():
        raise NotFoundError(f"{path} does not exist.")
    return {path.name.split(".")[0]: partial(read_label, path)}
