"""Other vendors' formats, through OpenSlide."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import openslide
import tifffile

from napari_msdamil.slides.readers.handles import Reopened
from napari_msdamil.slides.readers.source import Canvas, Level

TILE = 512
NDPI_FILTER_SET = 65434


class VendorSource:
    """Where a scanner sets the scan in a canvas as large as the glass, only the scan counts, as in QuPath."""

    def __init__(self, path: Path, series: Sequence[Path] = ()) -> None:
        self._path, self._slide = path, Reopened(path, openslide.OpenSlide)
        slide = self._slide()
        properties = dict(slide.properties)
        vendor = properties[openslide.PROPERTY_NAME_VENDOR]
        self.format, self._files = f"{vendor} (OpenSlide)", [*series] or _files(path, vendor, properties)
        whole = {"x": 0, "y": 0, "width": slide.dimensions[0], "height": slide.dimensions[1]}
        left, top, width, height = (int(properties.get(f"openslide.bounds-{n}", v)) for n, v in whole.items())
        self.canvas = Canvas((whole["height"], whole["width"]), (top, left))
        self.levels = []
        for size, down in zip(slide.level_dimensions, slide.level_downsamples, strict=True):
            cropped = size if (width, height) == slide.dimensions else (width // down, height // down)
            self.levels.append(Level((max(1, int(cropped[1])), max(1, int(cropped[0]))), (TILE, TILE), down))
        self._downsamples = slide.level_downsamples
        y, x = properties.get(openslide.PROPERTY_NAME_MPP_Y), properties.get(openslide.PROPERTY_NAME_MPP_X)
        self.spacing = (float(y), float(x)) if y and x else None
        self.profile = slide.color_profile.tobytes() if slide.color_profile else None
        self.brightfield = not _fluorescent(path, vendor, properties)

    def files(self) -> list[Path]:
        return self._files

    def tile(self, level: int, row: int, column: int) -> np.ndarray:
        top, left, height, width = self.levels[level].window(row, column)
        down = self._downsamples[level]
        y, x = self.canvas.corner
        region = (x + round(left * down), y + round(top * down)), level, (width, height)
        try:
            return np.asarray(self._slide().read_region(*region))
        except openslide.OpenSlideError:  # one damaged tile makes it fail for all, in every thread
            self._slide.let_go()
        with openslide.OpenSlide(self._path) as alone:
            return np.asarray(alone.read_region(*region))


def _files(path: Path, vendor: str, properties: dict[str, str]) -> list[Path]:
    if vendor == "mirax":
        folder = path.with_suffix("")
        return [path, *sorted(each for each in folder.iterdir() if each.suffix.lower() in (".dat", ".ini"))]
    named = (name for key, name in sorted(properties.items()) if key.startswith("hamamatsu.ImageFile"))
    return [path, *(path.parent / name for name in named)]


def _fluorescent(path: Path, vendor: str, properties: dict[str, str]) -> bool:
    """Hamamatsu names the filter set of a fluorescence scan in a private tag of the NDPI file."""
    if vendor != "hamamatsu" or "hamamatsu.ImageFile" in properties:
        return "FLUORESCENCE" in properties.get("mirax.GENERAL.SLIDE_TYPE", "")
    with tifffile.TiffFile(path) as file:
        return bool(file.pages[0].tags.valueof(NDPI_FILTER_SET))
