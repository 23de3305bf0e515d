"""Each case's latest assessment, in a small file of the workspace that may be lost."""

import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from gliomark.atomic import write_file
from gliomark.cases.studies import CaseFiles
from gliomark.errors import InputError
from gliomark.networks.model import Model
from gliomark.selection.assessment import Assessment
from gliomark.workspace.workspace import Workspace

_FORMAT = 2


def read_score(workspace: Workspace, files: CaseFiles, model: Model) -> Assessment | None:
    """None unless there is one of these scans by this model."""
    with suppress(InputError, OSError, ValueError, LookupError, TypeError):
        stored = json.loads(_path(workspace, files).read_bytes())
        if stored["of"] == _key(files, model):
            return Assessment(**stored["assessment"])
    return None


def write_score(
    workspace: Workspace, files: CaseFiles, model: Model, assessment: Assessment
) -> None:
    content = json.dumps({"of": _key(files, model), "assessment": asdict(assessment)})
    with suppress(OSError):  # A full disk must not keep anyone from their next case.
        write_file(_path(workspace, files), content.encode())


def _path(workspace: Workspace, files: CaseFiles) -> Path:
    return workspace.path / f"scores/{files.id}.json"


def _key(files: CaseFiles, model: Model) -> str:
    return repr((_FORMAT, model.version, files.fingerprint()))
