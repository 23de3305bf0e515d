"""Store a small workspace of generated data: `python tests/workspaces/store.py`.

Run it once for each new format. `format-1.tar.xz` was made with the library of commit 5c1de45.
"""

import json
import tarfile
import tempfile
from pathlib import Path

import torch

import gliomark
from gliomark.demo.cohort import write_demo
from gliomark.flim.gallery import Design, Gallery, Marked
from gliomark.marks.marks import Marks
from gliomark.networks.model import Model
from gliomark.networks.unet import UNet
from gliomark.workspace.workspace import FORMAT


def fill(workspace, demo):
    """Save one of everything, and return what a reader must find."""
    case = gliomark.load_case(demo / "studies/demo-1")
    ellipses = gliomark.load_ellipses(demo / "marks/demo-1/ellipses.json")
    strokes = gliomark.load_scribbles(demo / "marks/demo-1/scribbles.nii.gz")
    label = gliomark.load_label(demo / "labels/demo-1.nii.gz")
    workspace.save_ellipses(case, ellipses[:1], "ann")
    workspace.save_ellipses(case, ellipses, "bo")
    workspace.save_scribbles(case, strokes, "bo")
    workspace.save_label(case, label, "bo")
    workspace.save_draft(case.id, "cy", Marks(tuple(ellipses[1:]), strokes[:20]))

    design = Design(runs=((2, 2),), deeper_run=(2, 2), widths=(2, 2, 2))
    workspace.galleries.add(Gallery.estimate(Marked.all_of(case, strokes), design))
    # A real run's record, with a network that is small enough to store.
    record = gliomark.train(demo / "studies", demo / "scratch", minutes=0.01, start="scratch")
    del record["model_version"]
    torch.manual_seed(0)
    model = Model(UNet((2, 2, 2)).eval(), tissues=True)
    workspace.models.promote("auto", workspace.models.add("auto", model, record))
    return {
        "ellipses": [ellipse.to_json() for ellipse in ellipses],
        "stroke_voxels": len(strokes),
        "volumes_ml": label.volumes_ml(),
        "roles": workspace.roles(f"demo-{number}" for number in range(1, 7)),
        "probabilities": model.network.probabilities(case).mean((1, 2, 3)).tolist(),
    }


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


with tempfile.TemporaryDirectory() as name:
    demo, stored = Path(name), Path(name, "stored")
    write_demo(demo, 1)
    (demo / "studies/demo-1/seg.nii.gz").symlink_to(demo / "labels/demo-1.nii.gz")
    expected = fill(gliomark.Workspace(stored / "workspace"), demo)
    (stored / "expected.json").write_text(json.dumps(expected))
    with tarfile.open(Path(__file__).with_name(f"format-{FORMAT}.tar.xz"), "w:xz") as archive:
        archive.add(stored, ".", filter=anonymous)
