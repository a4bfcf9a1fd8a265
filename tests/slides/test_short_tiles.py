import zlib

import numpy as np
import pytest
import tifffile

from napari_msdamil import open_slide
from napari_msdamil.slides.decoder import DamagedTile


def test_a_tile_that_unpacks_to_too_few_pixels_is_damaged_and_never_padded(tmp_path):
    pixels = np.full((64, 64, 3), 180, np.uint8).tobytes()
    tiles = iter([zlib.compress(pixels), zlib.compress(pixels[:-1000])])
    options = {"shape": (64, 128, 3), "dtype": "uint8", "tile": (64, 64), "compression": "zlib"}
    tifffile.imwrite(tmp_path / "a.tif", tiles, photometric="rgb", **options)
    slide = open_slide(tmp_path / "a.tif", mpp=1)
    assert (slide.read((0, 0), (64, 64), 1) == 180).all()
    with pytest.raises(DamagedTile, match="column 1"):
        slide.read((0, 64), (64, 64), 1)
