"""Aperio, OME and generic TIFF, decoded tile by tile with tifffile."""

import re
import threading
import weakref
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import tifffile

from napari_msdamil.slides.source import WHITE, Level, on_white

MICRONS_PER_TIFF_UNIT = {2: 25_400.0, 3: 10_000.0, 4: 1_000.0, 5: 1.0}
MICRONS_PER_OME_UNIT = {"nm": 1e-3, "µm": 1.0, "μm": 1.0, "um": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6}
YCBCR = 6


class TiffSource:
    """The largest image of a TIFF file. Label and macro images are never read."""

    def __init__(self, path: Path) -> None:
        file = tifffile.TiffFile(path)
        weakref.finalize(self, file.close)
        self._handle, self._lock = file.filehandle, threading.Lock()
        if not file.pages:
            raise ValueError("it holds no image, so it may be truncated")
        series = max(file.series, key=lambda each: each.keyframe.imagewidth * each.keyframe.imagelength)
        first = series.keyframe
        channel_pages = first.samplesperpixel == 1 and series.axes in ("CYX", "SYX") and len(series) == 3
        self._pages = [list(level.pages[: 3 if channel_pages else 1]) for level in series.levels]
        self.format = "Aperio" if file.is_svs else "OME-TIFF" if file.is_ome else "TIFF"
        self.levels = [_level(level.keyframe) for level in series.levels]
        self.spacing = _spacing(file, first)
        self.brightfield = first.samplesperpixel >= 3 or channel_pages
        if first.dtype not in (np.uint8, np.uint16):
            raise ValueError(f"its pixels are {first.dtype}, not 8 or 16 bit")
        if first.photometric == YCBCR and first.compression == 1:
            raise ValueError("uncompressed YCbCr pixels are not supported")
        for page, *_ in self._pages:
            if np.add(page.dataoffsets, page.databytecounts).max() > self._handle.size:
                raise ValueError("the file is truncated")

    def tile(self, level: int, row: int, column: int) -> np.ndarray:
        (height, width), (tile_height, tile_width) = self.levels[level].shape, self.levels[level].tile
        across, down = -(-width // tile_width), -(-height // tile_height)
        planes = []
        for page in self._pages[level]:
            for plane in range(page.keyframe.shaped[0]):
                pixels = self._segment(page, (plane * down + row) * across + column)
                if pixels is None:
                    return np.full((tile_height, tile_width, 3), WHITE, np.uint8)
                planes.append(pixels)
        return _rgb(planes[0] if len(planes) == 1 else np.concatenate(planes, axis=-1), page.keyframe)

    def _segment(self, page: tifffile.TiffPage, index: int) -> np.ndarray | None:
        if not page.databytecounts[index]:
            return None
        with self._lock:
            self._handle.seek(page.dataoffsets[index])
            data = self._handle.read(page.databytecounts[index])
        return page.keyframe.decode(data, index, jpegtables=page.jpegtables)[0][0]


def _level(page: tifffile.TiffPage) -> Level:
    tile = (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)
    return Level((page.imagelength, page.imagewidth), tile)


def _rgb(pixels: np.ndarray, page: tifffile.TiffPage) -> np.ndarray:
    if pixels.dtype == np.uint16:
        pixels = (pixels >> (page.bitspersample - 8)).astype(np.uint8)
    if pixels.shape[-1] < 3:
        return pixels[..., :1].repeat(3, axis=-1)
    return on_white(pixels) if pixels.shape[-1] == 4 else pixels[..., :3]


def _spacing(file: tifffile.TiffFile, page: tifffile.TiffPage) -> tuple[float, float] | None:
    if file.is_svs:
        found = re.search(r"\|\s*MPP\s*=\s*(\d+[.,]?\d*)", page.description)
        return (float(found[1].replace(",", ".")),) * 2 if found else None
    if file.is_ome:
        for pixels in ElementTree.fromstring(file.ome_metadata).iterfind(".//{*}Pixels[@PhysicalSizeX]"):
            if int(pixels.get("SizeX", 0)) == page.imagewidth:
                x = _ome_size(pixels, "X")
                return _ome_size(pixels, "Y") or x, x
    unit = MICRONS_PER_TIFF_UNIT.get(page.resolutionunit)
    x, y = page.resolution
    return (unit / y, unit / x) if unit and x and y else None


def _ome_size(pixels: ElementTree.Element, axis: str) -> float:
    unit = MICRONS_PER_OME_UNIT.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"), 0.0)
    return float(pixels.get(f"PhysicalSize{axis}", 0)) * unit
