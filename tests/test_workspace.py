import json
import os
import tarfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from gliomark import (
    Ellipse,
    InputError,
    Region,
    Workspace,
    load_case,
    load_label,
    load_scribbles,
    segment,
)
from gliomark.cases.studies import WORKSPACE_MARKER, find_cases
from gliomark.workspace.annotations import Tag
from gliomark.workspace.workspace import FORMAT, open_workspace


def circle(radius):
    return [Ellipse([0, 0, 0], [[radius, 0, 0], [0, radius, 0]])]


def test_all_that_is_saved_comes_back_and_earlier_versions_stay(tmp_path, demo, phantom):
    label, strokes = (
        load_label(demo / "labels/demo-1.nii.gz"),
        load_scribbles(demo / "marks/demo-1/scribbles.nii.gz"),
    )
    core_only = replace(label, codes=label.codes * (label.codes == Region.NECROTIC_CORE))
    workspace = Workspace(tmp_path)
    assert [
        workspace.save_label(phantom, label, "ann"),
        workspace.save_label(phantom, core_only, "bo"),
    ] == [1, 2]
    workspace.save_scribbles(phantom, strokes)

    reopened = Workspace(tmp_path)
    assert np.array_equal(reopened.label(phantom).codes, core_only.codes)
    assert np.array_equal(load_label(reopened.file(phantom.id, Tag.FINAL, 1)).codes, label.codes)
    assert np.array_equal(
        reopened.marks(phantom).scribbles.paint(phantom.grid), strokes.paint(phantom.grid)
    )
    assert [record["user"] for record in reopened.history(phantom.id, Tag.FINAL)] == ["ann", "bo"]


def test_writers_at_once_lose_no_version(tmp_path, phantom):
    Workspace(tmp_path)
    with ThreadPoolExecutor(8) as pool:
        numbers = list(
            pool.map(lambda r: Workspace(tmp_path).save_ellipses(phantom, circle(r)), range(5, 29))
        )
    for radius, number in enumerate(numbers, 5):
        saved = json.loads(Workspace(tmp_path).file(phantom.id, Tag.ELLIPSES, number).read_text())
        assert saved["ellipses"][0]["semi_axes"][0][0] == radius


def test_a_failed_write_leaves_the_last_version(tmp_path, phantom, monkeypatch):
    workspace = Workspace(tmp_path)
    workspace.save_ellipses(phantom, circle(5))

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        workspace.save_ellipses(phantom, circle(9))
    assert workspace.marks(phantom).ellipses[0].radii[0] == 5
    assert [path.name for path in (tmp_path / "cases/demo-1/ellipses").iterdir()] == ["0001"]


def test_roles_never_change(tmp_path):
    first = Workspace(tmp_path).roles(f"p{n}" for n in range(13))
    later = Workspace(tmp_path).roles(f"p{n}" for n in range(50, 5, -1))
    assert first.items() <= later.items()
    assert [list(roles.values()).count("validation") for roles in (first, later)] == [2, 10]


def test_marks_are_not_applied_to_another_head_of_the_same_name(tmp_path, phantom, real):
    Workspace(tmp_path).save_ellipses(phantom, circle(5))
    with pytest.raises(InputError, match="another size or position"):
        Workspace(tmp_path).marks(replace(load_case(real.folder), id=phantom.id))


def test_folders_that_must_not_be_used(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match="not a workspace"):
        Workspace(tmp_path)
    with pytest.raises(InputError, match="inside the studies folder"):
        open_workspace(tmp_path / "inner", tmp_path)
    (tmp_path / WORKSPACE_MARKER).write_text("{")
    with pytest.raises(InputError, match="damaged"):
        Workspace(tmp_path)
    (tmp_path / WORKSPACE_MARKER).write_text(json.dumps({"format": FORMAT + 1}))
    with pytest.raises(InputError, match=f"{tmp_path.name} has format {FORMAT + 1}"):
        Workspace(tmp_path)


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_stored_workspace_of_each_format_opens_whole(tmp_path, phantom, number):
    with tarfile.open(
        Path(__file__).with_name("workspaces") / f"format-{number}.tar.xz"
    ) as archive:
        archive.extractall(tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_bytes())
    workspace = Workspace(tmp_path / "workspace")

    marks, label = workspace.marks(phantom), workspace.label(phantom)
    assert [ellipse.to_json() for ellipse in marks.ellipses] == expected["ellipses"]
    assert len(marks.scribbles) == expected["stroke_voxels"]
    assert label.volumes_ml() == expected["volumes_ml"]
    assert [r["user"] for r in workspace.history(phantom.id, Tag.ELLIPSES)] == ["ann", "bo"]
    draft = workspace.draft(phantom.id, "cy")
    assert [ellipse.to_json() for ellipse in draft.ellipses] == expected["ellipses"][1:]
    assert len(draft.scribbles) == 20
    assert workspace.roles([]) == expected["roles"]
    assert workspace.galleries.newest()[1].cases == [phantom.id]

    found = workspace.models.served("auto").network.probabilities(phantom).mean((1, 2, 3))
    assert found.tolist() == pytest.approx(expected["probabilities"], abs=0.003)
    assert segment(phantom, workspace=workspace).model_version == "auto-1"
    assert workspace.save_label(phantom, label, "bo") == 2
    assert workspace.history(phantom.id, Tag.FINAL)[1]["marks"] == {"ellipses": 2, "scribbles": 1}


def test_a_scan_that_is_replaced_by_one_of_its_size_and_age_is_noticed(tmp_path):
    (scan := tmp_path / "a_flair.nii").write_bytes(b"one")
    files, stat = find_cases(tmp_path)["a"], scan.stat()
    before = files.fingerprint()
    while scan.stat().st_ctime_ns == stat.st_ctime_ns:  # The clock of files is coarse.
        scan.write_bytes(b"two")
    os.utime(scan, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert files.fingerprint() != before
