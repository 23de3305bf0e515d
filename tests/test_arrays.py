"""The fast array operations, each against the library function that it stands in for."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from torch.nn.functional import avg_pool3d, interpolate

from gliomark.cases.geometry import Grid, bounding_box, indices_of
from gliomark.cases.separable import along_axes, averaged, doubled, doubling, smooth
from gliomark.flim.patches import Patches
from gliomark.networks.blocks import Block
from gliomark.segmentation.composition import likeliest
from gliomark.segmentation.masks import LATTICE, Voxels, sketched


@st.composite
def volumes(draw, least=1):
    """In any memory order."""
    shape, order = draw(st.tuples(*[st.integers(least, 9)] * 3)), draw(st.permutations(range(3)))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    return rng.standard_normal(shape, np.float32).transpose(order)


@given(volumes(), st.floats(0.5, 2))
def test_smoothing(volume, sigma):
    expected = ndimage.gaussian_filter(volume, sigma, truncate=2)
    assert np.allclose(smooth(volume, sigma), expected, atol=1e-5)


@given(volumes(least=3), st.integers(1, 3))
def test_averaging(volume, step):
    tensor = torch.from_numpy(volume.copy())
    expected = avg_pool3d(tensor[None], step, ceil_mode=True)[0]
    assert torch.allclose(averaged(tensor, step), expected, atol=1e-5)
    assert np.array_equal(tensor, volume)


@given(volumes())
def test_enlarging_cells_and_lattices(volume):
    tensor = torch.from_numpy(volume)
    expected = interpolate(tensor[None, None], scale_factor=2, mode="trilinear")[0, 0]
    ours = along_axes(tensor, [doubling(size, 2 * size, 0.5) for size in volume.shape])
    assert torch.allclose(ours, expected, atol=1e-5)
    places = np.indices(volume.shape) / 2
    between = ndimage.map_coordinates(volume[LATTICE], places, order=1, mode="nearest")
    assert np.allclose(doubled(volume[LATTICE], volume.shape), between, atol=1e-5)


def test_a_sketch_of_a_slope_is_exact_to_the_last_voxel():
    grid, asked = Grid((41, 60, 52), np.diag([1.0, -1, 2, 1])), []

    def slope(points):
        asked.append(len(points))
        return points @ [0.1, 0.2, -0.3]

    expected = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, 3)) @ [0.1, 0.2, -0.3]
    assert np.allclose(sketched(slope, grid), expected, atol=1e-3)
    assert sum(asked) < expected.size / 20


@given(volumes(), st.sampled_from([bool, np.uint8, np.int16, np.float32]))
def test_finding_true_voxels(volume, dtype):
    mask = volume > 1.5
    assert np.array_equal(indices_of(mask), np.argwhere(mask))
    boxes = ndimage.find_objects(mask.astype(int)) or [(slice(0, 0),) * 3]
    assert bounding_box((-1 * mask).astype(dtype)) == boxes[0]
    voxels, written = Voxels.of(mask), np.zeros_like(volume)
    voxels.write(written, voxels.read(volume))
    assert np.array_equal(voxels.read(volume), volume[mask])
    assert np.array_equal(written, volume * mask)


@given(volumes())
def test_patches_repeat_the_edges(volume):
    image = np.stack([volume, -volume], axis=3)
    windows = sliding_window_view(
        np.pad(image, [(1, 1)] * 3 + [(0, 0)], "edge"), (3,) * 3, (0, 1, 2)
    )
    patches = Patches(image).at(np.argwhere(np.ones(volume.shape)))
    assert np.array_equal(patches, windows.reshape(-1, 2, 27).swapaxes(1, 2))


def test_the_likeliest_tissue_with_ties():
    logits = np.random.default_rng(0).choice([-np.inf, 0, 1], (3, 200))
    assert np.array_equal(likeliest(logits), logits.argmax(axis=0) + 1)


def test_channels_that_a_block_is_not_given_count_as_zero():
    block, features = Block(6, 4).eval(), torch.randn(1, 6, 5, 7, 6)
    features[:, 4:] = 0
    expected = torch.nn.Sequential(*block)(features)
    assert torch.allclose(block(features[:, :4]), expected, atol=1e-5)
    with torch.no_grad():
        assert torch.allclose(block(features[:, :4]), expected, atol=1e-5)
