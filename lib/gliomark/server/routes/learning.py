"""`/info`, `/train` and `/activelearning`."""

from typing import Any

from fastapi import APIRouter

from gliomark.server.parameters import SampleParams
from gliomark.server.routes.common import App, JsonBody
from gliomark.validation import validated

router = APIRouter()


@router.get("/info/")
def info(app: App) -> dict[str, Any]:
    return app.info()


@router.get("/auth/")
def sign_in_needed() -> dict[str, bool]:
    """The stock plugin asks before every request."""
    return {"enabled": False}


@router.post("/train/")
def train_default(app: App, params: JsonBody, run_sync: bool = False) -> dict[str, Any]:
    return train(app, "auto", params, run_sync)


@router.post("/train/{model}")
def train(app: App, model: str, params: JsonBody, run_sync: bool = False) -> dict[str, Any]:
    job = app.start_training(model, params)
    if run_sync:
        job.thread.join()
    return job.report()


@router.get("/train/")
def training_status(app: App, all: bool = False, check_if_running: bool = False) -> Any:  # noqa: A002
    latest = app.jobs.report(only_running=check_if_running)
    return [job.report() for job in app.jobs.recent] if all and not check_if_running else latest


@router.delete("/train/")
def stop_training(app: App) -> dict[str, Any]:
    return app.jobs.stop()


@router.post("/activelearning/{strategy}")
def next_case(app: App, strategy: str, params: JsonBody) -> dict[str, Any]:
    asked = validated(SampleParams, params)
    return app.next_sample(
        {"strategy": strategy, "sequence": asked.sequence, "user": asked.user, "wait": asked.wait}
    )
