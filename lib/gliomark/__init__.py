"""Outline gliomas in MRI from an ellipse or a few scribbles."""

# `gliomark --help` must not wait for torch. Python 3.12 ignores this list and imports at once.
__lazy_modules__ = [
    "gliomark.api",
    "gliomark.cases.case",
    "gliomark.evaluation.report",
    "gliomark.marks.ellipse",
    "gliomark.marks.ellipse_files",
    "gliomark.marks.label",
    "gliomark.marks.label_files",
    "gliomark.marks.regions",
    "gliomark.marks.scribbles",
    "gliomark.workspace.workspace",
]

from gliomark.api import export, load_raw, load_scribbles, prepare, segment, train
from gliomark.cases.case import Case, load_case
from gliomark.errors import InputError
from gliomark.evaluation.report import evaluate
from gliomark.marks.ellipse import Ellipse
from gliomark.marks.ellipse_files import read_ellipses as load_ellipses
from gliomark.marks.label import Label
from gliomark.marks.label_files import read_label as load_label
from gliomark.marks.regions import Region
from gliomark.marks.scribbles import Scribbles
from gliomark.workspace.workspace import Workspace

__all__ = [
    "Case",
    "Ellipse",
    "InputError",
    "Label",
    "Region",
    "Scribbles",
    "Workspace",
    "evaluate",
    "export",
    "load_case",
    "load_ellipses",
    "load_label",
    "load_raw",
    "load_scribbles",
    "prepare",
    "segment",
    "train",
]
__version__ = "0.1.0"
