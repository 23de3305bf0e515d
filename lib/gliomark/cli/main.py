"""Run the command that the arguments name."""

import gc
import logging
import os
import sys
from collections.abc import Callable

from gliomark.cli.arguments import build_parser
from gliomark.errors import ADD_WITH, InputError, describe_failure, is_out_of_memory


def main(words: list[str] | None = None) -> None:
    arguments = vars(build_parser().parse_args(words))
    # Both must be set before the libraries load. Huge pages spare torch most of its page faults,
    # and NumPy's idle BLAS threads would spin on the cores that torch needs.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("gliomark").setLevel(logging.INFO)
    try:
        _load(arguments.pop("command"))(**arguments)
    except Exception as error:
        missing = isinstance(error, ModuleNotFoundError) and error.name in ADD_WITH
        if not (isinstance(error, InputError | OSError) or missing or is_out_of_memory(error)):
            raise
        place = getattr(error, "filename", None)
        sys.exit(f"gliomark: {f'{place}: ' if place else ''}{describe_failure(error)}")
    except KeyboardInterrupt:
        sys.exit(130)


def _load(command: Callable[[], Callable[..., None]]) -> Callable[..., None]:
    """Imports leave no garbage, and looking for it among torch's objects is slow, also at exit."""
    gc.disable()
    try:
        return command()
    finally:
        gc.freeze()
        gc.enable()
