"""The ellipse paper's splits by patient, and scores on their test patients."""

from typing import Any

from gliomark.cases.studies import CaseFiles
from gliomark.errors import InputError
from gliomark.evaluation.confusion import confusion, measures
from gliomark.marks.marks import Marks
from gliomark.networks.model import Model
from gliomark.segmentation.pipeline import segment_case
from gliomark.training.examples import read_example
from gliomark.workspace.workspace import Workspace, scattered

type Cases = dict[str, CaseFiles]


def with_test_cases(by_role: dict[str, Cases], split: str) -> dict[str, Cases]:
    """Move patients to `test`. One whose role is validation is never trained on, in any split."""
    if split == "workspace":
        return by_role | {"test": {}}
    train, validation = by_role["train"], by_role["validation"]
    patients = scattered(files.patient for files in train.values())
    total = len(patients) + len({files.patient for files in validation.values()})
    share = {"60/20/20": 0.6, "20/80": 0.2}[split]
    kept = set(patients[: max(round(share * total), 1)])
    test = {name: files for name, files in train.items() if files.patient not in kept}
    if split == "20/80":
        test, validation = test | validation, {}
    return {
        "train": {n: f for n, f in train.items() if n not in test},
        "validation": validation,
        "test": test,
    }


def score_on_nine_slices(model: Model, cases: Cases, workspace: Workspace) -> dict[str, Any]:
    """The paper's measures, over the cases that have a final label and can be read."""
    matrices = {}
    for name, files in cases.items():
        try:
            example = read_example(files, workspace)
            if example.label:
                result = segment_case(example.case, Marks(), model).label
                matrices[name] = confusion(result, example.label, nine_slices=True)
        except InputError:
            continue
    return {"cases": sorted(matrices), **(measures(list(matrices.values())) if matrices else {})}
