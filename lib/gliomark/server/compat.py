"""What monailabel 0.8.5 needs in order to run on current libraries, and to run safely."""

import sys
from types import ModuleType
from typing import NoReturn


def adapt_monailabel() -> None:
    # Its app class imports these DICOM converters. They need pydicom-seg, which fails with
    # pydicom 3, and all of ITK. Nothing that we serve calls them.
    converters = ModuleType("monailabel.datastore.utils.convert")
    for name in ("binary_to_image", "dicom_to_nifti", "nifti_to_dicom_seg"):
        setattr(converters, name, _unavailable)
    sys.modules.setdefault(converters.__name__, converters)

    from monailabel.config import settings

    # Sessions copy uploaded scans into the home folder, and scoring starts a stock subprocess.
    settings.MONAI_LABEL_SESSIONS = False
    settings.MONAI_LABEL_AUTO_UPDATE_SCORING = False


def _unavailable(*_: object, **__: object) -> NoReturn:
    raise NotImplementedError("gliomark does not use MONAI Label's DICOM converters.")
