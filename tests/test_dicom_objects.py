"""DICOM SEG out and in, and ellipses from DICOM SR."""

import highdicom as hd
import numpy as np
import pydicom
import pytest
from nibabel.affines import apply_affine, from_matvec
from pydicom.sr.codedict import codes
from scipy import ndimage
from scipy.spatial.transform import Rotation

import gliomark
from benchmarks.dicom_files import BIRTH_DATE, NAME, report_of, write_series
from gliomark.cases.studies import PREPARATION_RECORD, find_cases
from gliomark.marks.label_files import read_supplied_label
from gliomark.preparation.origin import Origin, Record
from gliomark.server.catalogue import Catalogue
from gliomark.server.datastore import CaseDatastore
from tests.files import dice, write

LPS = np.diag([-1, -1, 1, 1])
SHAPE = (45, 39, 14)


def rigid(degrees, shift):
    return from_matvec(Rotation.from_euler("xyz", degrees, degrees=True).as_matrix(), shift)


class Prepared:
    """A tiny case, whose FLAIR and T1ce came from oblique series in other places."""

    def __init__(self, root, *, enhanced=False, **tags):
        self.studies, self.folder = root / "studies", root / "studies/P1"
        self.out, self.paths, self.origins = root / "out", {}, {}
        x, y, z = np.indices((36, 36, 36))
        self.codes = np.zeros(x.shape, np.uint8)
        for code, center, radius in (
            (2, (17, 16, 18), 11),
            (3, (20, 16, 19), 7),
            (1, (21, 18, 20), 4),
        ):
            self.codes[np.linalg.norm(np.stack([x, y, z], -1) - center, axis=-1) < radius] = code
        texture = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=x.shape), 1.5)
        scan = np.pad((100 + 100 * texture + 40 * (self.codes != 0))[1:-1, 1:-1, 1:-1], 1)
        for sequence, turn in (("flair", (10, -5, 20)), ("t1ce", (95, 3, -80))):
            write(self.folder / f"{sequence}.nii", scan, np.eye(4))
            to_prepared = rigid(np.divide(turn, 7), (30, -12, 5))
            centred = from_matvec(np.diag([0.9, 1.1, 3]), (-20, -21, -20))
            affine = np.linalg.inv(to_prepared) @ rigid(turn, (18, 18, 18)) @ centred
            raw = root / "raw" / sequence
            self.paths[sequence] = write_series(
                raw, np.ones(SHAPE), affine, sequence, enhanced=enhanced, **tags
            )
            headers = self.headers(sequence)
            self.origins[sequence] = Origin(
                description=sequence,
                shape=SHAPE,
                affine=affine.tolist(),
                to_prepared=to_prepared.tolist(),
                places=[str(raw)],
                series_uid=headers[0].SeriesInstanceUID,
                instance_uids=[header.SOPInstanceUID for header in headers],
            )
        record = Record(fingerprint="", origins=self.origins, brain_ml=40)
        (self.folder / PREPARATION_RECORD).write_text(record.model_dump_json())
        write(self.folder / "seg.nii", self.codes, np.eye(4))

    def headers(self, sequence):
        return [pydicom.dcmread(path) for path in self.paths[sequence]]

    def export(self, workspace=None, **options):
        gliomark.export(self.studies, workspace, "dicom-seg", self.out, **options)
        return pydicom.dcmread(self.out / "P1_seg.dcm")

    def supply(self, seg):
        (self.folder / "seg.nii").unlink(missing_ok=True)
        seg.save_as(self.folder / "seg.dcm")
        files = find_cases(self.studies)["P1"]
        return read_supplied_label(files).on(gliomark.load_case(self.folder).grid)


def frames(seg):
    """With pydicom alone: each frame's segment, source image, and pixels (N, 3) in RAS."""
    shared = seg.SharedFunctionalGroupsSequence[0]
    across, down = np.reshape(shared.PlaneOrientationSequence[0].ImageOrientationPatient, (2, 3))
    steps = (
        np.array([down, across]) * np.array(shared.PixelMeasuresSequence[0].PixelSpacing)[:, None]
    )
    planes = seg.pixel_array.reshape(-1, seg.Rows, seg.Columns)
    for groups, pixels in zip(seg.PerFrameFunctionalGroupsSequence, planes, strict=True):
        number = groups.SegmentIdentificationSequence[0].ReferencedSegmentNumber
        corner = np.array(groups.PlanePositionSequence[0].ImagePositionPatient)
        source = groups.DerivationImageSequence[0].SourceImageSequence[0]
        yield (
            seg.SegmentSequence[number - 1],
            source,
            (corner + np.argwhere(pixels) @ steps) * (-1, -1, 1),
        )


@pytest.mark.parametrize(
    ("enhanced", "series"), [(False, "flair"), (False, "t1ce"), (True, "t1ce")]
)
def test_a_seg_lies_on_the_original_slices_and_reads_back(tmp_path, enhanced, series):
    case = Prepared(tmp_path, enhanced=enhanced)
    seg, origin = case.export(series=series), case.origins[series]
    header = case.headers(series)[0]
    for keyword in ("PatientName", "PatientID", "StudyInstanceUID", "FrameOfReferenceUID"):
        assert seg[keyword] == header[keyword]
    assert seg.ReferencedSeriesSequence[0].SeriesInstanceUID == header.SeriesInstanceUID

    found = np.zeros(SHAPE, np.uint8)
    terms = {
        "necrotic_core": (1, "6574001"),
        "edema": (2, "79654002"),
        "enhancing_tumor": (3, "C113842"),
    }
    for segment, source, points in frames(seg):
        code, term = terms[segment.SegmentLabel]
        assert segment.SegmentedPropertyTypeCodeSequence[0].CodeValue == term
        indices = apply_affine(np.linalg.inv(origin.affine), points)
        assert np.abs(indices - indices.round()).max() < 0.01
        place = origin.instance_uids.index(source.ReferencedSOPInstanceUID)
        assert set(indices[:, 2].round()) == {
            source.ReferencedFrameNumber - 1 if enhanced else place
        }
        found[*indices.round().astype(int).T] = code
    mapping = np.array(origin.to_prepared) @ origin.affine
    expected = ndimage.affine_transform(case.codes, mapping, output_shape=SHAPE, order=0)
    assert np.array_equal(found, expected)

    own = gliomark.load_label(case.out / "P1_seg.dcm")
    assert np.array_equal(own.on(origin.grid).codes, expected)
    assert dice(case.supply(seg).codes == 3, case.codes == 3) > 0.85
    record = (case.out / "gliomark-dicom-seg.json").read_text()
    assert not any(part in record for part in (*NAME.split("^"), BIRTH_DATE))


def test_a_seg_says_whether_it_was_accepted_and_keeps_any_name(tmp_path):
    case = Prepared(tmp_path, SpecificCharacterSet="ISO_IR 192", PatientName="Wąs^李")
    for path, header in zip(case.paths["flair"], case.headers("flair"), strict=True):
        del header.PatientBirthDate, header.StudyID, header.AccessionNumber
        header.save_as(path)
    assert "not known to be accepted" in case.export().SeriesDescription
    workspace, opened = gliomark.Workspace(tmp_path / "work"), gliomark.load_case(case.folder)
    workspace.save_label(
        opened, gliomark.Label((case.codes != 0) * np.uint8(11), opened.grid, False)
    )
    seg = case.export(workspace)
    assert (seg.SeriesDescription, seg.PatientName) == ("Accepted by a person", "Wąs^李")
    assert [segment.SegmentLabel for segment in seg.SegmentSequence] == ["whole_tumor"]
    assert case.supply(seg).names == {"whole_tumor": 1}

    workspace.save_label(opened, gliomark.Label(case.codes * 0, opened.grid, True))
    assert not case.supply(case.export(workspace)).codes.any()


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_another_programs_seg_is_read_by_names_and_then_codes(tmp_path, kind):
    case = Prepared(tmp_path)
    planes = np.zeros(SHAPE[::-1], np.uint8)
    planes[4:6, 10:20, 12:30], planes[9, 15:25, 20:24] = 1, 2
    described = [
        hd.seg.SegmentDescription(number, label, codes.SCT.Tissue, code, "MANUAL")
        for number, label, code in (
            (1, "Enhancing tumour", codes.SCT.Mass),
            (2, "Ödem", codes.SCT.Edema),
        )
    ]
    made = [hd.UID(), 9, hd.UID(), 1, "maker", "model", "1", "1"]
    seg = hd.seg.Segmentation(case.headers("t1ce"), planes, kind, described, *made)
    seg.save_as(tmp_path / "other.dcm")
    label = gliomark.load_label(tmp_path / "other.dcm").on(case.origins["t1ce"].grid)
    assert np.array_equal(label.codes, np.array([0, 3, 2])[planes.T])

    seg.SegmentSequence[-1].SegmentedPropertyTypeCodeSequence[0].CodeValue = "85756007"
    with pytest.raises(gliomark.InputError, match="'Ödem' is not known"):
        case.supply(seg)
    seg.ReferencedSeriesSequence[0].SeriesInstanceUID = hd.UID()
    with pytest.raises(gliomark.InputError, match="refers to none of the series"):
        case.supply(seg)


def test_what_cannot_be_a_seg_is_refused_by_cause(tmp_path):
    case = Prepared(tmp_path)
    case.export()
    (tmp_path / "cut.dcm").write_bytes((case.out / "P1_seg.dcm").read_bytes()[:-900])
    with pytest.raises(gliomark.InputError, match="truncated"):
        gliomark.load_label(tmp_path / "cut.dcm")
    with pytest.raises(gliomark.InputError, match="modality MR, not SEG"):
        gliomark.load_label(case.paths["flair"][0])
    case.paths["flair"][3].unlink()
    with pytest.raises(gliomark.InputError, match="1 DICOM files of the series flair"):
        case.export()
    (case.folder / PREPARATION_RECORD).unlink()
    with pytest.raises(gliomark.InputError, match="did not come from DICOM"):
        case.export()


@pytest.mark.parametrize("enhanced", [False, True])
def test_ellipses_of_an_sr_land_on_the_prepared_case(tmp_path, enhanced):
    case, path = Prepared(tmp_path, enhanced=enhanced), tmp_path / "report.dcm"
    header, frame = (case.headers("t1ce")[0], 8) if enhanced else (case.headers("t1ce")[7], None)
    pixels = np.array([[10, 19.5], [34, 19.5], [22, 12], [22, 27]])
    path.write_bytes(report_of(header, pixels, frame))
    (ellipse,) = gliomark.load_ellipses(path, case=case.folder)
    in_patient = hd.spatial.ImageToReferenceTransformer.for_image(header, frame)(pixels)
    ends = apply_affine(np.array(case.origins["t1ce"].to_prepared) @ LPS, in_patient)
    assert ellipse.outline(4) == pytest.approx(ends[[0, 2, 1, 3]], abs=0.01)

    result = gliomark.segment(case.folder, path, model=None).label
    assert result.codes[*ellipse.center.round().astype(int)]
    with pytest.raises(gliomark.InputError, match="its prepared case's folder"):
        gliomark.load_ellipses(path)
    with pytest.raises(gliomark.InputError, match="no part of P1"):
        gliomark.load_ellipses(path, case=Prepared(tmp_path / "other").folder)


def test_the_server_saves_an_sr_as_ellipses_and_a_seg_as_the_label(tmp_path):
    case, workspace = Prepared(tmp_path), gliomark.Workspace(tmp_path / "work")
    case.export(series="t1ce")
    pixels = np.array([[10, 19.5], [34, 19.5], [22, 12], [22, 27]])
    (tmp_path / "sr.dcm").write_bytes(report_of(case.headers("flair")[7], pixels))
    store, opened = (
        CaseDatastore(Catalogue(case.studies), workspace),
        gliomark.load_case(case.folder),
    )
    store.save_label("P1", str(tmp_path / "sr.dcm"), "ellipses", {})
    store.save_label("P1", str(case.out / "P1_seg.dcm"), "final", {})
    assert workspace.marks(opened).ellipses[0].center == pytest.approx([18, 18, 18], abs=1.5)
    assert dice(workspace.label(opened).codes, case.codes) > 0.9


def test_a_seg_of_one_slice_and_of_more_than_the_series_covers(tmp_path):
    case = Prepared(tmp_path, enhanced=True)
    (path,), (header,) = case.paths["flair"], case.headers("flair")
    header.PerFrameFunctionalGroupsSequence = list(header.PerFrameFunctionalGroupsSequence)[::-1]
    header.save_as(path)
    grid, speck = case.origins["flair"].grid, np.zeros_like(case.codes)
    at = apply_affine(case.origins["flair"].to_prepared, grid.to_world((20, 20, 5))).round()
    speck[tuple(slice(int(n) - 1, int(n) + 2) for n in at)] = 2
    write(case.folder / "seg.nii", speck, np.eye(4))
    ((_, source, _),) = [*frames(case.export())]
    assert source.ReferencedFrameNumber == SHAPE[2] - 5
    assert gliomark.load_label(case.out / "P1_seg.dcm").grid.spacing == pytest.approx([3, 1.1, 0.9])

    write(case.folder / "seg.nii", np.ones_like(speck), np.eye(4))
    record = gliomark.export(case.studies, None, "dicom-seg", case.out)
    assert "does not cover" in record["cases"]["P1"]["warnings"][0]
