"""`/annotator`: the page's own routes. They are not for other programs, and may change."""

import hashlib
import json
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Response, UploadFile
from isal import igzip

from gliomark.cases.geometry import Array
from gliomark.cases.sequences import Sequence
from gliomark.documents import MAX_JSON_BYTES
from gliomark.errors import ConflictError, InputError
from gliomark.marks.marks import Marks
from gliomark.segmentation.from_marks import checked_weak_labels, grow
from gliomark.segmentation.pipeline import segment_case
from gliomark.server.annotator.display import Display, PageMarks
from gliomark.server.annotator.worklist import state_of, worklist
from gliomark.server.parameters import parse_json
from gliomark.server.routes.common import App, JsonBody, SignedIn, User
from gliomark.server.turns import in_turn
from gliomark.validation import validated
from gliomark.workspace.annotations import Tag

router = APIRouter(prefix="/annotator", include_in_schema=False)

_BINARY = "application/octet-stream"
_MOST_LESIONS = 10  # They travel in a header.


def _display(app: App, signed_in: SignedIn, image: str, key: str = "") -> Display:
    """`key` is the one that the page got when it opened the case."""
    display = Display.of(app.store.catalogue.open(app.store.catalogue.view(image))[0])
    if key and key != _key(app, display, signed_in):
        raise ConflictError(f"The scans of {display.case.id} have changed on disk. Open it again.")
    return display


def _key(app: App, display: Display, signed_in: str | None) -> str:
    """The page's marks count voxels, so they hold only while the head and its grid do."""
    case, grid = display.case, display.grid
    place = grid.shape, grid.affine.round(3).tolist(), case.head_measures
    # The browser keeps unsaved marks under this, and its next user must not get them.
    identity = repr((str(app.store.workspace.path), case.id, place, signed_in))
    return hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:32]


Shown = Annotated[Display, Depends(_display)]


@router.get("/cases")
def cases(app: App, user: User, search: str = "") -> dict[str, Any]:
    return worklist(app.store, search, user)


@router.post("/next")
def next_case(app: App, user: User) -> dict[str, Any]:
    """At once. The page asks for its advice when the case is on the screen."""
    sample = app.informative({"user": user, "wait": False}, app.store)
    return {"id": sample["id"], "reason": sample["reason"]} if sample else {}


@router.get("/advice")
def advise(app: App, display: Shown) -> dict[str, Any]:
    return app.informative.advise(app.store.catalogue.view(display.case.id), display.case)


@router.get("/case")
def open_case(app: App, display: Shown, user: User, signed_in: SignedIn) -> dict[str, Any]:
    case, store = display.case, app.store
    files, workspace = store.catalogue.cases[case.id], store.workspace
    store.holds.take(case.id, user)
    store.catalogue.catch_up(case.id)
    draft, state = workspace.draft(case.id, user), state_of(store, files, user)
    outdated = workspace.outdated(case)
    saved = Marks() if draft or set(outdated) - {Tag.FINAL} else workspace.marks(case)
    return {
        "id": case.id,
        "key": _key(app, display, signed_in),
        "shape": display.grid.shape,
        "spacing": display.grid.spacing.tolist(),
        "to_frame": display.to_frame[:3].tolist(),
        "sequences": case.sequences,
        "state": state,
        "held_by_another": store.holds.holder(case.id) != user,
        "unsaved": bool(draft),
        "scans_changed": bool(outdated),
        "marks": display.to_page(draft or saved)
        | {"from_final": state == "accepted" and Tag.FINAL not in outdated},
    }


@router.get("/scan")
def scan(app: App, display: Shown, sequence: Sequence | None = None) -> Response:
    view = app.store.catalogue.view(display.case.id, sequence)
    return Response(display.scan(view.files, view.sequence).tobytes("F"), media_type=_BINARY)


@router.post("/label")
def label(
    app: App, display: Shown, user: User, body: JsonBody, edited: bool, touched: bool
) -> Response:
    """What the marks give. They are `edited` if they are not as saved, and `touched` if that may
    have changed since the case was opened. Until edited, an accepted label is given as it is.
    """
    case, workspace, asked = display.case, app.store.workspace, validated(PageMarks, body)
    marks, files = display.from_page(asked), app.store.catalogue.cases[case.id]
    marks.check(case)
    if edited or touched:
        workspace.save_draft(case.id, user, marks if edited else Marks())
    final = workspace.label(case, files) if asked.from_final else None
    summary: dict[str, Any] = {"accepted": True}
    if final and not (edited and marks):
        shown = final.on(display.grid)
        with suppress(OSError):  # A full disk must not keep anyone from looking at a label.
            workspace.note_shown(case, user, workspace.shown_model(case.id, user))
    else:
        model = workspace.models.served("auto")
        result = app.store.annotating(
            case.id,
            user,
            lambda: segment_case(
                case, marks, model, current=final, on_automatic=True, grid=display.grid
            ),
        )
        shown, lesions = result.label, result.unmarked_lesions[:_MOST_LESIONS]
        workspace.note_shown(case, user, result.model_version)
        summary = {"model_version": result.model_version, "unmarked_lesions": lesions}
    summary |= {"volumes_ml": shown.volumes_ml(), "center": display.center(shown)}
    return _voxels(shown.codes, summary)


@router.post("/weak")
def weak(display: Shown, body: JsonBody) -> Response:
    case, marks = display.case, display.from_page(validated(PageMarks, body))
    marks.check(case)
    growth = in_turn(lambda: grow(case, marks))
    return _voxels(checked_weak_labels(case, marks, display.grid, growth), {})


@router.put("/work")
def save(
    app: App, display: Shown, user: User, marks: UploadFile, label: UploadFile | None = None
) -> dict[str, Any]:
    """Save the marks as they are, and accept the `label` that the user sees."""
    case, workspace = display.case, app.store.workspace
    drawn = display.from_page(
        validated(PageMarks, parse_json(marks.file.read(MAX_JSON_BYTES + 1), "The marks"))
    )
    drawn.check(case)
    accepted = display.label(label.file.read()) if label else None
    if not (drawn or accepted or workspace.marks(case)):
        raise InputError("There are no marks to save. Draw an ellipse or a stroke.")
    workspace.replace_marks(case, drawn, user, accepted)
    state = state_of(app.store, app.store.catalogue.cases[case.id], user)
    return {"state": state, "retraining": app.saved(case.id)}


def _voxels(codes: Array, summary: dict[str, Any]) -> Response:
    content = igzip.compress(codes.tobytes("F"), compresslevel=1)
    headers = {"x-summary": json.dumps(summary), "content-encoding": "gzip"}
    return Response(content, headers=headers, media_type=_BINARY)
