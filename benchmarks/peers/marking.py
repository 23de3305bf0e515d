"""Ellipses, scribbles and corrections, against MONAI Label's graph cut."""

import json
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import httpx
import numpy as np
from scipy import ndimage

import gliomark
from benchmarks import data
from benchmarks.corrections import correction
from benchmarks.peers.stock_server import flair_studies, running_stock
from benchmarks.peers.table import Result, forget_peak, peak_gb, row, scored
from benchmarks.server import Server, running
from gliomark import Region, Scribbles
from gliomark.cases.geometry import bounding_box
from gliomark.cases.images import decode_image, encode_image
from gliomark.marks.label_files import decode_label

_REPEATS, _CORRECTIONS = 3, 5
# Its model, and whether it is tuned: less smoothing, and a box round the lesion.
_CUTS = {
    "Graph cut, as shipped": ("cut", False),
    "Graph cut, tuned": ("cut", True),
    "Graph cut at 1 mm": ("fine", False),
    "Graph cut at 1 mm, tuned": ("fine", True),
}


def compare(folder: Path) -> None:
    """The two servers take turns, case by case."""
    cases = data.split()["test"]
    studies = data.link_studies(folder / "studies", cases)
    workspace = data.held_out_workspace(folder / "workspace")
    ours: dict[str, list[Result]] = defaultdict(list)
    theirs: dict[str, list[Result]] = defaultdict(list)
    peaks: dict[str, float] = defaultdict(float)
    with (
        running("serve", "--studies", studies, "--workspace", workspace.path) as server,
        running_stock(flair_studies(folder / "flair", cases), folder) as stock,
    ):
        for case in cases:
            _mark(server, case, ours)
            strokes, roi = _for_the_cut(case)
            for title, (model, tuned) in _CUTS.items():
                forget_peak(stock)
                params: dict[str, Any] = {"lamda": 0.1, "roi": roi} if tuned else {}
                for _ in range(1 if model == "fine" else _REPEATS):
                    theirs[title].append(scored(stock.infer(model, case, strokes, **params), case))
                peaks[title] = max(peaks[title], peak_gb(stock))
        for work, results in ours.items():
            row(work, "gliomark", results, peak_gb(server))
    for title, results in theirs.items():
        row("Scribbles, one mask", title, results, peaks[title])

    with running("serve", "--studies", studies, "--workspace", workspace.path) as server:
        named = []
        for _ in cases:
            case = server.http.post("/activelearning/random", json={}).json()["id"]
            time.sleep(3)  # A person looks at it.
            named.append(scored(server.infer("ellipse", case, ellipses=_ellipse(case)), case))
        row("One ellipse, on a case that `next case` named", "gliomark", named, peak_gb(server))


def _mark(server: Server, case: str, results: dict[str, list[Result]]) -> None:
    def ellipse() -> httpx.Response:
        return server.infer("ellipse", case, ellipses=_ellipse(case))

    results["One ellipse, on a case never opened"].append(scored(ellipse(), case))
    for _ in range(_REPEATS):
        reply = server.infer("scribbles", case, data.scribbles(case))
        results["Scribbles"].append(scored(reply, case))
        results["One ellipse"].append(scored(reply := ellipse(), case))
    drawn = _ellipse(case)
    reply = server.infer("ellipse", case, ellipses=drawn)
    truth, strokes = gliomark.load_label(data.reference(case)), Scribbles()
    for _ in range(_CORRECTIONS):
        strokes += correction(decode_label(decode_image(reply.content, case)), truth)
        upload = "strokes.nii.gz", encode_image(strokes.paint(truth.grid), truth.grid, ".nii.gz")
        reply = server.infer("scribbles", case, upload, ellipses=drawn)
        results["Each of five further corrections"].append(scored(reply, case))


_hairs = np.random.default_rng(0)


def _ellipse(case: str) -> list[dict[str, object]]:
    """The axial one, moved by a hair each time, so that no cache can answer."""
    drawn = json.loads(data.ellipses(case).read_bytes())["ellipses"][0]
    return [drawn | {"center": (drawn["center"] + _hairs.normal(0, 1e-6, 3)).tolist()}]


def _for_the_cut(case: str) -> tuple[tuple[str, bytes], list[int]]:
    """The same strokes, 5 mm thick so that its coarse grid sees them, with one more in the air.

    It takes 2 for background and 3 for foreground.
    """
    truth = gliomark.load_label(data.reference(case))
    codes = gliomark.load_scribbles(data.scribbles(case)).paint(truth.grid)
    binary = np.where(codes == Region.BACKGROUND, 2, 3 * (codes != 0)).astype(np.uint8)
    binary[10, 80:160, 77] = 2
    content = encode_image(ndimage.maximum_filter(binary, 5), truth.grid, ".nii.gz")
    box = bounding_box(truth.codes, margin=5)
    return ("strokes.nii.gz", content), [end for part in box for end in (part.start, part.stop)]
