"""How far each case has come."""

from typing import Any

from gliomark.cases.studies import CaseFiles
from gliomark.server.datastore import CaseDatastore
from gliomark.workspace.annotations import Tag

PAGE = 200


def state_of(store: CaseDatastore, files: CaseFiles, user: str) -> str:
    return _state(store, files, store.workspace.tags(files.id), user)


def _state(store: CaseDatastore, files: CaseFiles, tags: list[Tag], user: str) -> str:
    if files.id in store.catalogue.waiting:
        return "waiting"
    if files.problem:
        return "problem"
    if files.labels or Tag.FINAL in tags:
        return "accepted"
    if tags:
        return "marked"
    if store.workspace.has_draft(files.id, user):
        return "draft"
    return "new" if store.holds.holder(files.id) in (None, user) else "taken"


def worklist(store: CaseDatastore, search: str, user: str) -> dict[str, Any]:
    """The first cases whose ids hold `search`, in any letter case."""
    wanted, saved = search.strip().casefold(), store.workspace.saved_tags()
    found = [files for name, files in store.catalogue.cases.items() if wanted in name.casefold()]
    return store.status() | {
        "matching": len(found),
        "cases": [
            {
                "id": files.id,
                "state": _state(store, files, saved.get(files.id, []), user),
                "problem": files.problem,
            }
            for files in found[:PAGE]
        ],
    }
