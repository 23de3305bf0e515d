"""The entry point that MONAI Label's launcher looks for."""

from gliomark.server import app

# After ours, which makes it importable.
from monailabel.interfaces.app import MONAILabelApp  # isort: skip


class App(app.GliomarkApp, MONAILabelApp):  # type: ignore[misc]
    """The launcher only accepts a class that lists MONAILabelApp among its own bases."""
