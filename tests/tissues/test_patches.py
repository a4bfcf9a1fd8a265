import csv

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import toy_pixels, toy_slide

from napari_msdamil import Map, open_slide
from napari_msdamil.slides.writer import write_slide
from napari_msdamil.tissues.augment import restain
from napari_msdamil.tissues.detection import find_tissue
from napari_msdamil.tissues.grid import grid_over, untouched
from napari_msdamil.tissues.patches import SlidePatches
from napari_msdamil.tissues.stain import TARGET_MEAN, TO_YCRCB, colour_moments, normalising_map


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return open_slide(toy_slide(tmp_path_factory.mktemp("plain") / "a.tiff", 0))


@pytest.mark.parametrize("glass", [(244, 244, 244), (225, 222, 230)])
def test_pale_and_dark_tissue_are_found_and_unscanned_areas_are_not(tmp_path, glass):
    bands = [glass, np.array(glass) * (0.98, 0.92, 0.96), glass, (50, 20, 80), (0, 0, 0), (255, 255, 255)]
    pixels = np.repeat(np.array(bands, np.uint8), 256, axis=0)[None].repeat(512, axis=0)
    cells = np.random.default_rng(0).uniform(0.4, 1.6, (64, 32, 1)).repeat(8, axis=0).repeat(8, axis=1)
    for band in (
        pixels[:, 256:512],
        pixels[:, 768:1024],
    ):  # without cells, they would be tinted glass and ink
        band[:] = glass * (band / glass) ** cells
    tissue = find_tissue(open_slide(write_slide(tmp_path / "a.tiff", pixels, 0.5))).values
    assert tissue.reshape(32, 6, 16).mean(axis=(0, 2)) == pytest.approx([0, 1, 0, 1, 0, 0], abs=0.07)


def test_the_grid_is_exactly_the_real_fields(data):
    with (data / "colon" / "fields.csv").open() as file:
        fields = list(csv.DictReader(file))
    for name in ("c001", "c002", "c003", "c017", "c060"):
        slide = open_slide(data / "colon" / "slides" / f"{name}.tiff")
        cells = grid_over(find_tissue(slide), slide.extent, 0.5, 224).cells * 224
        assert set(map(tuple, cells)) == {(int(f["y"]), int(f["x"])) for f in fields if f["slide"] == name}


@given(st.integers(0, 999), st.floats(0.25, 4), st.sampled_from([224, 256]))
def test_a_grid_covers_all_tissue_once(seed, scale, size):
    blocks = np.random.default_rng(seed).random((9, 7)) > 0.7
    area = Map(np.kron(blocks, np.ones((20, 20), bool)), 8)
    grid = grid_over(area, (1440, 1120), scale, size)
    painted = grid.paint(np.arange(len(grid)))
    assert len({tuple(cell) for cell in grid.cells}) == len(grid)
    assert np.isfinite(painted.resample(area).values[area.values]).sum() >= 0.9 * area.values.sum()
    np.testing.assert_array_equal(painted.at(*grid.centres().T), np.arange(len(grid)))


def test_a_patch_is_the_pixels_under_its_cell(tmp_path):
    pixels = toy_pixels(0, dotted=True)
    slide = open_slide(write_slide(tmp_path / "a.tiff", pixels, 0.5, compression=None))
    patches = SlidePatches(grid_over(find_tissue(slide), slide.extent, 0.5, 224), slide)
    assert len(patches) == 16
    for (y, x), patch in zip(patches.grid.cells * 224, patches[np.arange(16)], strict=True):
        np.testing.assert_array_equal(patch, pixels[y : y + 224, x : x + 224])


def test_all_but_the_compartment_is_black(tmp_path):
    slide = open_slide(toy_slide(tmp_path / "a.tiff", 0))
    grid = grid_over(find_tissue(slide), slide.extent, 0.5, 224)
    patch = SlidePatches(grid, slide, keep=Map(np.ones((1, 1), bool), 56))[np.array([0])][0]
    assert patch[:112, :112].min() > 100
    assert not patch[112:].any() and not patch[:, 112:].any()


def test_variants_differ_but_repeat(tmp_path):
    slide = open_slide(toy_slide(tmp_path / "a.tiff", 0, dotted=True))
    grid = grid_over(find_tissue(slide), slide.extent, 0.5, 224)
    plain, first, again = (SlidePatches(grid, slide, variant=v) for v in (0, 1, 1))
    np.testing.assert_array_equal(first[np.array([0, 5])][1], again[np.array([5])][0])
    assert np.abs(first[np.array([5])] - plain[np.array([5])].astype(int)).mean() > 10
    assert first.key == again.key != plain.key


def test_normalisation_undoes_another_stain(data, tmp_path):
    source = open_slide(data / "formats" / "aperio" / "CMU-1-Small-Region.svs")
    original = source.pyramid.read((900, 900), (800, 500), (1, 1))
    both, normalised = (original, restain(original, hue=20, strength=0.7)), []
    for index, pixels in enumerate(both):
        slide = open_slide(write_slide(tmp_path / f"{index}.tiff", pixels, 0.5, compression=None))
        everywhere = Map(np.ones((50, 31), bool), 8)
        normalised.append(cv2.transform(pixels, normalising_map(colour_moments(slide, everywhere))))
    assert TO_YCRCB @ normalised[1].mean(axis=(0, 1)) == pytest.approx(TARGET_MEAN, abs=2)
    assert cv2.absdiff(*normalised).mean() < cv2.absdiff(*both).mean() / 5


@given(st.integers(0, 999), st.sampled_from([0.5, 0.7, 1.0, 2.0]), st.sampled_from([64, 224]))
def test_exactly_the_patches_with_a_pixel_in_a_damaged_tile_are_dropped(plain, seed, scale, size):
    spoilt = np.random.default_rng(seed).random((4, 6)) < 0.15
    plain.decoder._damaged = frozenset((0, *each) for each in np.argwhere(spoilt).tolist())
    holes = Map(np.kron(spoilt, np.ones((256, 256), bool))[:896, :1344], 0.5)
    grid, steps = grid_over(Map(np.ones((56, 84), bool), 8), plain.extent, scale, size), np.arange(size) + 0.5
    corners = grid.cells * grid.stride
    clear = [not holes.at(y + steps[:, None] * scale, x + steps * scale).any() for y, x in corners]
    np.testing.assert_array_equal(untouched(grid, plain).cells, grid.cells[clear])
