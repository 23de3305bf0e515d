"""Training runs in the background, one at a time, reported in MONAI Label's form."""

import logging
import subprocess
import threading
import uuid
from collections import deque
from dataclasses import asdict
from datetime import datetime
from typing import Any

from gliomark.errors import ConflictError, InputError, NotFoundError, describe_failure
from gliomark.server.datastore import CaseDatastore
from gliomark.server.trainer import Trainer
from gliomark.training.progress import AFTER_A_CUT, describe_outcome

logger = logging.getLogger(__name__)


class Job:
    def __init__(self, trainer: Trainer, params: dict[str, Any], store: CaseDatastore) -> None:
        request = {"model": trainer.name, **trainer.check(params).model_dump(mode="json")}
        self._trainer, self._stopping = trainer, False
        self._process: subprocess.Popen[str] | None = None
        self._state: dict[str, Any] = {
            "id": str(uuid.uuid4()),
            "status": "SUBMITTED",
            "request": request,
            "start_ts": _now(),
            "details": [f"Training {trainer.name} for {request['minutes']:g} minutes."],
        }
        self.thread = threading.Thread(target=self._run, args=(request, store), daemon=True)
        self.thread.start()

    @property
    def running(self) -> bool:
        return "end_ts" not in self._state

    def report(self) -> dict[str, Any]:
        progress = self._trainer.progress if self.running else None
        return self._state | ({"progress": asdict(progress)} if progress else {})

    def stop(self) -> None:
        self._stopping = True
        if self._process:
            self._process.kill()
        self.thread.join()

    def _started(self, process: subprocess.Popen[str]) -> None:
        self._process = process
        self._state["status"] = "RUNNING"
        if self._stopping:
            process.kill()

    def _run(self, request: dict[str, Any], store: CaseDatastore) -> None:
        try:
            result = self._trainer(request | {"on_start": self._started}, store)
        except Exception as error:  # A job that never ends would block all later ones.
            if not isinstance(error, InputError):
                logger.exception("Training failed")
            if self._stopping:
                self._end("STOPPED", f"Stopped. {AFTER_A_CUT}")
            else:
                self._end("ERROR", describe_failure(error))
        else:
            self._end("DONE", *describe_outcome(result), result=result)

    def _end(self, status: str, *lines: str, **more: object) -> None:
        logger.info("Training %s: %s", status, lines[-1])
        details = [*self._state["details"], *lines]
        self._state = self._state | more | {"status": status, "details": details, "end_ts": _now()}


class Jobs:
    def __init__(self) -> None:
        self.recent: deque[Job] = deque(maxlen=50)
        self._lock = threading.Lock()

    def start(self, trainer: Trainer, params: dict[str, Any], store: CaseDatastore) -> Job:
        with self._lock:
            if self.current:
                raise ConflictError("Training is already running. Wait for it, or stop it.")
            self.recent.append(job := Job(trainer, params, store))
        return job

    @property
    def current(self) -> Job | None:
        return self.recent[-1] if self.recent and self.recent[-1].running else None

    def report(self, *, only_running: bool) -> dict[str, Any]:
        if not self.recent or (only_running and not self.current):
            raise NotFoundError("No training is running.")
        return self.recent[-1].report()

    def stop(self) -> dict[str, Any]:
        if job := self.current:
            job.stop()
        return (
            self.recent[-1].report()
            if self.recent
            else {"status": "STOPPED", "details": ["No training was running."]}
        )


def _now() -> str:
    return datetime.now().astimezone().strftime("%Y-%m-%d %H:%M:%S")
