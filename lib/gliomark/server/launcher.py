"""The web app for MONAI Label's own launcher: `--uvicorn_app gliomark.server.launcher:app`."""

from monailabel.interfaces.utils.app import app_instance

from gliomark.server.web import create_web_app

app = create_web_app(app_instance())
