from itertools import permutations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from gliomark.cases.geometry import Grid, bounding_box, resample
from gliomark.errors import InputError
from tests.files import reoriented

ORIENTATIONS = [
    list(zip(order, flips, strict=True))
    for order in permutations(range(3))
    for flips in product((1, -1), repeat=3)
]
triples = lambda low, high: st.tuples(*[st.floats(low, high)] * 3)  # noqa: E731


@st.composite
def grids(draw):
    rotation = Rotation.from_rotvec(draw(triples(-0.3, 0.3))).as_matrix()
    affine = from_matvec(rotation * draw(triples(0.4, 5)), draw(triples(-200, 200)))
    return Grid(draw(st.tuples(*[st.integers(3, 9)] * 3)), affine)


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_every_axis_order_and_flip_holds_the_same_voxels(orientation):
    grid = Grid((4, 5, 6), from_matvec(np.diag([1, 2, 3.0]), [5, -6, 7]))
    array = np.arange(120, dtype=np.int16).reshape(grid.shape)
    stored, affine = reoriented(array, grid.affine, orientation)
    other = Grid(stored.shape, affine)
    assert other.has_same_voxels(grid)
    assert np.allclose(other.canonical().affine, grid.affine)
    assert np.array_equal(resample(stored, other, grid), array)
    assert np.array_equal(resample(array, grid, other), stored)


@given(grids(), triples(-50, 50))
def test_world_and_voxel_are_inverse(grid, index):
    assert np.allclose(grid.to_voxel(grid.to_world(index)), index, atol=1e-6)


@given(grids())
def test_linear_resampling_to_one_millimetre_matches_scipy(grid):
    array = np.random.default_rng(0).random(grid.shape, np.float32)
    target = grid.at_one_millimetre()
    at = grid.to_voxel(target.to_world(np.moveaxis(np.indices(target.shape), 0, -1)))
    expected = ndimage.map_coordinates(array, np.moveaxis(at, -1, 0), order=1, mode="nearest")
    assert np.abs(target.spacing - 1).max() <= 0.1 + 1e-9
    assert np.allclose(resample(array, grid, target, linear=True), expected, atol=5e-3)


@given(grids())
def test_a_crop_goes_back_where_it_came_from(grid):
    mask = np.zeros(grid.shape, bool)
    mask[1, 1:3, 2] = True
    box = bounding_box(mask)
    assert np.array_equal(resample(mask[box], grid.crop(box), grid), mask)


def test_a_rotated_grid_takes_the_voxel_at_the_same_place():
    source = Grid((20, 20, 20), np.eye(4))
    target = Grid((5, 5, 5), from_matvec(Rotation.from_euler("z", 0.5).as_matrix(), [8, 6, 7]))
    array = np.arange(8000).reshape(source.shape)
    expected = array[*source.nearest(target.to_world([[3, 2, 1]]))[0][0]]
    assert resample(array, source, target)[3, 2, 1] == expected


def test_a_shifted_grid_is_another_grid():
    assert not Grid((4, 4, 4), np.eye(4)).has_same_voxels(
        Grid((4, 4, 4), from_matvec(np.eye(3), [0.5, 0, 0]))
    )


def test_a_flat_affine_is_refused():
    with pytest.raises(InputError, match="voxel size"):
        Grid((4, 4, 4), np.diag([1, 1, 0, 1]))
