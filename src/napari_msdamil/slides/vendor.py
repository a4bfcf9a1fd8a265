"""Other vendors' formats, through OpenSlide."""

from pathlib import Path

import numpy as np
import openslide
import tifffile

from napari_msdamil.slides.source import Level, on_white

TILE = 512
NDPI_FILTER_SET = 65434


def needs_openslide(path: Path) -> bool:
    """Tell by the file's content, not its name, whether it is in a format that we leave to OpenSlide."""
    return openslide.OpenSlide.detect_format(path) not in (None, "aperio", "generic-tiff")


class VendorSource:
    def __init__(self, path: Path) -> None:
        self._slide = openslide.OpenSlide(path)
        properties = self._slide.properties
        self.format = f"{properties[openslide.PROPERTY_NAME_VENDOR]} (OpenSlide)"
        self.levels = [Level((height, width), (TILE, TILE)) for width, height in self._slide.level_dimensions]
        y, x = properties.get(openslide.PROPERTY_NAME_MPP_Y), properties.get(openslide.PROPERTY_NAME_MPP_X)
        self.spacing = (float(y), float(x)) if y and x else None
        self.brightfield = not (self.format.startswith("hamamatsu") and _has_filter_set(path))

    def tile(self, level: int, row: int, column: int) -> np.ndarray:
        step = TILE * self._slide.level_downsamples[level]
        corner = round(column * step), round(row * step)
        return on_white(np.asarray(self._slide.read_region(corner, level, (TILE, TILE))))


def _has_filter_set(path: Path) -> bool:
    """Hamamatsu names the filter set of a fluorescence scan in a private tag of the NDPI file."""
    if path.suffix.lower() in (".vms", ".vmu"):
        return False
    with tifffile.TiffFile(path) as file:
        return bool(file.pages[0].tags.valueof(NDPI_FILTER_SET))
