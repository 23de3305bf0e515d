"""Open a SEG or SR, and find the series that it could have been drawn on."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import pydicom

from gliomark.cases.studies import CaseFiles
from gliomark.errors import InputError, LimitError
from gliomark.preparation.dicom import check_deflated, counted_items
from gliomark.preparation.origin import Origin, origin_of


@contextmanager
def opened(content: bytes, name: str, modality: str) -> Iterator[pydicom.Dataset]:
    """Whatever goes wrong with the object in the block becomes an `InputError`."""
    try:
        # Warnings quote the values that they object to, which may be a patient's name.
        with warnings.catch_warnings(action="ignore"):
            counted_items(content)
            check_deflated(stream := io.BytesIO(content))
            dataset = pydicom.dcmread(stream)
            if (found := dataset.get("Modality")) != modality:
                raise InputError(f"{name} is DICOM of the modality {found}, not {modality}.")
            yield dataset
    except LimitError as error:
        raise LimitError(f"{name} cannot be used: {error}.") from error
    except InputError:
        raise
    # pydicom parses lazily, and it and highdicom raise many types on a damaged file.
    except Exception as error:
        raise InputError(f"{name} is truncated, damaged, or not a DICOM {modality}.") from error


def dicom_origins(files: CaseFiles) -> list[Origin]:
    """Empty for a case that was not prepared from DICOM."""
    origins = (origin_of(files, sequence) for sequence in files.sequences)
    return [origin for origin in origins if origin and origin.series_uid]
