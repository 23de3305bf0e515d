"""Simulated campaigns' rows as means with intervals, and as a plot."""

from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter
from scipy import stats

from gliomark.evaluation.scores import REGIONS

type Rows = list[dict[str, Any]]

_COLOURS = {"ellipses": "#0072b2", "scribbles": "#009e73", "dense": "#d55e00"}


def interval(values: list[float]) -> tuple[float, float]:
    """The mean, and half the width of its 95% interval by Student's t: 0 for one value."""
    spread = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values) if len(values) > 1 else 0
    return float(np.mean(values)), float(spread)


def describe(rows: Rows) -> list[str]:
    """A table of whole-tumour Dice, with the lead of `informative` over `random`, seed by seed."""
    groups: dict[tuple[str, int, float], dict[str, list[float]]] = defaultdict(dict)
    for row in rows:
        group = groups[row["marks"], row["cases"], row["minutes"]]
        group.setdefault(row["strategy"], []).append(row["WT"])
    for group in groups.values():
        if len(group) == 2:
            group["informative − random"] = np.subtract(
                group["informative"], group["random"]
            ).tolist()
    columns = ["Marks", "Cases", "Minutes", *next(iter(groups.values()))]
    lines = [columns, ["---"] * len(columns)]
    for (kind, cases, minutes), group in groups.items():
        pairs = map(interval, group.values())
        cells = [f"{mean:.3f}" + (f" ± {half:.3f}" if half else "") for mean, half in pairs]
        lines.append([kind, str(cases), f"{minutes:g}", *cells])
    return [f"| {' | '.join(line)} |" for line in lines]


def plot(rows: Rows) -> Figure:
    regions = [region for region in REGIONS if any(row[region] is not None for row in rows)]
    figure = Figure(figsize=(3 + 3.2 * len(regions), 3.6), layout="constrained")
    panels = figure.subplots(1, len(regions), sharey=True, squeeze=False)[0]
    for panel, region in zip(panels, regions, strict=True):
        curves: dict[tuple[str, str], dict[float, list[float]]] = defaultdict(dict)
        for row in rows:
            if row[region] is not None:
                curve = curves[row["marks"], row["strategy"]]
                curve.setdefault(row["minutes"], []).append(row[region])
        for (kind, strategy), curve in curves.items():
            means, halves = np.transpose([interval(values) for values in curve.values()])
            style = "o-" if strategy == "informative" else "x--"
            panel.plot(list(curve), means, style, color=_COLOURS[kind], label=f"{kind}, {strategy}")
            panel.fill_between(
                list(curve), means - halves, means + halves, color=_COLOURS[kind], alpha=0.12, lw=0
            )
        if len({row["marks"] for row in rows}) > 1:
            panel.set_xscale("symlog", linthresh=1)
            panel.xaxis.set_major_formatter(ScalarFormatter())
        panel.set(
            title=region, xlabel="Minutes of annotation (assumed)", xlim=(0, None), ylim=(0, 1)
        )
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("Dice with no marks, on the test cases")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper", frameon=False)
    return figure
