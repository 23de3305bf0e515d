"""How far a run has come."""

from dataclasses import dataclass, field
from typing import Any

_HOW_TO_SERVE = "To serve it, choose it on the Training page, or run: gliomark models --serve {}"
AFTER_A_CUT = (
    "The served model is unchanged. Train with the same options to go on from the last checkpoint."
)


@dataclass
class Progress:
    done: float = 0.0
    """The share of the run, from 0 to 1."""
    stage: str = "reading"
    steps: int = 0
    loss: float | None = None
    best_metric: float = 0.0
    """The best whole-tumour Dice on the validation cases so far."""
    curve: list[dict[str, float | None]] = field(default_factory=list)
    """`done`, `loss` and validation `dice`, for each hundredth of the run and each validation."""

    def advance(
        self, done: float, stage: str, dice: float | None, loss: float | None = None
    ) -> None:
        self.done, self.stage = done, stage
        self.best_metric = max(self.best_metric, dice or 0)
        if loss is not None:
            self.steps += 1
            self.loss = loss if self.loss is None else 0.9 * self.loss + 0.1 * loss
        if dice is not None or not self.curve or done >= (self.curve[-1]["done"] or 0) + 0.01:
            self.curve.append({"done": round(done, 4), "loss": self.loss, "dice": dice})


def describe_outcome(record: dict[str, Any]) -> list[str]:
    """A finished run, in words."""
    served = "is now served" if record["promoted"] else "is kept but not served"
    resumed = record["resumed"]
    return [
        *([f"It went on from a checkpoint, after {resumed['steps']} steps."] if resumed else []),
        *(f"Left out {name}: {why}" for name, why in record["skipped_cases"].items()),
        f"{record['model_version']}, trained on {len(record['train_cases'])} cases, {served}. "
        + record["reason"],
        *([_HOW_TO_SERVE.format(record["model_version"])] if not record["promoted"] else []),
        *([_describe_test(record["test"])] if record["test"] else []),
    ]


def _describe_test(test: dict[str, Any]) -> str:
    if not test["cases"]:
        return "No test case has a final label and is new to this model, so there is no test score."
    return (
        "On nine slices of {count} test cases: Dice {dice:.3f}, Jaccard {jaccard:.3f}, tumour "
        "accuracy {tumor_accuracy:.3f}, specificity {specificity:.3f}."
    ).format(count=len(test["cases"]), **test)
