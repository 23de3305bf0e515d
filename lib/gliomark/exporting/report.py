"""A case's report: one HTML file that holds its pictures."""

from base64 import b64encode
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from gliomark import __version__
from gliomark.evaluation.measurements import Lesion
from gliomark.evaluation.rano import MEASURABLE_MM
from gliomark.exporting.entry import Entry
from gliomark.exporting.pictures import diameters_picture, lesion_picture
from gliomark.marks.regions import COLOURS

_MOST_PICTURES = 5
_TEMPLATES = Environment(
    loader=PackageLoader("gliomark.exporting", ""),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["png"] = lambda content: f"data:image/png;base64,{b64encode(content).decode()}"


def render_report(
    entry: Entry, lesions: list[Lesion], rows: dict[str, list[dict[str, Any]]]
) -> str:
    """`rows` are the case's own in each table."""
    case, label = entry.case, entry.label
    foci = zip(rows["rano"], (focus for lesion in lesions for focus in lesion.foci), strict=True)
    large = [(row, focus) for row, focus in foci if focus.outer.measurable][:_MOST_PICTURES]
    return _TEMPLATES.get_template("report.html").render(
        case=rows["cases"][0],
        lesions=rows["lesions"],
        foci=rows["rano"],
        lesion_pictures=[lesion_picture(case, label, x.center) for x in lesions[:_MOST_PICTURES]],
        focus_pictures=[(row, diameters_picture(case, focus)) for row, focus in large],
        status=entry.source.caption,
        sequences=[sequence.caption for sequence in case.sequences],
        warnings=entry.warnings,
        outlined=label.names,
        colours={region.key: colour for region, colour in COLOURS.items()},
        measurable_mm=MEASURABLE_MM,
        version=__version__,
    )
