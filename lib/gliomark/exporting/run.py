"""Choose the cases, and pass each to a format's writer."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from gliomark import __version__
from gliomark.cases.studies import CaseFiles, find_cases
from gliomark.errors import InputError, NotFoundError
from gliomark.exporting.destination import OccupiedError, open_destination
from gliomark.exporting.entry import Entry, LabelSource, source_of
from gliomark.exporting.options import Options
from gliomark.exporting.writer import Writer
from gliomark.workspace.workspace import Workspace
lazy from gliomark.exporting.nifti import NiftiWriter
lazy from gliomark.exporting.nnunet import NnunetWriter
lazy from gliomark.exporting.seg import SegWriter
lazy from gliomark.exporting.tables import TableWriter

_INCLUDED = {
    "accepted": {LabelSource.FINAL},
    "annotated": set(LabelSource) - {LabelSource.AUTOMATIC},
    "all": set(LabelSource),
}
_WRITERS: dict[str, Callable[[], type[Writer]]] = {
    "nifti": lambda: NiftiWriter,
    "nnunet": lambda: NnunetWriter,
    "dicom-seg": lambda: SegWriter,
    "csv": lambda: TableWriter,
}


def run_export(
    studies: Path,
    workspace: Workspace,
    output: Path,
    options: Options,
    progress: Callable[[list[str]], Iterable[str]],
) -> dict[str, Any]:
    """Returns the record that is also written beside the files. A bad case stops no other."""
    cases = find_cases(studies)
    sources, left_out = _choose(studies, cases, workspace, options)
    protected = [("the workspace", workspace.path), ("the studies folder", studies)]
    # A case's folder may be a link to somewhere else.
    homes = {source.path.parent for files in cases.values() for source in files.scans.values()}
    protected += [("a case's folder", home) for home in homes]

    exported, failed = {}, {}
    with open_destination(output, f"gliomark-{options.format}.json", protected) as destination:
        writer = _WRITERS[options.format]()(destination, options, [cases[n] for n in sources])
        for name in progress(list(sources)):
            entry = Entry(cases[name], workspace, sources[name])
            try:
                exported[name] = entry.acceptance() | writer.add(entry)
            except OccupiedError:
                raise
            except InputError as error:
                failed[name] = str(error)
        if not exported:
            name, reason = next(iter(failed.items()))
            raise InputError(f"No case could be exported. {name}: {reason}")
        record = {
            "gliomark": __version__,
            "options": options.model_dump(mode="json", exclude_unset=True),
            "cases": exported,
            "failed": failed,
            "left_out": left_out,
            "notes": writer.finish(),
        }
        destination.commit(record)
    return record


def _choose(
    studies: Path, cases: dict[str, CaseFiles], workspace: Workspace, options: Options
) -> tuple[dict[str, LabelSource], list[str]]:
    if not cases:
        raise InputError(f"{studies} holds no NIfTI or NRRD scans.")
    if unknown := sorted(set(options.cases) - cases.keys()):
        raise NotFoundError(f"{studies} holds no case named {unknown[0]}.")
    sources = {name: source_of(cases[name], workspace) for name in options.cases or cases}
    chosen = {n: source for n, source in sources.items() if source in _INCLUDED[options.include]}
    if not chosen:
        lack = "an accepted label" if options.include == "accepted" else "a label or saved marks"
        raise InputError(f"No case has {lack}. --include all exports the others too.")
    return chosen, sorted(sources.keys() - chosen.keys())
