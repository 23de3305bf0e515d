"""MONAI Label's training task, run in a child process so that the server keeps answering."""

import json
import subprocess
import time
from collections.abc import Callable
from typing import Any, Literal, get_args, get_origin

from monailabel.interfaces.tasks.train import TrainTask

from gliomark.errors import ConflictError
from gliomark.server.datastore import CaseDatastore
from gliomark.training.catalogue import trainable
from gliomark.training.options import Options
from gliomark.training.plan import annotated_by_role, starting_point
from gliomark.training.progress import AFTER_A_CUT, Progress
from gliomark.validation import validated
from gliomark.workspace.workspace import Workspace

# The stock plugin's bar counts epochs. Ours are hundredths of the time budget.
TOTAL_EPOCHS = 100


class Trainer(TrainTask):  # type: ignore[misc]
    def __init__(self, name: str, store: CaseDatastore, source: Workspace | None) -> None:
        super().__init__(trainable(name).description)
        self.name, self._store, self._source = name, store, source
        self.progress: Progress | None = None
        """Set while a run is going on."""

    def config(self) -> dict[str, Any]:
        """The options as the stock plugin's table takes them: a choice is a list, default first."""
        table = {}
        for key, field in trainable(self.name).options.model_fields.items():
            choices = (
                get_args(field.annotation) if get_origin(field.annotation) is Literal else None
            )
            table[key] = (
                [field.default, *(c for c in choices if c != field.default)]
                if choices
                else field.default
            )
        return table

    def stats(self) -> dict[str, Any]:
        record = self._store.workspace.models.served_record(self.name)
        if progress := self.progress:
            done, best, seconds = progress.done, progress.best_metric, 0
        elif record:
            done, best, seconds = (
                1,
                record.get("validation", {}).get("WT") or 0.0,
                record["seconds"],
            )
        else:
            done, best, seconds = 0, 0.0, 0
        return {
            "epoch": int(done * TOTAL_EPOCHS),
            "total_epochs": TOTAL_EPOCHS,
            "best_metric": best,
            "total_time": seconds,
            "model_version": record and record["model_version"],
        }

    def check(self, params: dict[str, Any]) -> Options:
        """Refuse at once a run that could only fail."""
        kind = trainable(self.name).options
        options = validated(kind, {key: params[key] for key in params.keys() & kind.model_fields})
        starting_point(self.name, options, self._store.workspace, self._source)
        annotated_by_role(self._store.catalogue.cases, self._store.workspace)
        return options

    def __call__(self, request: dict[str, Any], datastore: CaseDatastore) -> dict[str, Any]:
        """Train and return the model's record. `request["on_start"]` is given the process."""
        job = {
            "source": self._source and str(self._source.path),
            "model": self.name,
            "options": self.check(request).model_dump(mode="json"),
            "began": time.time(),
        }
        on_start: Callable[[subprocess.Popen[str]], None] = request.get("on_start", lambda _: None)
        self.progress, outcome = Progress(), {}
        try:
            with datastore.standby.take() as process:
                assert process.stdin
                process.stdin.write(json.dumps(job) + "\n")
                process.stdin.flush()
                on_start(process)
                for line in process.stdout or ():
                    if line.startswith("{") and line.endswith("}\n"):
                        outcome = json.loads(line)
                        self.progress = (
                            Progress(**outcome["progress"])
                            if "progress" in outcome
                            else self.progress
                        )
        finally:
            self.progress = None
            datastore.standby.prepare()
        if "result" in outcome:
            return dict(outcome["result"])
        raise ConflictError(
            outcome.get("error")
            or f"Training ended with exit code {process.returncode}, perhaps out of memory. "
            + AFTER_A_CUT
        )
