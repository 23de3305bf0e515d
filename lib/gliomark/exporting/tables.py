"""Measurements as CSV tables, with a report for each case."""

import csv
import io
from typing import Any

from gliomark.cases.sequences import Sequence
from gliomark.evaluation.measurements import Lesion, measure_lesions, volumes_ml
from gliomark.exporting.entry import Entry
from gliomark.exporting.report import render_report
from gliomark.exporting.writer import Writer
from gliomark.marks.label import Label
from gliomark.marks.regions import TISSUES, Region

type Row = dict[str, Any]

_VOLUMES = [f"{region.key}_ml" for region in (Region.WHOLE_TUMOR, *TISSUES)]
_COLUMNS = {
    "cases": [
        *("case", "accepted", "label_source", "accepted_by", "accepted_at", "model_version"),
        *("sequences", *_VOLUMES, "lesions", "rano_measurable_lesions", "rano_long_mm"),
        *("rano_short_mm", "rano_sum_of_products_mm2"),
    ],
    "lesions": ["case", "accepted", "lesion", *_VOLUMES, "center_r", "center_a", "center_s"],
    "rano": [
        *("case", "accepted", "lesion", "focus", "enhancing_tumor_ml", "long_mm", "short_mm"),
        *("product_mm2", "measurable", "slice_s", "outer_long_mm", "outer_short_mm"),
    ],
}


class TableWriter(Writer):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._rows: dict[str, list[Row]] = {name: [] for name in _COLUMNS}

    def add(self, entry: Entry) -> dict[str, Any]:
        lesions = measure_lesions(entry.label)
        rows = _rows(entry, lesions)
        report = render_report(entry, lesions, rows)
        file = self.destination.write(
            f"reports/{entry.files.id}.html", report.encode(errors="replace")
        )
        for name, found in rows.items():
            self._rows[name] += found
        return {"file": file, **entry.making()}

    def finish(self) -> list[str]:
        for name, rows in self._rows.items():
            table = csv.DictWriter(text := io.StringIO(), _COLUMNS[name], quoting=csv.QUOTE_STRINGS)
            table.writeheader()
            table.writerows({key: _as_text(value) for key, value in row.items()} for row in rows)
            self.destination.write(f"{name}.csv", text.getvalue().encode(errors="replace"))
        return []


def _rows(entry: Entry, lesions: list[Lesion]) -> dict[str, list[Row]]:
    """What the label cannot tell is None, never zero."""
    label, common = entry.label, {"case": entry.files.id, "accepted": entry.source.accepted}
    shows_enhancement = _shows_enhancement(label, entry.case.sequences)

    def volumes(found: dict[str, float]) -> Row:
        row: Row = dict.fromkeys(_VOLUMES) | {f"{key}_ml": ml for key, ml in found.items()}
        return row if shows_enhancement else row | {"enhancing_tumor_ml": None}

    by_lesion, by_focus = [], []
    for number, lesion in enumerate(lesions, 1):
        center = {
            f"center_{a}": round(float(at), 1) for a, at in zip("ras", lesion.center, strict=True)
        }
        by_lesion.append(common | {"lesion": number} | volumes(lesion.volumes_ml) | center)
        by_focus += [
            common
            | {
                "lesion": number,
                "focus": place,
                "enhancing_tumor_ml": focus.volume_ml,
                "long_mm": focus.diameters.lengths_mm[0],
                "short_mm": focus.diameters.lengths_mm[1],
                "product_mm2": focus.diameters.product_mm2,
                "measurable": "yes" if focus.diameters.measurable else "no",
                "slice_s": round(float(focus.diameters.ends[..., 2].mean()), 1),
                "outer_long_mm": focus.outer.lengths_mm[0],
                "outer_short_mm": focus.outer.lengths_mm[1],
            }
            for place, focus in enumerate(lesion.foci, 1)
        ]
    pairs = [focus.diameters for lesion in lesions for focus in lesion.foci]
    measurable = sorted((pair for pair in pairs if pair.measurable), key=lambda p: -p.product_mm2)
    long, short = measurable[0].lengths_mm if measurable else (None, None)
    rano = {
        "rano_measurable_lesions": len(measurable),
        "rano_long_mm": long,
        "rano_short_mm": short,
        "rano_sum_of_products_mm2": round(sum(pair.product_mm2 for pair in measurable), 1),
    }
    case = {
        **common,
        **entry.acceptance(),
        "model_version": entry.model_version,
        "sequences": " ".join(entry.case.sequences),
        **volumes(volumes_ml(label)),
        "lesions": len(lesions),
        **(rano if shows_enhancement else dict.fromkeys(rano)),
    }
    return {"cases": [case], "lesions": by_lesion, "rano": by_focus}


def _shows_enhancement(label: Label, sequences: list[Sequence]) -> bool:
    seen = Sequence.T1CE in sequences or bool((label.codes == Region.ENHANCING_TUMOR).any())
    return label.tissues and seen


def _as_text(value: object) -> object:
    """A spreadsheet would run text that begins like a formula, even in quotes."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
