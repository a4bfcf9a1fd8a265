import cv2
import numpy as np
import openslide
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from napari_msdamil import InputError, open_slide
from napari_msdamil.slides.writer import write_slide

NOISE = np.random.default_rng(0).integers(0, 256, (700, 900, 3), np.uint8)
SMOOTH = cv2.resize(NOISE[:24, :24], (2400, 2400), interpolation=cv2.INTER_CUBIC)


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    return open_slide(
        write_slide(tmp_path_factory.mktemp("noise") / "a.tiff", NOISE, 0.5, compression="zstd")
    )


@pytest.fixture(scope="module")
def smooth(tmp_path_factory):
    path = tmp_path_factory.mktemp("smooth") / "a.tiff"
    return open_slide(write_slide(path, SMOOTH[:1300, :1100], 0.5, compression=None))


@pytest.mark.parametrize("name", ["CMU-1-Small-Region.svs", "tcga-cr-7395-01a-01-ts1.svs"])
def test_pixels_equal_openslides_on_real_aperio_files(data, name):
    path = data / "formats" / "aperio" / name
    theirs = openslide.OpenSlide(path)
    expected = np.asarray(theirs.read_region((0, 0), 0, theirs.dimensions))[..., :3]
    np.testing.assert_array_equal(open_slide(path).levels[0].compute(), expected)


@pytest.mark.parametrize(
    ("pattern", "mpp"),
    [
        ("aperio/CMU*", 0.499),
        ("aperio/tcga*", None),
        ("dicom/*-jpeg/*", 0.499),
        ("generic-tiff/*webp*", None),
        ("ome-tiff/OS-2-vsi*", 0.34605),
        ("wrong-extension/*", None),
    ],
)
def test_real_files_give_their_mpp_or_none(data, pattern, mpp):
    slide = open_slide(next((data / "formats").glob(pattern)))
    assert slide.mpp == pytest.approx(mpp, abs=1e-4)
    assert slide.levels[-1].compute().mean() > 100


def test_fluorescence_can_be_viewed_but_not_analysed(data):
    slide = open_slide(next((data / "formats" / "ndpi-fluorescence").iterdir()))
    red, green, _ = slide.levels[-1].compute().mean(axis=(0, 1))
    assert red > 5 * green
    with pytest.raises(InputError, match="not a brightfield"):
        slide.require_spacing()


@given(st.integers(-300, 800), st.integers(-300, 1000), st.integers(1, 300), st.integers(1, 300))
def test_any_region_is_exact_and_white_outside(noise, y, x, height, width):
    padded = np.pad(NOISE, ((400, 400), (400, 400), (0, 0)), constant_values=255)
    expected = padded[y + 400 : y + 400 + height, x + 400 : x + 400 + width]
    np.testing.assert_array_equal(noise.read((y / 2, x / 2), (height, width), 0.5), expected)


@pytest.mark.parametrize(
    ("mpp", "downsamples"),
    [(0.25, (1,)), (0.25, (1, 4, 16)), (0.25, (1, 2, 4)), (0.5, (1, 4)), (0.4, (1, 3))],
)
@pytest.mark.parametrize("scale", [0.5, 1.0, 2.0])
def test_any_pyramid_gives_the_same_patch(tmp_path, mpp, downsamples, scale):
    side = round(2400 * 0.25 / mpp)
    pixels = cv2.resize(SMOOTH, (side, side), interpolation=cv2.INTER_AREA)
    path = write_slide(tmp_path / "a.tiff", pixels, mpp, downsamples=downsamples, compression=None)
    length = round(224 * scale / 0.25)
    expected = cv2.resize(SMOOTH[480:, 240:][:length, :length], (224, 224), interpolation=cv2.INTER_AREA)
    assert np.abs(open_slide(path).read((120, 60), (224, 224), scale) - expected.astype(int)).mean() < 1.5


def test_levels_halve_and_are_read_lazily(tmp_path):
    slide = open_slide(write_slide(tmp_path / "a.tiff", SMOOTH, 0.5, downsamples=(1,), compression=None))
    assert [level.shape[0] for level in slide.levels] == [2400, 1200, 600]
    expected = SMOOTH[2000:2040, 2200:2240].reshape(20, 2, 20, 2, 3).mean(axis=(1, 3))
    np.testing.assert_allclose(slide.levels[1][1000:1020, 1100:1120].compute(), expected, atol=1)


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        (NOISE, {"rowsperstrip": 37}),
        (NOISE, {"tile": (128, 256), "bigtiff": True}),
        (NOISE.astype(np.uint16) * 257, {"tile": (256, 256)}),
        (NOISE.transpose(2, 0, 1), {"tile": (256, 256), "planarconfig": "separate"}),
        (np.dstack([NOISE, np.full((700, 900), 255, np.uint8)]), {"tile": (256, 256)}),
    ],
)
def test_tiff_layouts_give_the_same_pixels(tmp_path, pixels, options):
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb", **options)
    np.testing.assert_array_equal(open_slide(tmp_path / "a.tif").levels[0].compute(), NOISE)


def test_ome_units_are_converted(tmp_path):
    sizes = {"PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.3}
    tifffile.imwrite(tmp_path / "a.ome.tif", NOISE, photometric="rgb", metadata=sizes)
    assert open_slide(tmp_path / "a.ome.tif").spacing == pytest.approx((0.3, 0.25))


@pytest.mark.parametrize(("claim", "words"), [(None, "does not state"), (352.8, "cannot be right")])
def test_mpp_is_never_guessed(tmp_path, claim, words):
    path = write_slide(tmp_path / "a.tiff", NOISE, claim)
    with pytest.raises(InputError, match=f"a.tiff.*{words}.*--mpp"):
        open_slide(path).read((0, 0), (8, 8), 1)
    assert open_slide(path, mpp=0.25).extent == (175, 225)


def test_a_truncated_file_is_named(tmp_path):
    path = write_slide(tmp_path / "cut.tiff", NOISE, 0.5, downsamples=(1,))
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(InputError, match=r"cut\.tiff.*truncated"):
        open_slide(path)


@given(
    st.integers(0, 1),
    *[st.slices(1200).filter(lambda each: (each.step or 1) > 0)] * 2,
    st.sampled_from([slice(None), slice(1, 3)]),
)
def test_naparis_way_of_slicing_equals_dasks(smooth, level, rows, columns, channels):
    for index in ((rows, columns, channels), np.s_[rows.start : rows.stop, columns.start : columns.stop]):
        part = smooth.levels[level][index]
        np.testing.assert_array_equal(np.asarray(part), part.compute())
        if level == 0 and part.size:
            np.testing.assert_array_equal(np.asarray(part), SMOOTH[:1300, :1100][index])
