"""Requests past each limit, sent to a server under a memory cap: `python -m benchmarks.limits`."""

import io
import json
import struct
import tempfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx
import nibabel as nib
import numpy as np
import psutil
import pydicom
from isal import igzip

from benchmarks.samples import CASE, ELLIPSE, seg_of, write_small_case
from benchmarks.server import Server, running

HEADROOM = 300 * 2**20
_GZIP_START = b"\x1f\x8b\x08" + bytes(7)
_NRRD = (
    b"NRRD0004\ntype: uchar\ndimension: 3\nspace: RAS\nspace directions: (1,0,0) (0,1,0) (0,0,1)\n"
)

type Attempt = tuple[Callable[[], httpx.Response], str]


@contextmanager
def capped(server: Server) -> Iterator[None]:
    """The server may take only `HEADROOM` more bytes of address space than it has."""
    process = psutil.Process(server.process.pid)
    before = process.rlimit(psutil.RLIMIT_AS)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + HEADROOM, before[1]))
    try:
        yield
    finally:
        process.rlimit(psutil.RLIMIT_AS, before)


def attempts(server: Server) -> dict[str, Attempt]:
    """Each request, and words that its refusal must have."""

    def label(content: bytes, cause: str, tag: str = "final") -> Attempt:
        return lambda: server.save(CASE, tag, ("file", content)), cause

    def ellipses(content: bytes, cause: str) -> Attempt:
        return label(content, cause, "ellipses")

    def body(content: bytes, cause: str, path: str = f"/annotator/weak?image={CASE}") -> Attempt:
        return lambda: server.http.post(path, content=content), cause

    def params(cause: str, **values: Any) -> Attempt:
        return lambda: server.infer("ellipse", CASE, **values), cause

    def dumped(document: object) -> bytes:
        return json.dumps(document, separators=(",", ":")).encode()

    small_nrrd, seg = _NRRD + b"sizes: 9 9 9\nencoding: ", seg_of()
    nested = b"[" * 100_000 + b"]" * 100_000
    return {
        "NIfTI of 27 T voxels": label(_nifti((30_000,) * 3), "voxels"),
        "NIfTI that unpacks to 2 GiB": label(
            _GZIP_START + _bomb(_nifti((1024, 1024, 256), "f8")), "unpacks to 2,048 MiB"
        ),
        "NIfTI of 352 bytes that claims 500 MiB": label(_nifti((1024, 1024, 500)), "cannot hold"),
        "NIfTI with a 2 GiB header": label(
            _GZIP_START + _bomb(_nifti((9, 9, 9), offset=2**31)), "header is larger"
        ),
        "NIfTI with 30,000 layers": label(_filled((2, 2, 2, 30_000)), "more layers"),
        "NIfTI with 27 M labelled voxels": label(_filled((300,) * 3), "labels more voxels"),
        "NIfTI with 4 M values": label(
            _nifti((160,) * 3, "i4") + np.arange(160**3, dtype="i4").tobytes(), "or values"
        ),
        "Strokes of 3 M voxels": label(_filled((150,) * 3), "voxels are marked", "scribbles"),
        "NRRD that hides 2 GiB": label(
            small_nrrd + b"gzip\n\n" + _GZIP_START + _bomb(), "do not match its sizes"
        ),
        "NRRD that skips 10¹² lines": label(
            small_nrrd + b"raw\nline skip: 1000000000000\n\n", "do not follow its header"
        ),
        "NRRD with 1 M header lines": label(_NRRD + b"#\n" * 10**6, "more lines"),
        "NRRD with a 10 MB line": label(_NRRD + b"sizes:" + b" 9" * 5_000_000, "a line of its"),
        "DICOM that unpacks to 2 GiB": label(_deflated_dicom(), "unpacks past"),
        "DICOM with 1 M items": label(
            _changed(seg) + b"\xfe\xff\x00\xe0\0\0\0\0" * 10**6, "more items"
        ),
        "SEG of 2 G frames": label(_changed(seg, NumberOfFrames=2 * 10**9), "more frames"),
        "SEG of 60,000² pixels": label(_changed(seg, Rows=60_000, Columns=60_000), "voxels"),
        "Zip that unpacks to 2 GiB": ellipses(_zip_bomb(2**31), "Unpacked, file is larger"),
        "Zip that hides 2 GiB": ellipses(_zip_bomb(99), "damaged zip"),
        "Zip of 20,000 files": ellipses(_zip_of(20_000), "more entries"),
        "JSON file of 21 MB": ellipses(b" " * 21_000_000, "larger than the limit"),
        "JSON body of 21 MB": body(b" " * 21_000_000, "larger than the limit"),
        "JSON of 6 M lists": body(b"[" + b"[]," * 6_000_000, "lists, objects and keys"),
        "JSON of 9 M numbers": body(b"[" + b"0," * 9_000_000, "values"),
        "JSON nested 100,000 deep": body(nested, "nested deeper"),
        "JSON nested 33 deep": ellipses(b"[" * 33 + b"]" * 33, "nested deeper"),
        "2 M strokes that are not numbers": body(
            dumped({"strokes": {"1": [""] * 2_000_000}}), "strokes.1.0"
        ),
        "Parameters of 2 MB": params("maximum size", note="x" * 2_000_000),
        "201 ellipses": params("more ellipses", ellipses=[ELLIPSE] * 201),
        "2,001 clicks": params("more clicks", edema=[[30, 30, 30]] * 2001),
    }


def _nifti(shape: tuple[int, ...], dtype: str = "u1", offset: int = 352) -> bytes:
    """A header alone."""
    header = nib.Nifti1Header()
    header.set_data_shape(shape)
    header.set_data_dtype(dtype)
    header.set_data_offset(offset)
    return bytes(header.binaryblock + bytes(4))


def _filled(shape: tuple[int, ...]) -> bytes:
    return bytes(igzip.compress(_nifti(shape) + b"\1" * int(np.prod(shape))))


def _bomb(start: bytes = b"") -> bytes:
    """Raw deflate of `start` and then 2 GiB of zeros, made from one block that is repeated."""
    packer = zlib.compressobj(wbits=-15)
    first = packer.compress(start) + packer.flush(zlib.Z_FULL_FLUSH)
    block = packer.compress(bytes(2**21)) + packer.flush(zlib.Z_FULL_FLUSH)
    return first + block * 2**10 + packer.flush()


def _zip_of(count: int, content: bytes = b"") -> bytes:
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for number in range(count):
            archive.writestr(f"{number}.json", content)
    return stream.getvalue()


def _zip_bomb(claimed: int) -> bytes:
    content = bytearray(_zip_of(1, _bomb()))
    entry = content.rindex(b"PK\1\2")
    struct.pack_into("<H", content, entry + 10, zipfile.ZIP_DEFLATED)
    struct.pack_into("<I", content, entry + 24, claimed)
    return bytes(content)


def _changed(content: bytes, **tags: int) -> bytes:
    dataset = pydicom.dcmread(io.BytesIO(content))
    dataset.update(tags)  # type: ignore[arg-type]
    dataset.save_as(stream := io.BytesIO())
    return stream.getvalue()


def _deflated_dicom() -> bytes:
    syntax = pydicom.uid.DeflatedExplicitVRLittleEndian.encode()
    return bytes(128) + b"DICM\2\0\x10\0UI" + struct.pack("<H", len(syntax)) + syntax + _bomb()


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        studies, workspace = write_small_case(Path(name) / "studies"), Path(name) / "workspace"
        with running("serve", "--studies", studies, "--workspace", workspace) as server:
            server.infer("ellipse", CASE, ellipses=[ELLIPSE]).raise_for_status()
            server.save(CASE, "final", ("loads the DICOM libraries", bytes(128) + b"DICM"))
            print("| Request | Status | Time |\n|---|---|---|")
            with capped(server):
                for title, (send, cause) in attempts(server).items():
                    began, reply = time.perf_counter(), send()
                    seconds = time.perf_counter() - began
                    print(f"| {title} | {reply.status_code} | {seconds:.2f} s |")
                    assert cause in reply.text, reply.text


if __name__ == "__main__":
    main()
