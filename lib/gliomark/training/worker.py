"""Run training as a child process: a job comes in and events go out, as lines of JSON.

Its arguments are the studies and the workspace. It gets ready while it waits for its job.
"""

import json
import os
import signal
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

from gliomark.cases.studies import Listing
from gliomark.errors import InputError, describe_failure
from gliomark.memory import TRAINING_BYTES, reuse_freed_memory
from gliomark.training.catalogue import trainable
from gliomark.training.progress import AFTER_A_CUT, Progress
from gliomark.training.run import run_training
from gliomark.workspace.workspace import Workspace


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which then ends this.
    reuse_freed_memory(TRAINING_BYTES)
    studies, workspace, line = Listing(Path(sys.argv[1])), Workspace(sys.argv[2]), Future[bytes]()
    threading.Thread(target=_listen, args=(line,), daemon=True).start()
    with suppress(OSError):  # If memory runs out, Linux is to end this process, not the server.
        Path("/proc/self/oom_score_adj").write_text("1000")
    # torch's optimisers import the last when they are first used.
    for module in ("gliomark.training.auto", "ignite.engine", "torch._dynamo"):
        import_module(module)
    with suppress(InputError, OSError):  # The job will report it.
        studies.cases()
        workspace.annotated()
    job, reported = json.loads(line.result()), 0.0

    def report(progress: Progress) -> None:
        nonlocal reported
        if time.monotonic() - reported > 0.5 or progress.done == 1:
            reported = time.monotonic()
            _send(progress=asdict(progress))

    try:
        options = trainable(job["model"]).options.model_validate(job["options"])
        cases = studies.cases()
        source = Workspace(job["source"]) if job["source"] else None
        _send(
            result=run_training(
                cases, workspace, job["model"], options, report, job["began"], source
            )
        )
    except InputError as error:
        _send(error=str(error))
    except Exception as error:
        _send(error=f"Training failed. {describe_failure(error)} {AFTER_A_CUT}")
        raise


def _send(**event: object) -> None:
    sys.stdout.write(json.dumps(event) + "\n")
    sys.stdout.flush()


def _listen(job: Future[bytes]) -> None:
    """The parent holds our standard input open for as long as it lives, however it ends."""
    with open(0, "rb", buffering=0) as parent:  # A buffer's lock would hold up our exit.
        if line := parent.readline():
            job.set_result(line)
            parent.read()
    os._exit(1)


if __name__ == "__main__":
    main()
