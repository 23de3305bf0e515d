"""`gliomark doctor`."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tqdm import tqdm

from gliomark.cases.case import Case
from gliomark.cli.arguments import default_workspace
from gliomark.diagnosis.finding import Findings
from gliomark.diagnosis.machine import describe_device, examine_versions
from gliomark.diagnosis.studies import examine_studies
from gliomark.diagnosis.workspace import examine_orphans, examine_saved, examine_workspace
from gliomark.workspace.workspace import existing_workspace


def run(studies: Path | None, workspace: Path | None, *, as_json: bool) -> None:
    findings, opened = Findings(), None
    report: dict[str, Any] = {"device": describe_device(), "versions": examine_versions(findings)}
    if workspace := workspace or default_workspace():
        with findings.trying("workspace"):
            opened = existing_workspace(workspace)
            report["workspace"] = examine_workspace(opened, findings)

    def with_saved_work(case: Case) -> None:
        if opened:
            examine_saved(opened, case, findings)

    if studies:
        with findings.trying("studies"):
            cases = examine_studies(
                studies, findings, with_saved_work, lambda c: tqdm(c, unit="case", leave=False)
            )
            report["cases"] = len(cases)
            if opened:
                examine_orphans(opened, cases, findings)

    if as_json:
        print(json.dumps(report | asdict(findings), indent=1))
    else:
        _print(report, findings)
    sys.exit(bool(findings.problems))


def _print(report: dict[str, Any], findings: Findings) -> None:
    for key, value in (report | report["versions"]).items():
        if key != "versions":
            print(f"{key:16}{'not installed' if value is None else value}")
    for kind, found in (("Notes", findings.notes), ("Problems", findings.problems)):
        print(f"\n{kind}: {len(found) or 'none'}")
        for finding in found:
            print(f"  {finding.subject}: {finding.text}")
