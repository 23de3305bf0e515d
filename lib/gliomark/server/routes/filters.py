"""`/filters`: MS-FLIM's candidates, their activations and the user's selection."""

from typing import Annotated, Any

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from gliomark.cases.sequences import Sequence
from gliomark.server.routes.common import ADMINISTRATORS, App, JsonBody, attachment
from gliomark.validation import validated

router = APIRouter(prefix="/filters")

type Names = Annotated[list[str], Field(max_length=10_000)]


class Estimation(BaseModel):
    runs: Any = None
    preset: str = "default"


class Selection(BaseModel):
    filters: Names = []
    automatic: Names = []
    version: int | None = None


@router.get("/")
def list_filters(app: App, sequence: Sequence | None = None, layer: int = 1) -> dict[str, Any]:
    return app.filters().listing(sequence, layer)


@router.post("/", dependencies=ADMINISTRATORS)
def estimate_filters(app: App, body: JsonBody) -> dict[str, Any]:
    """Make candidates from the saved scribbles. `runs` is a list of [N1, N2]."""
    estimation = validated(Estimation, body)
    app.filters().estimate(estimation.runs, estimation.preset)
    return app.filters().listing()


@router.put("/selection", dependencies=ADMINISTRATORS)
def select_filters(app: App, body: JsonBody) -> dict[str, Any]:
    selection = validated(Selection, body)
    app.filters().select(selection.filters, selection.automatic, selection.version)
    return app.filters().listing()


@router.get("/{name}/picture")
def activation_picture(app: App, name: str, image: str) -> Response:
    case, _ = app.store.catalogue.open(app.store.catalogue.view(image))
    return Response(app.filters().picture(name, case), media_type="image/png")


@router.get("/{name}/volume")
def activation_volume(app: App, name: str, image: str) -> Response:
    view = app.store.catalogue.view(image)
    case = app.store.catalogue.open(view)[0]
    case = view.origin.place(case) if view.origin else case
    grid = case.grids[view.sequence]
    return attachment(app.filters().volume(name, case, grid), f"{case.id}_{name}.nii.gz")
