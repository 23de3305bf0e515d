"""Inputs that nothing was tuned to, made from a test case: `python -m benchmarks.extremes`."""

import tempfile
import time
from pathlib import Path

import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage

import gliomark
from benchmarks import data, variants
from benchmarks.peers.table import HEADER, Result, forget_peak, peak_gb, row
from benchmarks.server import File, Server, running
from gliomark import Case, Label
from gliomark.atomic import write_file
from gliomark.cases.geometry import Array, Grid, resample
from gliomark.cases.images import decode_image, encode_image, read_image
from gliomark.cases.sequences import Sequence
from gliomark.evaluation.scores import score_label
from gliomark.marks.label_files import decode_label
from gliomark.marks.simulate import simulate_ellipses

_MARKED_VOXELS = 10_000


def main() -> None:
    name = data.split()["test"][1]
    case = gliomark.load_case(data.DATA / "brats" / name)
    truth = gliomark.load_label(data.reference(name))
    with tempfile.TemporaryDirectory() as folder:
        studies = data.link_studies(Path(folder, "studies"), [name])
        truths = {"0.5 mm, 512×512×300": truth}
        variants.rescanned(name, _finer, Path(folder))
        Path(folder, name).rename(studies / "0")
        for ml in (2, 250):
            resized, truths[f"A {ml} ml lesion"] = variants.shrunk(case, truth, ml)
            _write(resized, studies / str(len(truths) - 1))
        workspace = data.held_out_workspace(Path(folder, "workspace"))
        print(HEADER)
        with running("serve", "--studies", studies, "--workspace", workspace.path) as server:
            time.sleep(5)
            strokes = _thick_strokes(name, truth)
            results = [_timed(server, "scribbles", name, truth, strokes) for _ in range(4)]
            row(f"{_MARKED_VOXELS:,} marked voxels", "gliomark", results[1:], peak_gb(server))
            for number, (title, wanted) in reversed(list(enumerate(truths.items()))):
                forget_peak(server)
                results = [_timed(server, "ellipse", str(number), wanted) for _ in range(4)]
                row(f"{title}, never opened", "gliomark", results[:1], peak_gb(server))
                row(f"{title}, open", "gliomark", results[1:])


_rng = np.random.default_rng(0)


def _timed(server: Server, model: str, case: str, truth: Label, file: File | None = None) -> Result:
    """With no file, from a new simulated ellipse."""
    drawn = [] if file else [simulate_ellipses(truth, _rng)[0].to_json()]
    reply = server.infer(model, case, file, ellipses=drawn)
    label = decode_label(decode_image(reply.raise_for_status().content, case))
    return reply.elapsed.total_seconds(), score_label(label.on(truth.grid), truth)["WT"]


def _finer(scan: Array, grid: Grid, _: Sequence) -> tuple[Array, Grid]:
    fine = Grid((512, 512, 300), grid.affine @ from_matvec(np.eye(3) / 2, [-8.25, -8.25, -0.25]))
    head = resample(scan != 0, grid, fine)
    return (resample(scan, grid, fine, linear=True) * head).astype(np.int16), fine


def _write(case: Case, folder: Path) -> None:
    for sequence in Sequence:
        scan = np.where(case.head, case.image[..., sequence.channel].astype(np.float32) + 5, 0)
        content = encode_image((100 * scan).astype(np.int16), case.working, ".nii.gz")
        write_file(folder / f"{sequence}.nii.gz", content)


def _thick_strokes(name: str, truth: Label) -> tuple[str, bytes]:
    """The case's strokes, widened within their own regions."""
    codes = read_image(data.scribbles(name)).volumes[..., 0].astype(np.uint8)
    wide = ndimage.maximum_filter(codes, 5)
    fitting = np.flatnonzero((wide != 0) & (wide % 10 == truth.codes))
    fitting = _rng.choice(fitting, _MARKED_VOXELS, replace=False)
    chosen = np.zeros(wide.shape, np.uint8)
    chosen.flat[fitting] = wide.flat[fitting]
    return "strokes.nii.gz", encode_image(chosen, truth.grid, ".nii.gz")


if __name__ == "__main__":
    main()
