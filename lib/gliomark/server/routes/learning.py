"""`/info`, `/train` and `/activelearning`."""

from typing import Any

from fastapi import APIRouter

from gliomark.server.parameters import SampleParams, params_of
from gliomark.server.routes.common import ADMINISTRATORS, App, JsonBody, SignedIn

router = APIRouter()


@router.get("/info/")
def info(app: App) -> dict[str, Any]:
    return app.info()


@router.post("/train/", dependencies=ADMINISTRATORS)
def train_default(app: App, params: JsonBody, run_sync: bool = False) -> dict[str, Any]:
    return train(app, "auto", params, run_sync)


@router.post("/train/{model}", dependencies=ADMINISTRATORS)
def train(app: App, model: str, params: JsonBody, run_sync: bool = False) -> dict[str, Any]:
    job = app.start_training(model, params)
    if run_sync:
        job.thread.join()
    return job.report()


@router.get("/train/")
def training_status(app: App, all: bool = False, check_if_running: bool = False) -> Any:  # noqa: A002
    latest = app.jobs.report(only_running=check_if_running)
    return [job.report() for job in app.jobs.recent] if all and not check_if_running else latest


@router.delete("/train/", dependencies=ADMINISTRATORS)
def stop_training(app: App) -> dict[str, Any]:
    return app.jobs.stop()


@router.post("/activelearning/{strategy}")
def next_case(app: App, strategy: str, params: JsonBody, signed_in: SignedIn) -> dict[str, Any]:
    asked = params_of(SampleParams, params, signed_in)
    return app.next_sample(
        {"strategy": strategy, "sequence": asked.sequence, "user": asked.user, "wait": asked.wait}
    )
