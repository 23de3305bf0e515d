"""Prepare one study as a case folder."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from gliomark.atomic import write_folder
from gliomark.cases.case import case_of, check_extent
from gliomark.cases.geometry import Array, Grid
from gliomark.cases.images import encode_image
from gliomark.cases.inspection import misplaced
from gliomark.cases.sequences import Sequence
from gliomark.cases.studies import PREPARATION_RECORD, CaseFiles, Source
from gliomark.errors import InputError
from gliomark.marks.label import Label
from gliomark.marks.label_files import read_supplied_label
from gliomark.preparation.alignment import Aligned, align
from gliomark.preparation.origin import Origin, Record
from gliomark.preparation.picture import check_picture
from gliomark.preparation.raw import Series, Study

_LABEL = "seg.nii.gz"


def prepare_study(
    study: Study,
    selection: dict[Sequence, Series],
    folder: Path,
    on_stage: Callable[[str], None] = lambda _: None,
) -> Record:
    on_stage("reading")
    fingerprint = study.fingerprint()
    raw = {sequence: series.read(sequence) for sequence, series in selection.items()}
    for sequence, (_, grid) in raw.items():
        check_extent(study.id, sequence, grid)
    label = read_supplied_label(study.files) if study.files and study.labels else None
    aligned = align(raw, on_stage)

    on_stage("writing")
    scans = {sequence: (_stored(scan), aligned.grid) for sequence, scan in aligned.scans.items()}
    sources = {sequence: Source(Path(f"{sequence}.nii.gz")) for sequence in scans}
    if pair := misplaced(case_of(CaseFiles(study.id, sources), scans).image):
        first, second = (f"{sequence.caption} ({selection[sequence]})" for sequence in pair)
        raise InputError(
            f"{first} and {second} could not be lined up. If one is spoilt or of another head, "
            f"leave it out, as in --choose {study.id}:{pair[1]}=none"
        )
    origins = {
        sequence: _origin(study, series, raw[sequence][1], aligned.to_prepared[sequence])
        for sequence, series in selection.items()
    }
    files = {sources[s].path.name: encode_image(*scan, ".nii.gz") for s, scan in scans.items()}
    if label:
        files[_LABEL] = _carried(label, origins, aligned).encode()
    files["check.png"] = check_picture(study.id, aligned)
    record = Record(
        fingerprint=fingerprint,
        origins=origins,
        brain_ml=round(aligned.brain.sum() * aligned.grid.voxel_ml),
        warnings=aligned.warnings,
    )
    files[PREPARATION_RECORD] = record.model_dump_json(indent=1).encode()
    for sequence in Sequence:
        if sequence not in selection:
            (folder / f"{sequence}.nii.gz").unlink(missing_ok=True)
    write_folder(folder, files)
    return record


def _stored(scan: Array) -> Array:
    """int16, with the brain's median at 1000. Zero means outside the brain."""
    inside = scan > 0
    scaled = np.rint(scan * (1000 / np.median(scan[inside][::7]))).clip(1, 2**15 - 1)
    return np.asarray(scaled * inside, np.int16)


def _origin(study: Study, series: Series, grid: Grid, to_prepared: Array) -> Origin:
    places = series.paths if series.source else sorted({path.parent for path in series.paths})
    return Origin(
        description=str(series),
        shape=grid.shape,
        affine=grid.affine.tolist(),
        to_prepared=to_prepared.tolist(),
        places=[study.identity.conceal(place) for place in places],
        study_uid=study.uid,
        series_uid=series.uid,
        instance_uids=series.instance_uids,
    )


def _carried(label: Label, origins: dict[Sequence, Origin], aligned: Aligned) -> Label:
    """A label moves with the scan that it was drawn on."""
    drawn_on = [origin for origin in origins.values() if origin.grid.has_same_voxels(label.grid)]
    if not drawn_on:
        raise InputError(f"Its label is {label.grid}, which is the grid of none of its scans.")
    moved = Grid(label.grid.shape, drawn_on[0].to_prepared @ label.grid.affine)
    return replace(label, grid=moved).on(aligned.grid)
