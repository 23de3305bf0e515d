"""Reading DICOM series, and keeping names out of what is written."""

import os

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk  # noqa: N813
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation

from benchmarks.dicom_files import write_series
from gliomark import InputError
from gliomark.preparation.dicom import arrange, frames_of, main_stack, read_header, read_voxels
from gliomark.preparation.privacy import Identity, reveal

VOXELS = np.random.default_rng(0).integers(0, 3000, (40, 36, 12))
TURN = Rotation.from_euler("xyz", (25, -40, 100), degrees=True).as_matrix()
OBLIQUE = from_matvec(TURN * (0.8, 1.1, 5), (10, -20, 30))


def read(folder):
    paths = sorted(folder.iterdir())
    frames, grid = arrange(main_stack(f for p in paths for f in frames_of(read_header(p), p)))
    return read_voxels(frames), grid


def assert_reads_back(folder, voxels=VOXELS):
    found, grid = read(folder)
    np.testing.assert_array_equal(found, voxels)
    np.testing.assert_allclose(grid.affine, OBLIQUE, atol=1e-3)


@pytest.mark.parametrize("enhanced", [False, True])
def test_an_oblique_series_is_read_in_place_and_rescaled(tmp_path, enhanced):
    write_series(
        tmp_path, VOXELS, OBLIQUE, "T2", enhanced=enhanced, RescaleSlope=2, RescaleIntercept=-5
    )
    assert_reads_back(tmp_path, 2 * VOXELS - 5)


def test_itk_places_the_written_series_as_we_do(tmp_path):
    write_series(tmp_path, VOXELS, OBLIQUE, "T2")
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path)))
    corner = np.array(image.TransformIndexToPhysicalPoint((39, 35, 11))) * (-1, -1, 1)
    np.testing.assert_allclose(read(tmp_path)[1].to_world((39, 35, 11)), corner, atol=0.01)


@pytest.mark.parametrize("enhanced", [False, True])
def test_run_length_encoding_in_a_folder_with_a_latin_1_name(tmp_path, enhanced):
    folder = tmp_path / os.fsdecode(b"Sch\xe4del")
    for path in write_series(folder, VOXELS, OBLIQUE, "T2", enhanced=enhanced):
        dataset = pydicom.dcmread(path)
        dataset.compress(pydicom.uid.RLELossless)
        dataset.save_as(path)
    assert_reads_back(folder)


@pytest.mark.parametrize("codec", ["JPEG", "JPEG2000"])
def test_lossless_jpeg(tmp_path, codec):
    for path in write_series(tmp_path, VOXELS, OBLIQUE, "T2"):
        sitk.WriteImage(sitk.ReadImage(path), tmp_path / "x.dcm", True, compressor=codec)
        dataset, packed = pydicom.dcmread(path), pydicom.dcmread(tmp_path / "x.dcm")
        assert packed.file_meta.TransferSyntaxUID.is_compressed
        dataset.file_meta.TransferSyntaxUID = packed.file_meta.TransferSyntaxUID
        dataset["PixelData"] = packed["PixelData"]
        dataset.save_as(path)
    (tmp_path / "x.dcm").unlink()
    assert_reads_back(tmp_path)
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(InputError, match="truncated"):
        read(tmp_path)


def test_jpeg_ls_is_decoded(tmp_path):
    """No encoder is at hand, so `stream` holds `plane` ready-made."""
    plane = np.array([[0, 0, 90, 74], [68, 50, 43, 205], [64, 145, 145, 145], [100, 145, 145, 145]])
    stream = bytes.fromhex(
        "ffd8fff7000b080004000401011100ffda0008010100000000"
        "c000006c80208e01c00000574000006ee6000001bc18000005d800009160ffd9"
    )
    for path in write_series(tmp_path, VOXELS[:4, :4], OBLIQUE, "T2"):
        dataset = pydicom.dcmread(path)
        dataset.BitsAllocated, dataset.BitsStored, dataset.HighBit = 8, 8, 7
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.JPEGLSLossless
        dataset.add_new("PixelData", "OB", pydicom.encaps.encapsulate([stream]))
        dataset["PixelData"].is_undefined_length = True
        dataset.save_as(path)
    assert_reads_back(tmp_path, np.stack([plane.T] * 12, axis=2))


def test_copies_plan_images_and_the_first_echo_are_left_out(tmp_path):
    paths = write_series(tmp_path, VOXELS, OBLIQUE, "PD+T2", EchoTime=100)
    write_series(tmp_path, VOXELS + 1, OBLIQUE, "PD+T2", EchoTime=12)
    write_series(tmp_path, VOXELS[..., :1], np.eye(4), "PD+T2")
    (tmp_path / "copy").write_bytes(paths[3].read_bytes())
    assert_reads_back(tmp_path)


def test_a_missing_or_truncated_slice_is_refused(tmp_path):
    paths = write_series(tmp_path, VOXELS, OBLIQUE, "T2")
    paths[5].write_bytes(paths[5].read_bytes()[:-300])
    with pytest.raises(InputError, match="truncated"):
        read(tmp_path)
    paths[5].unlink()
    with pytest.raises(InputError, match="a file may be missing"):
        read(tmp_path)


def test_a_path_is_kept_without_the_name_or_birth_date(tmp_path):
    folder = tmp_path / "OTTOLINE_Q" / "born 14.03.1957" / "t2"
    identity = Identity.of(read_header(write_series(folder, VOXELS, OBLIQUE, "T2")[0]))
    concealed = identity.conceal(folder)
    assert "OTTOLINE" not in concealed
    assert "14.03" not in concealed
    assert reveal(concealed) == folder
