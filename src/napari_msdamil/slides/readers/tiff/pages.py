"""The tiles or strips of one TIFF page."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from napari_msdamil.slides.readers.handles import SharedFile
from napari_msdamil.slides.readers.jpeg import decode_jpeg, from_ycbcr, jpeg_head
from napari_msdamil.slides.readers.jpeg2000 import decode_jpeg2000
from napari_msdamil.slides.readers.source import LeftToOpenSlide, Level
from napari_msdamil.slides.readers.tiff.description import Description
from napari_msdamil.slides.readers.tiff.log import logs, raised

BAND = 32
"""Uncompressed pixels are read this many rows at a time, since many programs write them as one strip."""
MOST_SAMPLES = 16
JPEG2000 = (33003, 33004, 33005, 34712)
"""Aperio writes YCbCr under the first number, and Bio-Formats RGB."""
IMAGE_CODECS = (COMPRESSION.JPEG, COMPRESSION.WEBP, *JPEG2000)
"""These turn YCbCr into RGB themselves."""

Decode = Callable[[bytes, int], np.ndarray]


class Page:
    """Keeps what decoding needs, and not the open file."""

    def __init__(self, page: tifffile.TiffPage, description: Description) -> None:
        _check_pixels(page)
        shape = page.imagelength, page.imagewidth
        self._planes = page.shaped[0]
        # Bio-Formats marks its JPEG planes of red, green and blue as YCbCr.
        ycbcr = page.photometric == PHOTOMETRIC.YCBCR and not description.by_bio_formats
        self._ycbcr_planes = ycbcr and self._planes == 3
        self._starts = np.array(page.dataoffsets, np.int64)
        self._counts = np.array(page.databytecounts, np.int64)
        if not page.is_tiled and page.is_final:
            self._as_bands(page)
        else:
            tile = (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, shape[1])
            self.level = Level(shape, tile)
            self._decode = _decoder(page, tile, description)
        if not len(self._starts) == len(self._counts) == self._planes * math.prod(self.level.grid):
            raise ValueError("its list of tiles does not fit its size")
        if (self._starts + self._counts).max() > page.parent.filehandle.size or self._counts.min() < 0:
            raise ValueError("the file is truncated")
        self._missing = _left_out(self._starts, self._counts)
        self._palette = (page.colormap.T >> 8).astype(np.uint8) if is_palette(page) else None
        self._alpha = page.extrasamples[0] if page.extrasamples and page.samplesperpixel == 4 else None

    def tile(self, file: SharedFile, row: int, column: int) -> np.ndarray | None:
        down, across = self.level.grid
        planes = []
        for index in range(row * across + column, len(self._starts), down * across):
            if self._missing[index]:
                return None
            if not (count := int(self._counts[index])):
                raise ValueError("its length is lost")
            planes.append(self._decode(file.read(int(self._starts[index]), count), index))
        pixels = planes[0] if len(planes) == 1 else np.concatenate(planes, axis=-1)
        if self._ycbcr_planes:
            return from_ycbcr(pixels)
        if self._palette is not None:
            return self._palette[pixels[..., 0]]
        if self._alpha == EXTRASAMPLE.ASSOCALPHA:
            return pixels[..., :3] + np.minimum(~pixels[..., 3:], ~pixels[..., :3])
        return pixels if self._alpha == EXTRASAMPLE.UNASSALPHA else pixels[..., :3]

    def _as_bands(self, page: tifffile.TiffPage) -> None:
        planes, _, height, width, samples = page.shaped
        self.level = Level((height, width), (BAND, width))
        dtype = page.dtype.newbyteorder(page.parent.byteorder)
        if self._counts.sum() != page.nbytes:
            raise ValueError("its strips do not fit its size")
        rows = (np.arange(planes)[:, None] * height + np.arange(0, height, BAND)).ravel()
        edges = self._starts[0] + np.append(rows, planes * height) * width * samples * dtype.itemsize
        self._starts, self._counts = edges[:-1], np.diff(edges)
        self._decode = lambda data, _: np.frombuffer(data, dtype).reshape(-1, width, samples)


def is_palette(page: tifffile.TiffPage) -> bool:
    return page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None


def _left_out(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return which tiles the writer left out: they have no length, and no bytes of their own lie there."""
    empty = counts == 0
    if not empty.any():
        return empty
    unowned = (starts == 0) | np.isin(starts, starts[~empty]) | (starts >= (starts + counts).max())
    return empty & (unowned[empty].all() and starts[~empty].all())  # else the list itself is damaged


def _check_pixels(page: tifffile.TiffPage) -> None:
    if page.dtype not in (np.uint8, np.uint16) or page.bitspersample not in range(8, 17):
        kind = f"{page.dtype} of {page.bitspersample} bits"
        raise ValueError(f"pixels of {kind} are not supported, only 8 or 16-bit integers")
    if page.samplesperpixel > MOST_SAMPLES or page.imagedepth > 1:
        raise ValueError(f"volumes, and pixels of more than {MOST_SAMPLES} channels, are not supported")
    plain_colours = (PHOTOMETRIC.RGB, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE)
    converted = page.photometric == PHOTOMETRIC.YCBCR and page.compression in IMAGE_CODECS
    if not (converted or page.photometric in plain_colours):
        name = getattr(page.photometric, "name", "an unknown kind")
        raise LeftToOpenSlide(f"colours that are stored as {name} in this way are not supported")
    if page.compression == COMPRESSION.APERIO_JP2000_YCBC and page.parent.is_svs:
        raise LeftToOpenSlide("this variant of Aperio's JPEG 2000 is not supported")
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        raise ValueError(f"its compression, number {page.compression}, is not supported")


def _decoder(page: tifffile.TiffPage, tile: tuple[int, int], description: Description) -> Decode:
    samples = page.shaped[-1]
    if (page.compression, page.bitspersample) == (COMPRESSION.JPEG, 8) and samples in (1, 3):
        head = jpeg_head(rgb=samples == 3 and page.photometric == PHOTOMETRIC.RGB, tables=page.jpegtables)
        return lambda data, _: decode_jpeg(head, data, tile, samples)
    if page.compression in JPEG2000:
        as_aperio = (
            page.compression == COMPRESSION.APERIO_JP2000_YCBC or page.photometric == PHOTOMETRIC.YCBCR
        )
        ycbcr = as_aperio and not description.by_bio_formats
        return lambda data, _: decode_jpeg2000(data, tile, ycbcr=ycbcr)
    decode = partial(page.decode, jpegtables=page.jpegtables)

    def by_tifffile(data: bytes, index: int) -> np.ndarray:
        with logs(raised):
            return decode(data, index)[0][0]

    return by_tifffile
