"""A real case, made to look raw, in Orthanc: through the server, through OHIF, and back."""

import json
from dataclasses import dataclass, replace
from urllib.parse import quote

import numpy as np
import pydicom
import pytest
from nibabel.affines import apply_affine
from pydicom.uid import generate_uid
from scipy import ndimage

import gliomark
from benchmarks import data
from benchmarks.browser import chromium
from benchmarks.dicom_files import BIRTH_DATE, write_series
from benchmarks.orthanc import PASSWORD, USER, Orthanc
from benchmarks.prepare import dice
from benchmarks.raw_scans import PROTOCOL, simulate_raw, write_study
from benchmarks.server import Server, running
from gliomark import Region
from gliomark.cases.case import read_scans
from gliomark.cases.images import decode_image
from gliomark.cases.sequences import Sequence
from gliomark.cases.studies import find_cases
from gliomark.marks.label_files import decode_label
from gliomark.pacs import client
from gliomark.pacs.client import Pacs
from gliomark.workspace.accounts import Accounts
from gliomark.workspace.annotations import Tag
from tests import access
from tests.conftest import Real
from tests.ohif import Ohif
from tests.test_dicom_objects import frames

FLAIR, T1CE = Sequence.FLAIR, Sequence.T1CE


@dataclass
class Hospital:
    orthanc: Orthanc
    server: Server
    workspace: gliomark.Workspace
    raw: dict
    series: dict
    study: str

    @property
    def case(self):
        info = self.server.http.get("/datastore/image/info", params={"image": self.study})
        return info.raise_for_status().json()["id"]

    def get(self, image, tag):
        return self.server.http.get("/datastore/label", params={"label": image, "tag": tag})


def signed_in(orthanc, password=PASSWORD):
    return orthanc.url.replace("//", f"//{USER}:{quote(password, safe='')}@")


def label_in(reply):
    return decode_label(decode_image(reply.raise_for_status().content, "the reply"))


@pytest.fixture(scope="module")
def real(real_data):
    return Real.of("BraTS2021_00024")


@pytest.fixture(scope="module")
def hospital(tmp_path_factory, real):
    """Besides the real case, it has four studies with nothing but a localiser."""
    root = tmp_path_factory.mktemp("pacs")
    (files,) = find_cases(real.folder).values()
    raw = simulate_raw(read_scans(files, files.sequences), 24)
    write_study(root / "raw", raw)
    for patient in ("P1", "P2", "P3", "P4", "P5"):
        write_series(
            root / "raw",
            np.ones((8, 8, 1)),
            np.eye(4),
            "localizer",
            patient=patient,
            SeriesNumber=9,
        )
    workspace = data.held_out_workspace(root / "workspace")
    Accounts(workspace.path).add("ann", access.PASSWORD)
    with Orthanc(root) as orthanc:
        orthanc.add(path.read_bytes() for path in (root / "raw").rglob("*.dcm"))
        firsts = {
            sequence: orthanc.find(SeriesDescription=PROTOCOL[sequence][0], InstanceNumber="1")[0]
            for sequence in raw
        }
        series = {sequence: first.SeriesInstanceUID for sequence, first in firsts.items()}
        arguments = ["--workspace", workspace.path, "--cache-gb", "0"]
        with running("serve", "--studies", signed_in(orthanc), *arguments) as server:
            server.http.timeout = 400
            server.sign_in("ann", access.PASSWORD)
            yield Hospital(orthanc, server, workspace, raw, series, firsts[FLAIR].StudyInstanceUID)


def test_the_next_case_waits_for_a_study_that_can_be_prepared(hospital):
    sample = hospital.server.http.post("/activelearning/random", json={}).json()
    assert sample["id"].startswith("sub-P1_ses-")
    assert sample["StudyInstanceUID"] == hospital.study
    assert sample["SeriesInstanceUID"] == hospital.series[FLAIR]
    assert hospital.server.http.get("/info/").json()["datastore"]["total"] == 5
    other = generate_uid(entropy_srcs=["P2", "1"])
    assert "no series that may be" in hospital.server.infer("auto", other).json()["detail"]
    assert hospital.server.infer("auto", "1.2.3").status_code == 404


def test_any_series_gives_the_label_on_its_own_slices(hospital, real):
    for sequence, scan in hospital.raw.items():
        label = label_in(hospital.server.infer("auto", hospital.series[sequence]))
        assert label.grid.has_same_voxels(scan.grid)
        assert dice(label, scan.movement, real.truth) > 0.8


def test_a_series_that_the_case_does_not_use_names_it_too(hospital, real, tmp_path):
    scan = hospital.raw[FLAIR]
    box = np.s_[::3, ::3, ::2]
    paths = write_series(
        tmp_path, scan.voxels[box], scan.grid.crop(box).affine, "ADC", SeriesNumber=20
    )
    hospital.orthanc.add(path.read_bytes() for path in paths)
    label = label_in(hospital.server.infer("auto", pydicom.dcmread(paths[0]).SeriesInstanceUID))
    assert label.grid.has_same_voxels(scan.grid.crop(box))
    assert dice(label, scan.movement, real.truth) > 0.75


def test_ohif_shows_automatic_and_clicked_labels_where_the_tumour_is(hospital, real):
    depth = ndimage.distance_transform_cdt(real.truth.codes == Region.ENHANCING_TUMOR)
    middle = real.truth.grid.to_world(np.unravel_index(depth.argmax(), depth.shape))
    with chromium() as browser:
        ohif = Ohif.at(browser, hospital.server.url, "monai-label", hospital.study)
        movement = hospital.raw[ohif.shown(hospital.series)].movement
        ohif.connect()
        ohif.segment_automatically()
        assert overlap(ohif.labelled(), movement, real.truth) > 0.8
        ohif.clear()
        ohif.click_and_segment("enhancing_tumor", apply_affine(movement, middle))
        # OHIF keeps only the tissues that were clicked.
        enhancing = replace(real.truth, codes=real.truth.codes == Region.ENHANCING_TUMOR)
        assert overlap(ohif.labelled(), movement, enhancing) > 0.65
        assert not ohif.foreign


def overlap(labelled, movement, truth):
    """Dice of some voxels of a series, given as their positions (N, 3) and one's millilitres."""
    points, voxel_ml = labelled
    hits = truth.codes[*truth.grid.nearest(apply_affine(np.linalg.inv(movement), points))[0].T]
    true_ml = np.count_nonzero(truth.codes) * truth.grid.voxel_ml
    return 2 * np.count_nonzero(hits) * voxel_ml / (len(points) * voxel_ml + true_ml)


def test_an_ellipse_that_ohif_saves_becomes_the_cases(hospital):
    with chromium() as browser:
        ohif = Ohif.at(browser, hospital.server.url, "viewer", hospital.study)
        series, drawn = hospital.series[ohif.shown(hospital.series)], ohif.save_ellipse()
    assert hospital.workspace.tags(hospital.case) == ["ellipses"]
    (saved,) = hospital.get(series, "ellipses").json()["ellipses"]
    ends = saved["center"] + np.concatenate([saved["semi_axes"], np.negative(saved["semi_axes"])])
    assert np.linalg.norm(ends[:, None] - drawn, axis=2).min(axis=0).max() < 0.7


def test_an_ellipse_on_the_original_slices_ends_as_a_seg_in_the_pacs(hospital, real, held_out):
    series, scan = hospital.series[FLAIR], hospital.raw[FLAIR]
    drawn = [real.ellipses[0].moved(scan.movement).to_json()]
    reply = hospital.server.infer("ellipse", series, ellipses=drawn).raise_for_status()
    hospital.server.save(series, "final", ("label.nii.gz", reply.content)).raise_for_status()

    (seg,) = hospital.orthanc.find(Modality="SEG")
    assert seg.ReferencedSeriesSequence[0].SeriesInstanceUID == series
    points = np.concatenate([points for _, _, points in frames(seg)])
    found = overlap((points, scan.grid.voxel_ml), scan.movement, real.truth)
    clean = gliomark.segment(real.case, real.ellipses[0], workspace=held_out).label
    print(f"{found:.3f}")  # noqa: T201  (the manual gives this figure)
    assert found > dice(clean, np.eye(4), real.truth) - 0.03
    (kept,) = hospital.get(series, "ellipses").json()["ellipses"]
    np.testing.assert_allclose(kept["center"], drawn[0]["center"], atol=0.01)
    assert len(hospital.workspace.history(hospital.case, Tag.FINAL)) == 1


def test_a_seg_from_elsewhere_becomes_the_final_label(hospital):
    before = label_in(hospital.get(hospital.case, "final"))
    seg = hospital.orthanc.find(Modality="SEG")[0]
    seg.SeriesInstanceUID, seg.SOPInstanceUID = generate_uid(), generate_uid()
    seg.file_meta.MediaStorageSOPInstanceUID = seg.SOPInstanceUID
    Pacs(signed_in(hospital.orthanc)).store(seg)
    assert dice(label_in(hospital.get(hospital.case, "final")), np.eye(4), before) > 0.95
    assert hospital.workspace.history(hospital.case, Tag.FINAL)[-1]["user"] == "PACS"


def test_work_is_kept_while_the_pacs_is_away_and_sent_when_it_is_back(hospital, real):
    case, count = hospital.case, len(hospital.orthanc.find(Modality="SEG"))
    hospital.orthanc.stop()
    try:
        label = ("label.nii.gz", hospital.server.infer("auto", case).raise_for_status().content)
        reply = hospital.server.save(case, "final", label)
        assert label_in(hospital.get(case, "final")).encode() == label[1]
    finally:
        hospital.orthanc.start()
    assert reply.status_code == 502
    assert "saved here" in reply.json()["detail"]
    marks = hospital.get(case, "ellipses").content
    hospital.server.save(case, "ellipses", ("ellipses.json", marks)).raise_for_status()
    assert len(hospital.orthanc.find(Modality="SEG")) == count + 1


def test_the_workspace_keeps_to_its_cache_and_tells_no_secret(hospital):
    files = [path for path in hospital.workspace.path.rglob("*") if path.is_file()]
    assert not [path for path in files if path.suffix == ".dcm"]
    texts = [f"{path} {path.read_text() if path.suffix == '.json' else ''}" for path in files]
    told = json.dumps([texts, hospital.server.http.get("/info/").text]).lower()
    assert "preparation.json" in told
    for secret in ("quill", "ottoline", BIRTH_DATE, PASSWORD, quote(PASSWORD, safe="")):
        assert secret not in told


def test_the_proxy_only_reads_studies_and_adds_files(hospital):
    http, study = hospital.server.http, f"studies/{hospital.study}"
    assert len(http.get("/proxy/dicom/qido/studies", params={"limit": 2}).json()) == 2
    assert http.delete(f"/proxy/dicom/wado/{study}").status_code == 405
    assert http.post(f"/proxy/dicom/wado/{study}/reject/1").status_code == 403
    assert http.get("/proxy/dicom/wado/studies/%2E%2E/%2E%2E/system").status_code == 403
    assert "<title>OHIF" in http.get("/ohif/%2E%2E/%2E%2E/ohif.py").text


def test_queries_are_paged_and_errors_name_their_cause(hospital, monkeypatch):
    monkeypatch.setattr(client, "PAGE", 2)
    monkeypatch.setenv("MONAI_LABEL_DICOMWEB_USERNAME", USER)
    monkeypatch.setenv("MONAI_LABEL_DICOMWEB_PASSWORD", PASSWORD)
    patients = [study.PatientID for study in Pacs(hospital.orthanc.url).studies()]
    assert sorted(patients) == ["P1", "P2", "P3", "P4", "P5"]
    for address, cause in (
        (signed_in(hospital.orthanc, "wrong"), "refused the sign-in"),
        (f"{hospital.orthanc.url}-typo", "DICOMweb root"),
    ):
        with pytest.raises(gliomark.InputError, match=cause) as refusal:
            Pacs(address).studies()
        assert "wrong" not in str(refusal.value)
