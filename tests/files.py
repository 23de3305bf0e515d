"""Write and read images with nibabel and SimpleITK, independently of the code under test."""

import gzip

import nibabel as nib
import numpy as np
import SimpleITK as sitk  # noqa: N813

SEQUENCES = ("flair", "t1ce", "t2", "t1")


def write(path, array, affine):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(array, affine), path)
    return path


def read(source):
    """The voxels and affine of a NIfTI path, or of an HTTP reply."""
    if hasattr(source, "content"):
        assert source.status_code == 200, source.text
        image = nib.Nifti1Image.from_bytes(gzip.decompress(source.content))
    else:
        image = nib.load(source)
    return np.asarray(image.dataobj), image.affine


def read_as_slicer(path):
    """The voxels and RAS affine that ITK, and so Slicer, gets."""
    image = sitk.ReadImage(str(path))
    affine = np.eye(4)
    affine[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    affine[:3, 3] = image.GetOrigin()
    return sitk.GetArrayFromImage(image).T, np.diag([-1, -1, 1, 1]) @ affine


def rewrite_case(source, target, change, sequences=SEQUENCES):
    """Copy a case through `change`, which takes and returns an array and an affine."""
    for sequence in sequences:
        (path,) = source.glob(f"*{sequence}.nii.gz")
        write(target / f"{sequence}.nii", *change(*read(path)))
    return target


def reoriented(array, affine, orientation=((2, -1), (0, 1), (1, -1))):
    image = nib.Nifti1Image(array, affine).as_reoriented(np.array(orientation))
    return np.asarray(image.dataobj), image.affine


def dice(a, b):
    return 2 * np.count_nonzero((a != 0) & (b != 0)) / (np.count_nonzero(a) + np.count_nonzero(b))
