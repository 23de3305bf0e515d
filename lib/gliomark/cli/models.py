"""`gliomark models`."""

import json
from pathlib import Path

from gliomark.training.catalogue import MODELS
from gliomark.workspace.workspace import existing_workspace


def run(workspace: Path, serve: str | None, *, as_json: bool) -> None:
    models = existing_workspace(workspace).models
    if serve:
        models.serve(serve)
    history = {name: models.choices(name) for name in MODELS}
    if as_json:
        print(json.dumps(history, indent=1))
        return
    for record in (record for records in history.values() for record in records):
        print(
            "*" if record["served"] else " ",
            f"{record['model_version']:16}{record['trained'][:16].replace('T', ' ')} UTC",
            f"{len(record['train_cases']):5} cases ",
            record.get("reason", "It ships with gliomark."),
        )
