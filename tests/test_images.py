import nibabel as nib
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk  # noqa: N813
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation

from gliomark import Label
from gliomark.cases.geometry import Grid
from gliomark.cases.images import decode_image, encode_image, read_image
from gliomark.errors import InputError, LimitError
from tests.files import read_as_slicer, write

ARRAY = np.random.default_rng(0).integers(0, 99, (4, 5, 6)).astype(np.uint8)
GRID = Grid(
    ARRAY.shape,
    from_matvec(Rotation.from_rotvec([0.1, 0.2, 2]).as_matrix() * [1, -2, 3], [7, 8, -9]),
)


@pytest.mark.parametrize(
    ("extension", "raw"), [(".nii", False), (".nii.gz", False), (".nrrd", False), (".nrrd", True)]
)
def test_what_we_write_is_reread_the_same_by_us_and_by_itk(tmp_path, extension, raw):
    path = tmp_path / f"image{extension}"
    path.write_bytes(encode_image(ARRAY, GRID, extension, raw=raw))
    ours = read_image(path)
    for array, affine in (read_as_slicer(path), (ours.volumes[..., 0], ours.grid.affine)):
        assert np.array_equal(array, ARRAY)
        assert np.allclose(affine, GRID.affine, atol=1e-4)


@pytest.mark.parametrize("compressed", [True, False])
def test_nrrd_written_by_itk(tmp_path, compressed):
    image = sitk.ReadImage(write(tmp_path / "a.nii", ARRAY, GRID.affine))
    sitk.WriteImage(sitk.Compose(image, image + 1), tmp_path / "a.nrrd", compressed)
    found = read_image(tmp_path / "a.nrrd")
    assert np.array_equal(found.volumes, np.stack([ARRAY, ARRAY + 1], -1))
    assert np.allclose(found.grid.affine, GRID.affine, atol=1e-4)


SHEARED = np.array([[1, 0.3, 0], [0, 2, 0], [0, 0, 3]])


@pytest.mark.parametrize(
    ("qform", "sform", "axes"),
    [
        *((q, s, GRID.affine[:3, :3]) for q in (0, 1, 2) for s in (0, 1, 2, 4)),
        *((q, 1, np.diag([1.2, 2.5, 3])) for q in (0, 1)),
        (1, 1, SHEARED),
        (1, 1, np.zeros((3, 3))),
    ],
)
def test_where_qform_and_sform_differ_a_label_lands_where_itk_shows_the_scan(
    tmp_path, qform, sform, axes
):
    image = nib.Nifti1Image(ARRAY, None)
    image.header.set_qform(from_matvec(np.diag([1.0, 2, 3]), [1, 2, 3]), qform)
    image.header.set_sform(from_matvec(axes, [40, 50, 60]), sform)
    nib.save(image, path := tmp_path / "a.nii")
    Label(ARRAY % 4, read_image(path).grid, tissues=True).save(tmp_path / "label.nii")
    assert np.allclose(
        read_as_slicer(tmp_path / "label.nii")[1], read_as_slicer(path)[1], atol=1e-4
    )


def test_a_label_of_a_sheared_scan_is_reread_on_that_scan():
    grid = Grid(ARRAY.shape, from_matvec(SHEARED, [1, 2, 3]))
    content = Label(ARRAY % 4, grid, tissues=True).encode()
    assert np.allclose(decode_image(content, "a").grid.affine, grid.affine)


@pytest.mark.parametrize("encoding", ["raw", "gzip", "bzip2", "ascii"])
@pytest.mark.parametrize("dtype", ["u1", ">i2", "f8"])
def test_each_nrrd_encoding(tmp_path, encoding, dtype):
    header = {"space": "RAS", "space directions": np.eye(3), "encoding": encoding}
    nrrd.write(str(tmp_path / "a.nrrd"), ARRAY.astype(dtype), header)
    assert np.array_equal(read_image(tmp_path / "a.nrrd").volumes[..., 0], ARRAY)


def test_scaled_integers_and_nifti_2():
    image = nib.Nifti2Image(ARRAY / 7, GRID.affine, dtype=np.int16)
    assert np.allclose(decode_image(image.to_bytes(), "a").volumes[..., 0], ARRAY / 7, atol=1e-3)


@pytest.mark.parametrize("extension", [".nii", ".nii.gz", ".nrrd"])
def test_a_truncated_file_is_named(extension):
    with pytest.raises(InputError, match=r"scan\.x is truncated"):
        decode_image(encode_image(ARRAY, GRID, extension)[:-30], "scan.x")


def test_a_huge_header_is_refused_before_its_voxels_are_read():
    header = nib.Nifti1Header()
    header.set_data_shape((30000,) * 3)
    with pytest.raises(LimitError, match="30000×30000×30000"):
        decode_image(header.binaryblock + bytes(4), "a")


def test_an_nrrd_header_cannot_name_another_file(tmp_path):
    (tmp_path / "other").write_bytes(bytes(8))
    header = "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 2 2 2\nencoding: raw\n"
    header += f"data file: {tmp_path}/other\n\n"
    with pytest.raises(InputError, match="another file"):
        decode_image(header.encode(), "a")


@given(st.sampled_from([".nii", ".nrrd"]), st.integers(0, 360), st.integers(0, 255))
def test_a_damaged_header_gives_an_image_or_a_message(extension, position, value):
    content = bytearray(encode_image(ARRAY, GRID, extension))
    content[position] = value
    try:
        outcome = decode_image(bytes(content), "scan").volumes.ndim == 4
    except InputError as error:
        outcome = str(error).startswith("scan ")
    assert outcome
