"""`/datastore`, and the stock routes that would change or upload scans."""

from dataclasses import replace
from typing import Any, Literal

from fastapi import APIRouter, Response, UploadFile

from gliomark.cases.sequences import Sequence
from gliomark.errors import NotFoundError
from gliomark.marks.label_files import decode_scribbles
from gliomark.server.parameters import InferParams, Params, params_of
from gliomark.server.routes.common import App, FormParams, SignedIn, User, attachment, uploaded

router = APIRouter()


@router.get("/datastore/")
def listing(app: App, output: Literal["stats", "all", "train"] = "stats") -> Any:
    return {"stats": app.store.status, "all": app.store.json, "train": app.store.datalist}[output]()


@router.get("/datastore/image")
def download_image(app: App, image: str, sequence: Sequence | None = None) -> Response:
    view = app.store.catalogue.view(image, sequence)
    return attachment(view.content(), view.file_name)


@router.head("/datastore/image")
def check_image(app: App, image: str, check_sum: str = "") -> None:
    if not app.store.get_image_info(image)["checksum"].endswith(check_sum):
        raise NotFoundError(f"The scan of {image} has another checksum.")


@router.get("/datastore/image/info")
def image_info(app: App, image: str) -> dict[str, Any]:
    return app.store.get_image_info(image)


@router.put("/datastore/label")
def save_label(
    app: App, image: str, label: UploadFile, params: FormParams, signed_in: SignedIn, tag: str = ""
) -> dict[str, Any]:
    """Save a new version of a case's `ellipses`, `scribbles` or `final` label."""
    view = app.store.catalogue.view(image)
    saved = app.store.save_upload(
        view, uploaded(label), tag or "final", params_of(Params, params, signed_in)
    )
    retraining = app.saved(view.files.id)
    return {"image": image, "label": image, "saved": saved, "retraining": retraining}


@router.put("/datastore/marks")
def save_marks(
    app: App, image: str, params: FormParams, signed_in: SignedIn, label: UploadFile | None = None
) -> dict[str, Any]:
    """Make `params.ellipses` and the strokes in `label` a case's only marks."""
    case, grid = app.store.catalogue.open(view := app.store.catalogue.view(image))
    asked = params_of(InferParams, params, signed_in)
    marks = asked.marks(grid, view.inward)
    if label:
        strokes = decode_scribbles(view.image(uploaded(label)), asked.label_info)[0]
        marks = replace(marks, scribbles=strokes + marks.scribbles)
    saved = app.store.workspace.replace_marks(case, marks, asked.user)
    return {
        "image": image,
        "saved": saved,
        "retraining": bool(saved) and app.saved(case.id),
    }


@router.get("/datastore/label")
def download_label(app: App, user: User, label: str, tag: str = "final") -> Response:
    content = app.store.get_label(label, tag, {"client_id": user})
    # The stock client takes everything after the first dot for the extension.
    stem = f"{label}_{tag}".replace(".", "_")
    return attachment(content, stem + (".json" if tag.endswith("ellipses") else ".nii.gz"))


@router.head("/datastore/label")
def check_label(app: App, image: str, tag: str = "final") -> None:
    app.store.get_label_info(image, tag)


@router.get("/datastore/label/info")
def label_info(app: App, label: str, tag: str = "final") -> dict[str, Any]:
    return app.store.get_label_info(label, tag)


@router.put("/session/", include_in_schema=False)
@router.put("/datastore/", include_in_schema=False)
@router.put("/datastore/image", include_in_schema=False)
def upload_image(app: App) -> None:
    app.store.add_image()


@router.delete("/datastore/", include_in_schema=False)
@router.delete("/datastore/image", include_in_schema=False)
def delete_image(app: App) -> None:
    app.store.remove_image()


@router.delete("/datastore/label", include_in_schema=False)
def delete_label(app: App) -> None:
    app.store.remove_label()
