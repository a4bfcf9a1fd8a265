"""PNG and JPEG images, as a slide of one level with no µm/px."""

from pathlib import Path

import numpy as np
from PIL import Image

from napari_msdamil.slides.source import Level, on_white

TILE = 1024


class PlainSource:
    spacing: tuple[float, float] | None = None

    def __init__(self, path: Path) -> None:
        with Image.open(path, formats=["PNG", "JPEG"]) as image:
            self.format = str(image.format)
            self.brightfield = Image.getmodebase(image.mode) != "L"
            self._pixels = on_white(np.asarray(image.convert("RGBA")))
            self.levels = [Level((image.height, image.width), (TILE, TILE))]

    def tile(self, level: int, row: int, column: int) -> np.ndarray:
        return self._pixels[row * TILE : (row + 1) * TILE, column * TILE : (column + 1) * TILE]
