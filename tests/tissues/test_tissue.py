"""Marks, dust and edges are drawn here, around and over real tissue."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from napari_msdamil import InputError, open_slide
from napari_msdamil.slides.writer import write_slide
from napari_msdamil.tissues.detection import find_tissue, tissue_in
from napari_msdamil.tissues.mask import ink_and_blur

GLASS, SHAPE = 243, (900, 1400)
"""The slides have 1 µm/px, so a cell is 8 px."""


@pytest.fixture(scope="module")
def skin(data):
    return open_slide(data / "formats/aperio/CMU-1-Small-Region.svs").read((1000, 540), (320, 160), 1)


@pytest.fixture
def found(tmp_path):
    """Return the tissue of an image with a camera's noise, in the image's pixels."""

    def find(pixels):
        noisy = (pixels + np.random.default_rng(0).normal(0, 2, pixels.shape)).clip(0, 255).astype(np.uint8)
        cells = find_tissue(open_slide(write_slide(tmp_path / "a.tif", noisy, 1))).values
        return cells.repeat(8, axis=0).repeat(8, axis=1)[: pixels.shape[0], : pixels.shape[1]]

    return find


def on_glass(tissue):
    pixels, where = np.full((*SHAPE, 3), GLASS, float), np.zeros(SHAPE, bool)
    place = slice(280, 280 + tissue.shape[0]), slice(400, 400 + tissue.shape[1])
    pixels[place], where[place] = tissue, True
    return pixels, where


def inked(pixels, mark, colour):
    """Ink lies on the coverslip: it is out of focus, uneven, and filters the light."""
    uneven = cv2.resize(np.random.default_rng(1).uniform(0.75, 1, (12, 18)), SHAPE[::-1])
    return pixels * (np.array(colour) / GLASS) ** (cv2.GaussianBlur(mark, (0, 0), 4) * uneven)[..., None]


PENS = [(20, 120, 60), (130, 200, 170), (25, 50, 170), (110, 160, 225), (205, 30, 40), (22, 25, 32)]
PENS += [(120, 45, 165), (235, 80, 150), (240, 140, 40), (35, 40, 85)]


@pytest.mark.parametrize("colour", PENS)
@pytest.mark.parametrize("width", [30, 150])
def test_a_pen_mark_is_not_tissue_even_where_it_touches_some(found, skin, colour, width):
    pixels, where = on_glass(skin)
    mark = cv2.circle(np.zeros(SHAPE), (860 + width // 2, 450), 310, 1, width)
    tissue = found(inked(pixels, mark, colour))
    assert not tissue[:, 580:].any()
    assert tissue[where][np.nonzero(where)[1] < 510].mean() > 0.97


@pytest.mark.parametrize("colour", [(95, 100, 98), (150, 160, 135), (170, 185, 205)])
def test_a_coverslips_edge_and_dust_are_not_tissue(found, skin, colour):
    pixels, _ = on_glass(skin)
    cv2.line(pixels, (0, 615), (1400, 585), colour, 20)
    for x, y, radius in np.random.default_rng(0).integers((700, 30, 4), (1350, 500, 30), (20, 3)).tolist():
        cv2.circle(pixels, (x, y), radius, (95, 88, 80), -1)
    cv2.ellipse(pixels, (150, 200), (100, 150), 0, 0, 200, (70, 66, 75), 9)
    tissue = found(pixels)
    assert not tissue[:, 600:].any() and not tissue[:, :360].any()
    assert tissue[280:570, 400:560].mean() > 0.97


def restained(pixels, dye):
    """Return the same structure in one dye, given as its colour at the tissue's mean density."""
    density = -np.log((pixels.mean(axis=-1, keepdims=True) + 1) / 256)
    return GLASS * (np.array(dye) / GLASS) ** (density / density.mean())


@pytest.mark.parametrize(
    "dye",
    [
        (238, 222, 234),
        (190, 40, 50),
        (110, 70, 40),
        (60, 110, 190),
        (70, 160, 130),
        (45, 25, 90),
        (120, 105, 125),
    ],
    ids=["faint", "blood", "DAB", "trichrome", "light green", "dark", "nearly grey"],
)
def test_tissue_in_any_colour_is_tissue(found, skin, dye):
    pixels, where = on_glass(restained(skin, dye))
    assert found(pixels)[where].mean() > 0.9


def test_fat_a_thin_core_and_a_small_fragment_are_tissue(found, skin):
    pixels, _ = on_glass(skin)
    for row, column in np.ndindex(8, 7):
        cv2.circle(pixels, (820 + 70 * column + 35 * (row % 2), 100 + 61 * row), 36, (215, 150, 195), 2)
    pixels[96:136, 96:136], pixels[760:800, :1280] = skin[:40, :40], np.hstack(np.split(skin, 8))
    tissue = found(pixels)
    assert tissue[96:136, 96:136].mean() > 0.9 and tissue[760:800, :1280].mean() > 0.9
    assert tissue[100:548, 820:1268].reshape(4, 112, 4, 112).mean(axis=(1, 3)).min() > 0.1


def test_a_slide_that_is_all_tissue_or_all_glass(found, skin):
    assert found(skin).mean() > 0.98
    assert not found(np.full((*SHAPE, 3), GLASS)).any()


@pytest.mark.parametrize("pattern", ["lymphoma/slides/l2*", "serial_sections/*.jpg", "formats/ome-tiff/*"])
def test_real_tissue_is_not_taken_for_an_artefact(data, pattern):
    for path in data.glob(pattern):
        slide = open_slide(path, 3.5 if path.suffix == ".jpg" else None)
        kept = find_tissue(slide).values
        assert kept.sum() > 0.995 * tissue_in(slide.read((0, 0), kept.shape, 8)).sum()


def test_a_slide_larger_than_any_glass_is_refused(tmp_path):
    path = write_slide(tmp_path / "a.tif", np.zeros((4096, 4096, 3), np.uint8), 20, downsamples=(1,))
    with pytest.raises(InputError, match=r"a\.tif.*82 x 82 mm"):
        find_tissue(open_slide(path))


@pytest.fixture(scope="module")
def thumbnail(data):
    """A whole section at low power, as the share of the light that it lets through, and its tissue."""
    pixels = open_slide(data / "formats/aperio/CMU-1-Small-Region.svs").read((0, 0), (185, 138), 8)
    light = np.pad((pixels / 244).clip(0, 1), ((0, 0), (0, 100), (0, 0)), constant_values=1)
    return light, tissue_in((light * GLASS).round().astype(np.uint8))


glasses = st.builds(
    lambda level, tint: level * np.array(tint), st.integers(130, 250), st.tuples(*[st.floats(0.83, 1)] * 3)
)


def assert_same_tissue(light, truth, glass):
    pixels = light * glass + np.random.default_rng(0).normal(0, 0.5, light.shape)
    tissue = tissue_in(pixels.round().clip(0, 255).astype(np.uint8))
    assert tissue[truth].mean() > 0.97
    assert tissue[~truth].sum() < 0.04 * truth.sum()


@given(glass=glasses)
def test_the_colour_of_the_glass_does_not_change_the_tissue(thumbnail, glass):
    assert_same_tissue(*thumbnail, glass)


@given(tone=st.tuples(*[st.floats(0.8, 0.97)] * 3), border=st.integers(30, 200), gradual=st.booleans())
def test_glass_may_have_two_tones_or_darken_to_one_side(thumbnail, tone, border, gradual):
    beyond = np.linspace(0, 1, 238) if gradual else np.arange(238) > border
    assert_same_tissue(*thumbnail, GLASS * np.array(tone) ** beyond[:, None])


@pytest.mark.parametrize("tint", [(232, 226, 200), (210, 222, 238), (226, 222, 232)])
def test_a_tinted_bubble_is_not_tissue(found, skin, tint):
    pixels, where = on_glass(skin)
    cv2.circle(pixels, (1000, 450), 260, tint, -1)
    cv2.circle(pixels, (1000, 450), 260, (110, 105, 100), 14)
    tissue = found(pixels)
    assert not tissue[:, 600:].any() and tissue[where].mean() > 0.97


@pytest.mark.parametrize("colour", [(232, 190, 215), (215, 218, 235), (200, 50, 70)])
def test_a_smooth_pool_of_colloid_or_mucin_or_a_haemorrhage_is_tissue(found, polyp, colour):
    pool = cv2.circle(np.zeros(polyp.shape[:2]), (448, 448), 200, 1, -1) > 0
    cells = cv2.resize(np.random.default_rng(0).uniform(0.6, 1.3, (200, 200)), pool.shape)
    amount = cells if colour[1] < 100 else np.ones(pool.shape)
    pixels = np.where(pool[..., None], GLASS * (np.array(colour) / GLASS) ** amount[..., None], polyp)
    tissue = found(np.hstack([pixels, np.full((896, 200, 3), GLASS)]))
    assert tissue[:, :896][pool].mean() > 0.97


def test_a_scanners_grid_is_not_tissue(found, skin):
    pixels, where = on_glass(skin)
    seams = (np.indices(SHAPE) % 250 < 24).any(axis=0)
    pixels[seams] *= (0.93, 0.92, 0.96)
    tissue = found(pixels)
    assert tissue[seams & ~where].mean() < 0.1 and tissue[where].mean() > 0.97


@pytest.mark.parametrize("name", ["pen_red", "pen_black", "coverslip_edge"])
def test_little_of_a_real_mark_is_kept(data, name):
    tissue = find_tissue(open_slide(data / f"marks/{name}.png", 20)).values
    mark = Image.open(data / f"marks/{name}_mask.png").convert("1").resize(tissue.shape[::-1])
    assert tissue[np.asarray(mark)].mean() <= 0.15


@pytest.fixture(scope="module")
def polyp(data):
    return open_slide(data / "whole_slide/polyp.tiff").read((3600, 1200), (896, 896), 1)


def test_a_pen_mark_on_tissue_is_left_out_and_counted(tmp_path, polyp):
    pixels = np.hstack([polyp, polyp[:, :504]])[np.arange(900) % 896]
    mark = cv2.line(np.zeros(SHAPE), (700, 0), (700, 900), 1, 280)
    slide = open_slide(write_slide(tmp_path / "a.tif", inked(pixels, mark, (60, 170, 120)).astype("u1"), 1))
    tissue = find_tissue(slide).values
    assert not tissue[:, 72:103].any() and tissue[:, :60].mean() > 0.85
    assert ink_and_blur(slide) == pytest.approx({"ink": 0.23, "blur": 0}, abs=0.04)


def test_tissue_under_margin_ink_is_tissue(data):
    slide = open_slide(data / "whole_slide/polyp.tiff")
    tissue = find_tissue(slide).values
    red, green, _ = cv2.split(slide.read((0, 0), tissue.shape, 8).astype(np.int16))
    assert (green - red > 15).sum() > 100 and tissue[green - red > 15].mean() > 0.95


@pytest.mark.parametrize(("blurred_from", "kept_to"), [(448, 56), (0, 112)], ids=["half", "all"])
def test_blur_is_counted_and_is_left_out_unless_nothing_is_sharp(tmp_path, polyp, blurred_from, kept_to):
    pixels = polyp.copy()
    pixels[:, blurred_from:] = cv2.GaussianBlur(polyp, (0, 0), 4)[:, blurred_from:]
    slide = open_slide(write_slide(tmp_path / "a.tif", pixels, 1))
    tissue = find_tissue(slide).values
    assert tissue[:, :kept_to].mean() > 0.9 and not tissue[:, kept_to:].any()
    assert ink_and_blur(slide) == pytest.approx({"ink": 0, "blur": 1 - blurred_from / 896}, abs=0.04)


def test_a_slide_far_out_of_focus_is_not_taken_for_ink(found, polyp):
    pixels, where = on_glass(cv2.GaussianBlur(polyp, (0, 0), 25)[:500])
    assert found(pixels)[where].mean() > 0.95


def test_a_coarse_slide_keeps_its_tissue_and_has_no_share_of_blur(tmp_path, polyp):
    slide = open_slide(write_slide(tmp_path / "a.tif", cv2.resize(polyp, (112, 112)), 8))
    assert find_tissue(slide).values.mean() > 0.9
    assert ink_and_blur(slide) == {"ink": 0, "blur": None}
