"""Damaged files for each reader, and odd requests for each route: `python -m benchmarks.fuzz`.

A reader must give a result or an `InputError`, and a route anything but a 5xx.
"""

import argparse
import gzip
import io
import json
import logging
import subprocess
import sys
import tempfile
import traceback
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from random import Random
from typing import Any
from urllib.parse import quote, urlencode

import httpx

from benchmarks import samples
from benchmarks.mutation import ODD_TEXT, mutated_bytes, mutated_json
from benchmarks.samples import CASE, ELLIPSE
from benchmarks.server import Server, running
from gliomark import InputError, load_case
from gliomark.cases.sequences import Sequence
from gliomark.cases.studies import find_cases
from gliomark.marks.ellipse_files import decode_ellipses
from gliomark.marks.label_files import decode_label, decode_label_file, decode_scribbles
from gliomark.preparation.raw import dicom_studies

type Reader = Callable[[Random], object]

_FILTER = "/filters/flair-1-0"
_PAGE_MARKS = {"ellipses": [ELLIPSE], "strokes": {"2": [55230], "10": [900]}, "from_final": True}
_PARAMS = {
    "ellipses": [ELLIPSE],
    "roi": [22, 38, 24, 40, 12, 28],
    "edema": [[30, 32, 20]],
    "background": [[12, 20, 20]],
    "label_info": [
        {"name": "edema_scribbles", "id": 2},
        {"name": "background_scribbles", "id": 10},
    ],
    "selected_label_name": "edema",
    "network": "none",
    "on_automatic": False,
    "result_extension": ".nrrd",
    "client_id": "ann",
}
# Those that train come while nothing is saved, so that their options are checked but none starts.
_TRAINING = [
    ("POST", "/train/auto", {"minutes": 1, "start": "scratch", "steps": 2, "seed": 1}),
    ("POST", "/train/multistream", {"inner": 0.5, "dense_cases": 3, "split": "20/80"}),
]
_BODIES = [
    ("POST", "/activelearning/informative", {"client_id": "ann", "sequence": "flair"}),
    ("PUT", "/models/served", {"model_version": "auto-0"}),
    ("POST", "/filters/", {"runs": [[2, 3]], "preset": "default"}),
    ("PUT", "/filters/selection", {"filters": ["flair-1-0"], "automatic": [], "version": None}),
    ("POST", "/annotator/label", _PAGE_MARKS),
    ("POST", "/annotator/weak", _PAGE_MARKS),
]
_QUERIES = [
    *(f"/annotator/{name}" for name in ("cases", "case", "advice", "scan")),
    *(f"/datastore/{name}" for name in ("image", "image/info", "label", "label/info")),
    *("/filters/", f"{_FILTER}/picture", f"{_FILTER}/volume"),
]


def readers(folder: Path) -> dict[str, Reader]:
    """Each damages a sound file, and reads it."""
    markups, seg = samples.markups(), samples.seg_of()
    scan = (samples.write_small_case(folder / "scan") / CASE / "flair.nii").read_bytes()
    box = (slice(0, 8), slice(0, 8), slice(0, 10))
    (folder / "dataset").mkdir()
    (folder / "dataset/a.nii").touch()
    report, prepared = samples.report_and_case(folder / "prepared")
    with zipfile.ZipFile(zipped := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo("a.json"), json.dumps(markups), zipfile.ZIP_DEFLATED)

    def strokes(content: bytes, header: int) -> Reader:
        return lambda rng: decode_scribbles(
            decode_label_file(mutated_bytes(content, rng, header), "file")
        )

    def ellipses(content: bytes) -> object:
        return decode_ellipses([("file", content)], prepared)

    def case(rng: Random) -> object:
        (folder / "scan" / CASE / "flair.nii").write_bytes(mutated_bytes(scan, rng, 348))
        return load_case(folder / "scan")

    def dataset(rng: Random) -> object:
        (folder / "dataset/dataset.json").write_bytes(_json(samples.DATASET, rng))
        return find_cases(folder / "dataset")

    def series(*, enhanced: bool) -> Reader:
        path = samples.series(folder / f"dicom-{enhanced}", box, enhanced=enhanced)[0]
        content = path.read_bytes()

        def read(rng: Random) -> object:
            path.write_bytes(mutated_bytes(content, rng, len(content)))
            return [s.read(Sequence.FLAIR) for t in dicom_studies(path.parent) for s in t.series]

        return read

    label_map = decode_label_file(samples.strokes(".nii"), "file")
    return {
        "NIfTI scan": case,
        "NIfTI strokes": strokes(samples.strokes(".nii"), 348),
        "Gzipped NIfTI": strokes(samples.strokes(".nii.gz"), 300),
        "Raw NRRD": strokes(samples.strokes(".nrrd", raw=True), 700),
        "Gzipped NRRD": strokes(samples.strokes(".nrrd"), 700),
        "label_info": lambda rng: decode_scribbles(
            label_map, mutated_json(_PARAMS["label_info"], rng)
        ),
        "Ellipses": lambda rng: ellipses(_json({"ellipses": [ELLIPSE]}, rng)),
        "Markups": lambda rng: ellipses(_json(markups, rng)),
        "Zip": lambda rng: ellipses(mutated_bytes(zipped.getvalue(), rng, 500)),
        "dataset.json": dataset,
        "DICOM series": series(enhanced=False),
        "Enhanced DICOM": series(enhanced=True),
        "DICOM SEG": lambda rng: decode_label(
            decode_label_file(mutated_bytes(seg, rng, len(seg)), "file")
        ),
        "DICOM SR": lambda rng: ellipses(mutated_bytes(report, rng, len(report))),
    }


def crashes(reader: Reader, count: int) -> tuple[int, list[str]]:
    """How many of the damaged files were read, and each error that was no `InputError`."""
    read, found = 0, []
    for seed in range(count):
        try:
            with suppress(InputError), warnings.catch_warnings(action="ignore"):
                reader(Random(seed))
                read += 1
        except Exception:
            found.append(f"Seed {seed}: {traceback.format_exc(-4, chain=False)}")
    return read, found


def odd_requests(server: Server, count: int) -> Iterator[httpx.Response]:
    """The replies to `count` rounds, on a server that has the small case and nothing saved."""
    markups, strokes = samples.markups(), samples.strokes(".nii")
    label = samples.label()
    query = {"image": CASE, "label": CASE, "edited": "true", "touched": "true", "client_id": "ann"}

    def send(method: str, path: str, rng: Random, **content: Any) -> httpx.Response:
        asked = query | {"tag": rng.choice(["final", "ellipses", "scribbles", "weak"])}
        if rng.random() < (0.7 if method == "GET" else 0.1):
            asked[rng.choice([*asked, "sequence", "search", "layer"])] = rng.choice(ODD_TEXT)
        text = urlencode(asked | content.pop("query", {}), errors="surrogatepass", quote_via=quote)
        return server.http.request(method, f"{path}?{text}", **content)

    for rng in map(Random, range(count)):
        for method, path, body in _TRAINING:
            yield send(method, path, rng, content=_json(body, rng))
    for rng in map(Random, range(count)):
        files = {
            "ellipses": _json(markups, rng),
            "scribbles": mutated_bytes(strokes, rng, 348),
            "final": gzip.compress(mutated_bytes(label, rng, 348), 1),
        }
        for tag, content in files.items():
            yield send("PUT", "/datastore/label", rng, files={"label": content}, query={"tag": tag})
        for method, path, file in (
            ("POST", "/infer/ellipse", None),
            ("POST", "/infer/scribbles", rng.choice([strokes, files["scribbles"]])),
            ("PUT", "/datastore/marks", strokes),
        ):
            kept = {key: value for key, value in _PARAMS.items() if rng.random() < 0.7}
            form = {"params": _json(kept, rng).decode(errors="replace")}
            yield send(method, path, rng, data=form, files=file and {"label": file})
        yield send("PUT", "/annotator/work", rng, files={"marks": _json(_PAGE_MARKS, rng)})
        for method, path, document in _BODIES:
            yield send(method, path, rng, content=_json(document, rng))
        for path in _QUERIES:
            yield send("GET", path, rng)


def schemathesis(server: Server, folder: Path, *options: str) -> subprocess.CompletedProcess[str]:
    """On the routes in `/openapi.json`, half of the time with a case that exists."""
    schema = server.http.get("/openapi.json").json()
    for operation in (
        operation for path in schema["paths"].values() for operation in path.values()
    ):
        for parameter in operation.get("parameters", []):
            if known := {
                "image": [CASE],
                "label": [CASE],
                "model": ["ellipse", "scribbles", "auto"],
                "strategy": ["random"],
            }.get(parameter["name"]):
                parameter["schema"] = {"anyOf": [{"enum": known}, parameter["schema"]]}
    (folder / "openapi.json").write_text(json.dumps(schema))
    command = [sys.executable, "-m", "schemathesis.cli", "run", "openapi.json", "--url", server.url]
    command += ["--checks", "not_a_server_error", "--seed", "1", "--generation-database", "none"]
    command += ["--suppress-health-check", "all", "--request-timeout", "120", *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def _json(document: Any, rng: Random) -> bytes:
    for _ in range(rng.randint(1, 2)):
        document = mutated_json(document, rng)
    content = json.dumps(document).encode()
    return mutated_bytes(content, rng, len(content)) if rng.random() < 0.1 else content


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=3000, help="for each reader")
    parser.add_argument("--rounds", type=int, default=300, help="of odd requests")
    parser.add_argument("--examples", type=int, default=100, help="of schemathesis, for each route")
    asked, faults = parser.parse_args(), 0
    logging.disable(logging.CRITICAL)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for title, reader in readers(folder).items():
            read, found = crashes(reader, asked.files)
            print(f"{title}: {read} of {asked.files} read, {len(found)} crashes", flush=True)
            print(*found[:3], sep="\n", end="")
            faults += len(found)
        studies = samples.write_small_case(folder / "studies")
        with running("serve", "--studies", studies, "--workspace", folder / "workspace") as server:
            if asked.examples:
                done = schemathesis(server, folder, "--max-examples", str(asked.examples))
                print(done.stdout, done.stderr)
                faults += done.returncode
            statuses = Counter(reply.status_code for reply in odd_requests(server, asked.rounds))
            print(f"{statuses.total()} odd requests: {dict(sorted(statuses.items()))}")
            faults += sum(count for status, count in statuses.items() if status >= 500)
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
