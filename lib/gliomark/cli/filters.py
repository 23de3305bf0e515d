"""`gliomark filters`."""

import json
from pathlib import Path

from gliomark.atomic import write_file
from gliomark.cases.case import load_case
from gliomark.cases.studies import find_cases
from gliomark.errors import InputError
from gliomark.flim.activations import encode_png
from gliomark.marks.label import label_extension
from gliomark.training.filters import Filters
from gliomark.workspace.workspace import existing_workspace


def run(
    studies: Path,
    workspace: Path,
    runs: list[str] | None,
    preset: str | None,
    select: list[str],
    automatic: list[str],
    layer: int,
    case: str | None,
    activation: str | None,
    output: Path | None,
    *,
    estimate: bool,
    as_json: bool,
) -> None:
    opened = existing_workspace(workspace)
    output = output or Path(f"{activation}.nii.gz" if activation else "filters.png")
    if output.resolve().is_relative_to(studies.resolve()):
        raise InputError(f"{output} lies inside the studies folder, which is never written to.")
    is_picture = output.suffix.lower() == ".png"
    if not activation and not is_picture:
        raise InputError(f"The contact sheet is a PNG file, so it cannot be {output}.")

    filters = Filters(find_cases(studies), opened)
    if estimate or runs or preset or not opened.galleries.newest():
        filters.estimate(runs and [pair.split(",") for pair in runs], preset or "default")
    if select or automatic:
        filters.select(select, automatic)
    listing = filters.listing(layer=layer)
    shown = load_case(studies, case or listing["cases"][0])
    if not activation:
        content = encode_png(filters.contact_sheet(shown, layer))
    elif is_picture:
        content = filters.picture(activation, shown)
    else:
        content = filters.volume(activation, shown, shown.grid, label_extension(output.name))
    write_file(output, content)

    if as_json:
        print(json.dumps(listing, indent=1))
        return
    for entry in listing["filters"]:
        if entry["selected"]:
            region = max(entry["answers_to"], key=entry["answers_to"].get)
            print(f"{entry['id']:14}{entry['chosen_by']:11}answers most to {region}")
    print(f"These are in use, of {len(listing['filters'])} candidates. {output} shows {shown.id}.")
