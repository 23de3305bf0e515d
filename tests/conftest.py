import gc
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

import gliomark
from benchmarks import data
from benchmarks.small import small_studies
from gliomark.demo.cohort import write_demo

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

CASE = "BraTS2021_00000"


@dataclass
class Real:
    """One real case, with its reference label and simulated marks."""

    id: str
    case: gliomark.Case
    truth: gliomark.Label
    ellipses: list[gliomark.Ellipse]
    scribbles: gliomark.Scribbles
    folder: Path

    @classmethod
    def of(cls, name):
        folder = data.DATA / "brats" / name
        return cls(
            name,
            gliomark.load_case(folder),
            gliomark.load_label(data.reference(name)),
            gliomark.load_ellipses(data.ellipses(name)),
            gliomark.load_scribbles(data.scribbles(name)),
            folder,
        )


@pytest.fixture(scope="session")
def real_data():
    if not (data.DATA / "split.json").exists():
        pytest.skip(f"left out: needs the real cases, in GLIOMARK_DATA or {data.DATA}")
    return data.DATA


@pytest.fixture(scope="session")
def real(real_data):
    return Real.of(CASE)


@pytest.fixture(scope="session")
def held_out(tmp_path_factory):
    """A workspace to read from, whose model is the starter's twin. It has not seen `real`."""
    return data.held_out_workspace(tmp_path_factory.mktemp("held-out"))


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    write_demo(folder)
    return folder


@pytest.fixture(scope="session")
def phantom(demo):
    return gliomark.load_case(demo / "studies" / "demo-1")


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    return small_studies(tmp_path_factory.mktemp("small"), 2)


def pytest_unconfigure():
    """Commands that ran in this process froze its objects, which triton would report as leaks."""
    gc.unfreeze()


def pytest_sessionfinish(session):
    """In CI, a test may be skipped only for want of a GPU."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if hasattr(session.config, "workerinput"):
        return
    skipped = [
        report for report in reporter.stats.get("skipped", []) if "gpu" not in report.keywords
    ]
    if skipped and os.environ.get("CI"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
