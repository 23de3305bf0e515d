"""Take a study's SEG and SR from the PACS, and store accepted labels to it."""

import io
import logging

import pydicom
from pydicom import Dataset

from gliomark.cases.case import read_case
from gliomark.cases.studies import CaseFiles
from gliomark.dicom.read_seg import decode_seg
from gliomark.dicom.read_sr import decode_sr
from gliomark.dicom.write_seg import encode_seg
from gliomark.errors import InputError
from gliomark.exporting.entry import LabelSource
from gliomark.marks.label_files import decode_label
from gliomark.pacs.mirror import Mirror
from gliomark.pacs.state import state_of
from gliomark.preparation.origin import origin_of
from gliomark.workspace.annotations import PACS_USER, Tag

logger = logging.getLogger(__name__)


def take_in(mirror: Mirror, files: CaseFiles) -> None:
    """Save each new SR's ellipses, and each new SEG as a final label, the oldest first."""
    workspace, study = mirror.workspace, mirror.studies[files.id]
    with state_of(workspace, files.id) as state:
        listed = [s for s in mirror.pacs.series(study) if s.get("Modality") in ("SEG", "SR")]
        new = {series.SeriesInstanceUID for series in listed} - set(state.seen)
        found = [dataset for uid in new for dataset in mirror.pacs.instances(study, uid)]
        for dataset in sorted(found, key=_made):
            name = f"A {dataset.Modality} on the PACS"
            dataset.save_as(stream := io.BytesIO())
            try:
                if dataset.Modality == "SR":
                    ellipses = decode_sr(stream.getvalue(), name, files)
                    workspace.save_ellipses(read_case(files), ellipses, PACS_USER)
                elif not _is_unchecked(dataset):
                    label = decode_label(decode_seg(stream.getvalue(), name, files))
                    state.sent = workspace.save_label(read_case(files), label, PACS_USER)
            except InputError as error:
                logger.info("%s: passed over. %s", files.id, error)
            state.seen.append(dataset.SeriesInstanceUID)


def send(mirror: Mirror, files: CaseFiles) -> None:
    """Store the final label as a SEG on the first sequence's series, unless the PACS has it."""
    workspace, study, origin = mirror.workspace, mirror.studies[files.id], origin_of(files)
    if origin is None or Tag.FINAL not in workspace.tags(files.id):
        return
    with state_of(workspace, files.id) as state:
        if (version := workspace.history(files.id, Tag.FINAL)[-1]["version"]) <= state.sent:
            return
        label = workspace.label(read_case(files))
        assert label
        assert origin.series_uid
        wanted = mirror.pacs.series(study, SeriesInstanceUID=origin.series_uid)
        # The workspace may have been moved since the case was prepared.
        here = {"places": [str(mirror.cache.place(files.id, origin.series_uid))]}
        with mirror.cache.holding(files.id, study, wanted):
            content = encode_seg(
                label, origin.model_copy(update=here), LabelSource.FINAL.caption, automatic=False
            )
        seg = pydicom.dcmread(io.BytesIO(content))
        state.seen.append(seg.SeriesInstanceUID)  # It may arrive though the reply does not.
        mirror.pacs.store(seg)
        state.sent = version


def _made(dataset: Dataset) -> tuple[str, str]:
    return str(dataset.get("ContentDate") or ""), str(dataset.get("ContentTime") or "")


def _is_unchecked(seg: Dataset) -> bool:
    """No person has accepted a SEG that says so, or that a program drew by itself."""
    kinds = {segment.get("SegmentAlgorithmType") for segment in seg.get("SegmentSequence", [])}
    return kinds == {"AUTOMATIC"} or seg.get("ContentDescription") == LabelSource.MARKS.caption
