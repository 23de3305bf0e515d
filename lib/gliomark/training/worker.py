"""Run training as a child process: a job comes in and events go out, as lines of JSON."""

import json
import os
import sys
import threading
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from gliomark.cases.studies import find_cases
from gliomark.errors import InputError, describe_failure
from gliomark.training.catalogue import trainable
from gliomark.training.progress import AFTER_A_CUT, Progress
from gliomark.training.run import run_training
from gliomark.workspace.workspace import Workspace


def main() -> None:
    job = json.loads(os.environ["GLIOMARK_JOB"])
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with suppress(OSError):  # If memory runs out, Linux is to end this process, not the server.
        Path("/proc/self/oom_score_adj").write_text("1000")
    reported = 0.0

    def report(progress: Progress) -> None:
        nonlocal reported
        if time.monotonic() - reported > 0.5 or progress.done == 1:
            reported = time.monotonic()
            _send(progress=asdict(progress))

    try:
        options = trainable(job["model"]).options.model_validate(job["options"])
        cases, workspace = find_cases(Path(job["studies"])), Workspace(job["workspace"])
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


def _end_with_parent() -> None:
    """The parent holds our standard input open for as long as it lives, however it ends."""
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    main()
