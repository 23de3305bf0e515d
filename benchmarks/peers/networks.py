"""Automatic segmentation and training, against MONAI's BraTS SegResNet."""

import statistics
import time
from pathlib import Path

import gliomark
from benchmarks import data
from benchmarks.peers.stock_server import running_stock, stacked_studies
from benchmarks.peers.table import Result, forget_peak, peak_gb, row, scored
from benchmarks.server import Server, running

GOAL = 0.8
_BUDGETS_SECONDS = (20, 30, 45, 60, 90, 120, 180, 300)
_ALONE = {"val_split": 0, "max_epochs": 10**6, "multi_gpu": False, "device": "cpu"}
_SHIPPED = {"size": [224, 224, 144], "rate": 1e-4}
_TUNED = {"size": [64, 64, 64], "rate": 1e-3, "dataset": "CacheDataset"}


def automatic(folder: Path) -> None:
    """The SegResNet is untrained, which takes as long: its published weights saw these patients."""
    cases = data.split()["test"]
    studies = data.link_studies(folder / "studies", cases)
    workspace = data.held_out_workspace(folder / "workspace")
    with running("serve", "--studies", studies, "--workspace", workspace.path) as server:
        time.sleep(5)
        first = [(scored(server.infer("auto", c), c), server.infer("auto", c)) for c in cases]
        row("No marks, on a case never opened", "gliomark", [r for r, _ in first], peak_gb(server))
        again = [scored(reply, case) for (_, reply), case in zip(first, cases, strict=True)]
        row("No marks, on an open case", "gliomark", again, peak_gb(server))
    with running_stock(stacked_studies(folder / "stacked", [], cases), folder) as stock:
        for model, by in (("tuned", "SegResNet, tuned"), ("shipped", "SegResNet, as shipped")):
            forget_peak(stock)
            times = [(scored(stock.infer(model, case), case)[0], None) for case in cases[:3]]
            row("No marks", by, times, peak_gb(stock))


def training(folder: Path) -> None:
    """From scratch on the 13 dense labels. The peer gets ten times what gliomark needed."""
    split = data.split()
    studies = data.link_studies(folder / "studies", split["train"] + split["test"])
    workspace = gliomark.Workspace(folder / "workspace")
    for case in split["train"]:
        label = gliomark.load_label(data.reference(case))
        workspace.save_label(gliomark.load_case(studies, case), label)
    with running("serve", "--studies", studies, "--workspace", workspace.path) as server:
        starts = []
        for budget in _BUDGETS_SECONDS:
            time.sleep(10)
            first_step, seconds, peak = _train(server, budget)
            starts.append((first_step, None))
            dice = statistics.mean(_scores(server, "auto"))
            row("Training from scratch", "gliomark", [(seconds, dice)], peak)
            if dice >= GOAL:
                break
        row("`/train` to its first step", "gliomark", starts)

    with running_stock(stacked_studies(folder / "stacked", *split.values()), folder) as stock:
        for by, settings, cap in (("as shipped", _SHIPPED, 0), ("tuned", _TUNED, 10 * seconds)):
            first_step, ended, peak = _train_stock(stock, folder, settings | {"seconds": cap})
            row("`/train` to its first step", f"SegResNet, {by}", [(first_step, None)], peak)
        result: Result = ended, statistics.mean(_scores(stock, "tuned"))
        row("Training from scratch", "SegResNet, tuned", [result], peak)


def _scores(server: Server, model: str) -> list[float]:
    return [scored(server.infer(model, case), case)[1] or 0 for case in data.split()["test"]]


def _train(server: Server, seconds: float) -> tuple[float, float, float]:
    """The seconds to the first step and to the end, and the peak memory."""
    began, first_step, peak = time.monotonic(), 0.0, 0.0
    options = {"minutes": seconds / 60, "start": "scratch", "promote": "always"}
    status = server.http.post("/train/auto", json=options).raise_for_status().json()
    while status["status"] in ("SUBMITTED", "RUNNING"):
        if not first_step and status.get("progress", {}).get("steps"):
            first_step = time.monotonic() - began
        peak = max(peak, peak_gb(server))
        time.sleep(0.5 if first_step else 0.05)
        status = server.http.get("/train/").json()
    if status["status"] != "DONE":
        raise RuntimeError(status["details"])
    return first_step, time.monotonic() - began, peak


def _train_stock(
    stock: Server, folder: Path, settings: dict[str, object]
) -> tuple[float, float, float]:
    (steps := folder / "steps").unlink(missing_ok=True)
    began, first_step, peak = time.monotonic(), 0.0, 0.0
    stock.http.post("/train/segresnet", json=_ALONE | settings).raise_for_status()
    while stock.http.get("/train/").json()["status"] in ("SUBMITTED", "RUNNING"):
        first_step = first_step or (time.monotonic() - began if steps.exists() else 0)
        peak = max(peak, peak_gb(stock))
        time.sleep(0.5 if first_step else 0.1)
    if not steps.exists():
        raise RuntimeError(stock.http.get("/train/").json()["details"][-20:])
    return first_step, time.monotonic() - began, peak
