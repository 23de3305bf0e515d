"""The Slicer module, as the server offers it, on Slicer's own core in another Python."""

import io
import json
import os
import subprocess
import zipfile
from pathlib import Path

from benchmarks import data
from benchmarks.server import running
from gliomark.workspace.accounts import Accounts
from tests.access import PASSWORD, certificate_in

ROOT = Path(__file__).parents[1]


def test_the_module_runs_the_whole_loop(tmp_path, real):
    cases = [real.id, "BraTS2021_00005"]
    studies = data.link_studies(tmp_path / "studies", cases)
    workspace = data.held_out_workspace(tmp_path / "workspace")
    Accounts(workspace.path).add("ann", PASSWORD, "administrator")
    certificate, key = certificate_in(tmp_path)
    arguments = ["--workspace", workspace.path, "--tls-cert", certificate, "--tls-key", key]
    with running("serve", "--studies", studies, *arguments, trust=certificate) as server:
        server.sign_in("ann", PASSWORD)
        offered = server.http.get("/page/Gliomark.zip").content
        zipfile.ZipFile(io.BytesIO(offered)).extractall(tmp_path)
        given = {
            "url": server.url,
            "certificate": str(certificate),
            "password": PASSWORD,
            "cases": cases,
            "case": real.id,
            "ellipse": real.ellipses[0].to_json(),
            "reference": str(data.reference(real.id)),
        }
        done = subprocess.run(
            [ROOT / ".venv/slicer/bin/python", ROOT / "tests/slicer_logic/scenario.py"],
            env=os.environ
            | {"SCENARIO": json.dumps(given), "PYTHONPATH": str(tmp_path / "Gliomark")},
            capture_output=True,
            text=True,
            check=False,
        )
    assert done.returncode == 0, done.stderr
    assert "Ran 8 tests" in done.stderr
