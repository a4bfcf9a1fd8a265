"""PNG and JPEG images, as a slide of one level with no µm/px."""

from pathlib import Path

import numpy as np
import simplejpeg
from PIL import Image, ImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile

from napari_msdamil.slides.readers.handles import Reopened
from napari_msdamil.slides.readers.jpeg import START, decode_jpeg
from napari_msdamil.slides.readers.source import Level, Pair

TILE = 1024


class PlainSource:
    spacing: Pair | None = None

    def __init__(self, path: Path) -> None:
        with open_image(path) as image:
            self.format, self.brightfield = str(image.format), Image.getmodebase(image.mode) != "L"
            self.profile = image.info.get("icc_profile") if image.mode != "CMYK" else None
            self.levels = [Level((image.height, image.width), (TILE, TILE))]
            image.verify()
        self._path, self._pixels = path, Reopened(path, _decode)
        self._pixels()

    def files(self) -> list[Path]:
        return [self._path]

    def tile(self, level: int, row: int, column: int) -> np.ndarray:
        return self._pixels()[row * TILE : (row + 1) * TILE, column * TILE : (column + 1) * TILE]


def open_image(path: Path) -> ImageFile.ImageFile:
    """Open a PNG or JPEG file under our limit on a tile's pixels, since `Image.open` has a lower one."""
    with path.open("rb") as file:
        start = file.read(4)
    if start != b"\x89PNG" and not start.startswith(START):
        raise ValueError("it is in no known format" if start else "it is empty")
    try:
        image = JpegImageFile(path) if start.startswith(START) else PngImageFile(path)
    except Image.DecompressionBombError:  # Pillow limits a JPEG itself. Past our limit, give our message.
        shape = simplejpeg.decode_jpeg_header(np.memmap(path, mode="r"))[:2]
        Level(shape, shape)
        raise
    try:
        Level((image.height, image.width), (image.height, image.width))
    except ValueError:
        image.close()
        raise
    return image


def _decode(path: Path) -> np.ndarray:
    with open_image(path) as image:
        if (image.format, image.mode) == ("JPEG", "RGB"):
            return decode_jpeg(START, path.read_bytes(), (image.height, image.width))
        if image.mode == "I;16":
            return np.asarray(image)[..., None]
        return np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))
