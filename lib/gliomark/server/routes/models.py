"""`/models`: the history of every model, and which version is served."""

from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel

from gliomark.server.routes.common import ADMINISTRATORS, App, JsonBody
from gliomark.training.catalogue import MODELS
from gliomark.validation import validated

router = APIRouter(prefix="/models")


class Choice(BaseModel):
    model_version: str


@router.get("/")
def history(app: App) -> dict[str, list[dict[str, Any]]]:
    return {name: app.store.workspace.models.choices(name) for name in MODELS}


@router.put("/served", dependencies=ADMINISTRATORS)
def serve_version(app: App, body: JsonBody) -> dict[str, list[dict[str, Any]]]:
    """Serve any version from the next request on: an earlier one, or one that was held back."""
    app.store.workspace.models.serve(validated(Choice, body).model_version)
    return history(app)
