"""Install as a user would, outside the checkout and with no compiler. The tests run in order.

To spare minutes, pip only resolves the dependencies, from wheels alone, and the new environment
gets links to just those packages. With GLIOMARK_FULL_INSTALL=1, pip installs them too.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from importlib.metadata import distribution, distributions
from pathlib import Path

import pytest

import gliomark
from benchmarks.server import running
from tests.files import dice, read

ROOT = Path(__file__).parents[1]
TORCH = r"torch|triton|(nvidia|cuda)[-_].*"
"""These come only as wheels, and pip would download their gigabytes just to resolve them."""


class Environment:
    def __init__(self, folder):
        self.folder, self.python = folder, folder / "venv/bin/python"
        self.packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder / "venv"}))
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
        for tool in ("git", "node", "npm", "sh"):
            (folder / "venv/bin" / tool).symlink_to(shutil.which(tool))
        self.variables = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        self.variables |= {"PATH": str(folder / "venv/bin"), "CC": "none", "CXX": "none"}

    def run(self, *command, fails=False):
        done = subprocess.run(
            command, env=self.variables, cwd=self.folder, capture_output=True, text=True
        )
        assert bool(done.returncode) == fails, done.stderr
        return done.stderr if fails else done.stdout

    def pip(self, *arguments):
        return self.run(sys.executable, "-m", "pip", "--python", self.python, "-q", *arguments)

    def link(self, names):
        for name in names:
            package = distribution(name)
            for top in {line.split(",")[0].split("/")[0] for line in _record(package)}:
                if top not in ("..", "__pycache__") and not (self.packages / top).exists():
                    (self.packages / top).symlink_to(package.locate_file(top))

    def files(self):
        home = self.packages / "gliomark"
        found = [path for path in home.rglob("*.*") if path.suffix not in (".pyc", ".zip")]
        return {path.relative_to(home): path.read_bytes() for path in found}


def _record(package):
    return package.read_text("RECORD").splitlines()


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the checkout's files as they are now."""
    clone = tmp_path_factory.mktemp("clone")
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (clone / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, clone / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "All"]):
        subprocess.run([*git, *step], cwd=clone, check=True)
    return clone


@pytest.fixture(scope="module")
def installed(tmp_path_factory, clone):
    home = Environment(tmp_path_factory.mktemp("from-wheel"))
    home.pip("wheel", "--no-deps", "--wheel-dir", home.folder, clone)
    (wheel,) = home.folder.glob("gliomark-*-py3-none-any.whl")
    if not os.environ.get("GLIOMARK_FULL_INSTALL"):
        home.link(d.name for d in distributions() if re.fullmatch(TORCH, d.name))
        # timeloop comes only as source, which is plain Python.
        assert "py3-none-any" in distribution("timeloop").read_text("WHEEL")
        resolve = ["--dry-run", "--only-binary=:all:", "--no-binary=timeloop"]
        resolve += ["--constraint", ROOT / "requirements.txt"]
        report = json.loads(home.pip("install", *resolve, "--report", "-", wheel))
        home.link({entry["metadata"]["name"] for entry in report["install"]} - {"gliomark"})
    home.pip("install", wheel)
    return home


def test_a_git_url_installs_the_same_files_as_the_wheel(tmp_path, clone, installed):
    other = Environment(tmp_path)
    other.pip("install", "--no-deps", "--no-compile", f"git+{clone.as_uri()}")
    assert other.files() == installed.files()
    assert other.run("gliomark", "--version").strip() == gliomark.__version__


def test_a_plain_install_trains_from_the_starter_segments_and_exports(installed, demo):
    case = shutil.copytree(demo / "studies/demo-1", installed.folder / "studies/demo-1")
    shutil.copy(demo / "labels/demo-1.nii.gz", case / "seg.nii.gz")
    # In one process, since each takes seconds to start.
    script = """if True:
        from gliomark.cli.main import main
        main("segment studies/demo-1 -o label.nii.gz".split())
        main("train --studies studies --option steps=1".split())
        for name in ("nifti", "nnunet", "csv"):
            main(f"export --studies studies --format {name} -o {name}".split())
        for command in ("export --format dicom-seg --studies", "prepare"):
            try:
                main(f"{command} studies -o out".split())
            except SystemExit as end:
                print(end)
        main("doctor --studies studies".split())
    """
    printed = installed.run(installed.python, "-c", script)
    assert "t1, starter)" in printed
    assert dice(read(installed.folder / "label.nii.gz")[0], read(case / "seg.nii.gz")[0]) > 0.8
    assert "auto-1, trained on 1 cases" in printed
    assert printed.count("Exported to") == 3
    refusals = [line for line in printed.splitlines() if line.startswith("gliomark: ")]
    assert [line.rpartition(": ")[2] for line in refusals] == [
        "pip install --no-deps deepbet==1.0.2 highdicom"
    ] * 2
    assert "monailabel      not installed" in printed


def test_the_server_names_its_one_command_and_then_serves(installed, demo):
    refusal = installed.run("gliomark", "serve", "--studies", "studies", fails=True)
    (line,) = refusal.splitlines()
    command = line.partition(": pip ")[2]
    assert command == "install --no-deps monailabel==0.8.5"
    installed.pip(*command.split(), "--no-compile")

    options = {"env": installed.variables, "cwd": installed.folder}
    with running("demo", "--no-browser", python=installed.python, **options) as server:
        assert "page/main.js" in server.http.get("/").text
        assert len(server.http.get("/page/main.js").content) > 10_000
        label = read(server.infer("ellipse", "demo-2", demo / "marks/demo-2/ellipses.json"))[0]
        assert dice(label, read(demo / "labels/demo-2.nii.gz")[0]) > 0.85
        seg = server.save("demo-2", "final", ("seg.dcm", bytes(128) + b"DICM"))
        assert "pip install --no-deps deepbet==1.0.2 highdicom" in seg.json()["detail"]
