"""Aperio, OME and generic TIFF, parsed by tifffile and decoded tile by tile."""

import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import tifffile

from napari_msdamil.slides.readers.handles import Reopened, SharedFile
from napari_msdamil.slides.readers.source import MICRONS_PER_UNIT, Pair, names_fluorophore
from napari_msdamil.slides.readers.tiff.log import ignored, logs
from napari_msdamil.slides.readers.tiff.pages import Page, is_palette

MICRONS_PER_TIFF_UNIT = {2: 25_400.0, 3: 10_000.0, 4: 1_000.0, 5: 1.0}
PHOTOGRAPH = re.compile(r"^(label|macro|overview)([ _]image)?( \d+x\d+.*| -offset.*)?\s*$", re.I | re.M)
"""The names and descriptions that scanners and converters give to pictures of the glass slide."""


class TiffSource:
    """The largest image of a TIFF file that is not a label or macro image. Those are never read."""

    def __init__(self, path: Path) -> None:
        self._path, self._file = path, Reopened(path, SharedFile)
        with logs(ignored), tifffile.TiffFile(path) as file:
            self._parse(file)

    def _parse(self, file: tifffile.TiffFile) -> None:
        if not file.pages:
            raise ValueError("it holds no image, so it may be truncated")
        levels = _levels(file)
        series, first = levels[0], levels[0].keyframe
        if any(page is None or page.parent is not file for page in series.pages[:3]):
            raise ValueError("some of its planes are missing, or in other files")
        channel_pages = first.samplesperpixel == 1 and series.axes in ("CYX", "SYX") and len(series) == 3
        self._pages = [[Page(page) for page in level.pages[: 3 if channel_pages else 1]] for level in levels]
        self.format = "Aperio" if file.is_svs else "OME-TIFF" if file.is_ome else "TIFF"
        self.levels = [pages[0].level for pages in self._pages]
        ome = _ome_pixels(file, first)
        self.spacing, self.profile = _spacing(file, first, ome), first.iccprofile
        rgb = first.photometric in (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.YCBCR)
        coloured = (rgb and first.samplesperpixel > 3) or first.samplesperpixel == 3 or is_palette(first)
        self.brightfield = (coloured or channel_pages) and not _fluorescent(ome)

    def files(self) -> list[Path]:
        return [self._path]

    def tile(self, level: int, row: int, column: int) -> np.ndarray | None:
        pages, file = self._pages[level], self._file()
        planes = [pixels for page in pages if (pixels := page.tile(file, row, column)) is not None]
        if len(planes) < len(pages):
            return None
        return planes[0] if len(planes) == 1 else np.concatenate(planes, axis=-1)


def _levels(file: tifffile.TiffFile) -> list[tifffile.TiffPageSeries]:
    """Return the main image's levels. tifffile stops at the first uneven step, as in 1/4/16/32."""
    images = [level for series in file.series for level in series.levels if not _is_photograph(level)]
    if not images:
        raise ValueError("it holds only a label or macro image")
    images.sort(key=lambda each: -each.keyframe.imagewidth * each.keyframe.imagelength)
    levels, (height, width) = images[:1], images[0].keyframe.shaped[2:4]
    if images[0].keyframe.offset != file.pages.first.offset and (
        file.is_svs or images[0].keyframe.is_reduced
    ):
        raise ValueError("its full-size image is missing or damaged")
    for each in images[1:]:
        page, last = each.keyframe, levels[-1].keyframe
        reduced = not file.is_ome and page.is_reduced and page.is_tiled and each.axes == levels[0].axes
        alike = abs(page.imagelength * width - page.imagewidth * height) <= 0.1 * page.imagelength * width
        if (
            page.imagewidth < last.imagewidth
            and alike
            and (reduced or any(each is it for it in images[0].levels))
        ):
            levels.append(each)
    return levels


def _is_photograph(series: tifffile.TiffPageSeries) -> bool:
    page = series.keyframe
    return bool(PHOTOGRAPH.search(f"{series.name}\n{page.description[:200]}") or page.subfiletype & 8)


def _ome_pixels(file: tifffile.TiffFile, page: tifffile.TiffPage) -> ElementTree.Element | None:
    images = ElementTree.fromstring(file.ome_metadata).iterfind(".//{*}Pixels") if file.is_ome else ()
    return next((each for each in images if int(each.get("SizeX", 0)) == page.imagewidth), None)


def _fluorescent(ome: ElementTree.Element | None) -> bool:
    channels = [] if ome is None else [each.attrib for each in ome.iterfind("{*}Channel")]
    modes = (f"{each.get('IlluminationType')} {each.get('ContrastMethod')}".lower() for each in channels)
    return any("fluorescence" in each for each in modes) or names_fluorophore(
        each.get(name) for each in channels for name in ("Name", "Fluor")
    )


def _spacing(
    file: tifffile.TiffFile, page: tifffile.TiffPage, ome: ElementTree.Element | None
) -> Pair | None:
    if file.is_svs:
        stated = re.search(r"\|\s*MPP\s*=\s*(\d+[.,]?\d*)\s*(\||$)", page.description)
        return (float(stated[1].replace(",", ".")),) * 2 if stated else None
    if ome is not None and (x := _ome_size(ome, "X")):
        return _ome_size(ome, "Y") or x, x
    unit = MICRONS_PER_TIFF_UNIT.get(page.resolutionunit)
    x, y = page.resolution
    return (unit / y, unit / x) if unit and x and y else None


def _ome_size(pixels: ElementTree.Element, axis: str) -> float:
    unit = MICRONS_PER_UNIT.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"), 0.0)
    return float(pixels.get(f"PhysicalSize{axis}", 0)) * unit
