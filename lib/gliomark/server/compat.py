"""What monailabel 0.8.5 needs in order to run on current libraries, and to run safely."""

import sys
from importlib import import_module

_USED = ("interfaces.app", "interfaces.tasks.batch_infer", "utils.others.generic")


def adapt_monailabel() -> None:
    # These import much that we never call: all of MONAI, which takes seconds, and DICOM converters
    # that need pydicom-seg, which fails with pydicom 3. So their own imports are made lazy.
    mode, chosen = sys.get_lazy_imports(), sys.get_lazy_imports_filter()
    sys.set_lazy_imports_filter(lambda importer, *_: str(importer).startswith("monailabel."))
    sys.set_lazy_imports("all")
    try:
        for module in _USED:
            import_module(f"monailabel.{module}")
    finally:
        sys.set_lazy_imports(mode)
        sys.set_lazy_imports_filter(chosen)

    from monailabel.config import settings

    # Sessions copy uploaded scans into the home folder, and scoring starts a stock subprocess.
    settings.MONAI_LABEL_SESSIONS = False
    settings.MONAI_LABEL_AUTO_UPDATE_SCORING = False
