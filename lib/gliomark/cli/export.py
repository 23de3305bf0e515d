"""`gliomark export`."""

import logging
from collections import Counter
from pathlib import Path

from tqdm import tqdm

from gliomark.api import export
from gliomark.cli.arguments import default_workspace
from gliomark.errors import InputError
from gliomark.exporting.entry import LabelSource

logger = logging.getLogger(__name__)


def run(studies: Path, workspace: Path | None, output: Path, **given: str | None) -> None:
    workspace = workspace or default_workspace()
    options = {key: value for key, value in given.items() if value is not None}
    record = export(
        studies,
        workspace,
        options.pop("format"),
        output,
        progress=lambda names: tqdm(names, unit="case", leave=False),
        **options,
    )
    cases, failed = record["cases"], record["failed"]
    print(f"Exported to {output}:")
    for source, count in Counter(case["label_source"] for case in cases.values()).items():
        print(f"{count:5}  {LabelSource(source).caption}")
    if record["left_out"]:
        print(f"{len(record['left_out']):5}  Left out; --include all would add them")
    for name, case in cases.items():
        for warning in case.get("warnings", ()):
            logger.warning("%s: %s", name, warning)
    for note in record["notes"]:
        logger.warning(note)
    for name, reason in failed.items():
        logger.error("%s: %s", name, reason)
    if failed:
        raise InputError(
            f"{len(failed)} of {len(failed) + len(cases)} cases could not be exported."
        )
