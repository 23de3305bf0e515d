"""`gliomark segment`."""

import logging
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from tqdm import tqdm

from gliomark import distributed
from gliomark.api import segment
from gliomark.cases.case import Case, read_case
from gliomark.cases.images import extension_of, read_image
from gliomark.cases.studies import CaseFiles, find_cases
from gliomark.cli.arguments import default_workspace
from gliomark.errors import ConflictError, InputError, UnpreparedError
from gliomark.marks.ellipse_files import read_ellipses
from gliomark.marks.label import label_extension
from gliomark.workspace.workspace import Workspace, existing_workspace
lazy from gliomark.preparation.batch import Batch
lazy from gliomark.preparation.opening import open_study

logger = logging.getLogger(__name__)


def run(
    folder: Path,
    ellipses: list[Path],
    scribbles: Path | None,
    model: str,
    workspace: Path | None,
    output: Path,
    on: str | None,
    choose: list[str],
) -> None:
    raw = cache(lambda: Batch(folder, choose))
    cases = find_cases(folder)
    if not any(files.scans for files in cases.values()):
        cases = {name: study.files or CaseFiles(name) for name, study in raw().studies.items()}

    def load(files: CaseFiles) -> Case:
        if (files.scans or files.problem) and not (on or choose):
            with suppress(UnpreparedError):
                return read_case(files)
        space = on or (read_image(scribbles).grid if scribbles else None)
        return open_study(raw().studies[files.id], space, raw().choices)

    workspace = workspace or default_workspace()
    opened: Workspace | None = existing_workspace(workspace) if workspace else None
    single = bool(ellipses or scribbles or extension_of(output.name))
    if single and len(cases) > 1:
        raise InputError(
            f"{folder} holds {len(cases)} cases. Marks, and a file as -o, are for one."
        )
    targets = {
        name: output if single and not output.is_dir() else output / f"{name}.nii.gz"
        for name in cases
    }
    _check_targets(cases, list(targets.values()), [*ellipses, *([scribbles] if scribbles else [])])

    failed = 0
    own = distributed.own_share(list(cases.items()))
    for name, files in tqdm(own, unit="case", disable=single or distributed.rank() > 0):
        try:
            # An SR is read in the prepared case's space, which --on and --choose leave.
            drawn = ellipses and read_ellipses(*ellipses, case=None if on or choose else files)
            result = segment(
                load(files),
                drawn or ellipses,
                scribbles,
                model=None if model == "none" else model,
                workspace=opened,
            )
        except InputError as error:
            if single or isinstance(error, ConflictError):
                raise
            tqdm.write(f"{name}: {error}", file=sys.stderr)
            failed += 1
            continue
        result.save(targets[name])
        summary = result.summary()
        volumes = ", ".join(f"{key} {ml:.1f} ml" for key, ml in summary["volumes_ml"].items())
        used = ", ".join([*summary["sequences"], summary["model_version"] or "no trained model"])
        tqdm.write(f"{targets[name]}: {volumes} ({used})")
        for warning in summary["warnings"]:
            logger.warning(warning)
    # All wait here, since torchrun ends the others when one process reports a failure.
    if failed := sum(distributed.gather(failed)):
        raise InputError(f"{failed} of {len(cases)} cases could not be segmented.")


def _check_targets(cases: dict[str, CaseFiles], targets: list[Path], marks: list[Path]) -> None:
    inputs = [*marks, *(path for files in cases.values() for path in files.paths)]
    protected = {path.resolve() for path in inputs}
    for target in targets:
        label_extension(target.name)
        if target.resolve() in protected:
            raise InputError(f"{target} is one of the input files, which are never overwritten.")
