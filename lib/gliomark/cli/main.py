"""Run the command that the arguments name."""

import logging
import os
import sys

from gliomark.cli.arguments import build_parser
from gliomark.errors import InputError


def main() -> None:
    arguments = vars(build_parser().parse_args())
    # Both must be set before the libraries load. Huge pages spare torch most of its page faults,
    # and NumPy's idle BLAS threads would spin on the cores that torch needs.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("gliomark").setLevel(logging.INFO)
    try:
        arguments.pop("command")()(**arguments)
    except (InputError, OSError) as error:
        sys.exit(f"gliomark: {error}")
    except ModuleNotFoundError as error:
        if error.name not in ("deepbet", "highdicom"):
            raise
        sys.exit(
            "gliomark: DICOM and raw scans need: pip install --no-deps deepbet==1.0.2 highdicom"
        )
    except KeyboardInterrupt:
        sys.exit(130)
