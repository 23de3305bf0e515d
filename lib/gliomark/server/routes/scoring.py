"""`/scoring`."""

from typing import Any

from fastapi import APIRouter

from gliomark.errors import NotFoundError
from gliomark.server.routes.common import ADMINISTRATORS, App

router = APIRouter(prefix="/scoring")


@router.post("/")
@router.post("/informative")
def score(app: App, run_sync: bool = False) -> dict[str, Any]:
    app.scorer({}, app.store)
    if run_sync and app.scorer.thread.is_alive():
        app.scorer.thread.join()
    return app.scorer.report()


@router.get("/")
def scoring_status(app: App, check_if_running: bool = False) -> dict[str, Any]:
    report = app.scorer.report()
    if check_if_running and report["status"] != "RUNNING":
        raise NotFoundError("No scoring is running.")
    return report


@router.delete("/", dependencies=ADMINISTRATORS)
def stop_scoring(app: App) -> dict[str, Any]:
    return app.scorer.stop()
