"""The same tissue gives the same patches and the same answer, whichever way a file stores it."""

import cv2
import numpy as np
import pytest
import slide_files
import tifffile
from toys import toy_pixels

import napari_msdamil as msd

PIXELS = cv2.GaussianBlur(toy_pixels(40, dotted=True), (0, 0), 1)


def stored(path, spacing, downsamples=(1,), extra=0):
    """`extra` pixels of glass make the levels' sizes no whole share of the first, as a scanner's are."""
    pixels = cv2.resize(PIXELS, None, fy=0.5 / spacing[0], fx=0.5 / spacing[1], interpolation=cv2.INTER_CUBIC)
    pixels = np.pad(pixels, ((0, 0), (0, extra), (0, 0)), mode="edge")
    with tifffile.TiffWriter(path) as file:
        for down in downsamples:
            level = slide_files.shrunk(pixels[:, : pixels.shape[1] // down * down], down)
            resolution = {"resolution": [1e4 / each / down for each in spacing[::-1]], "resolutionunit": 3}
            file.write(level, tile=(256, 256), subfiletype=int(down > 1), metadata=None, **resolution)
    return path


WAYS = {
    "0.25 µm/px": lambda path: stored(path, (0.25, 0.25)),
    "1/4/16": lambda path: stored(path, (0.25, 0.25), (1, 4, 16)),
    "1/4/16/32": lambda path: stored(path, (0.25, 0.25), (1, 4, 16, 32)),
    "4.0015": lambda path: stored(path, (0.25, 0.25), (1, 4), extra=1),
    "non-square": lambda path: stored(path, (0.25, 0.4), (1, 2)),
    "40x by name": lambda path: slide_files.write_svs(
        path, PIXELS, "AppMag = 40|MPP = 0.5000", compression="lzw"
    ),
    "OME-Zarr": lambda path: slide_files.write_zarr(path, PIXELS),
}


@pytest.mark.parametrize("way", WAYS)
def test_any_pyramid_gives_the_same_answer(toy_model, tmp_path, way):
    expected = msd.predict(toy_model, stored(tmp_path / "plain.tif", (0.5, 0.5)))
    result = msd.predict(toy_model, WAYS[way](tmp_path / "other"))
    assert result.probabilities == pytest.approx(expected.probabilities, abs=0.01)
    for scale, found in expected.attention.items():
        cells = (np.argwhere(np.isfinite(each.values)) for each in (found, result.attention[scale]))
        np.testing.assert_array_equal(*cells)


def test_uneven_steps_are_all_levels(tmp_path):
    slide = msd.open_slide(WAYS["1/4/16/32"](tmp_path / "a.tif"))
    assert slide.pyramid.downsamples == [(by, by) for by in (1, 4, 16, 32)]


def test_the_copies_of_a_real_slide_get_its_prediction(toy_model, data):
    formats = data / "formats"
    expected = msd.predict(toy_model, formats / "aperio/CMU-1-Small-Region.svs").probabilities
    copies = [*formats.glob("dicom/*"), *formats.glob("generic-tiff/*")]
    assert len(copies) == 5
    for path in copies:
        assert msd.predict(toy_model, path, mpp=0.499).probabilities == pytest.approx(expected, abs=0.05)
