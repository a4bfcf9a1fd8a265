"""A label image in place of outlines: a TIFF or PNG of the slide, or of its whole canvas, at any size."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import tifffile

from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.maps import Map
from napari_msdamil.slides.readers.plain import open_image
from napari_msdamil.slides.readers.source import MAX_TILE_PIXELS, Canvas
from napari_msdamil.slides.slide import Slide

TIFF, PNG, JPEG = (b"II", b"MM"), b"\x89P", b"\xff\xd8"

Pieces = tuple[tuple[int, int], Iterable[tuple[int, int, np.ndarray]]]
"""A label image's shape, and the top row, left column and pixels of each of its parts."""


def is_image(path: PathLike) -> bool:
    return _start(path) in (*TIFF, PNG, JPEG)


def read_image(path: Path, slide: Slide, mask: Map, values: Callable[[np.ndarray], np.ndarray]) -> Map:
    """Give each cell of `mask` the value at its middle."""
    opener = _tiff_pieces if _start(path) in TIFF else _png_pieces
    try:
        with opener(path) as (shape, pieces):
            rows, columns = _pixels_under(mask, shape, slide)
            for top, left, pixels in pieces:
                down = slice(*np.searchsorted(rows, [top, top + pixels.shape[0]]))
                across = slice(*np.searchsorted(columns, [left, left + pixels.shape[1]]))
                mask.values[down, across] = values(pixels)[np.ix_(rows[down] - top, columns[across] - left)]
    except MemoryError:
        raise
    except Exception as error:  # each codec raises a type of its own
        raise SlideError(f"{path}: cannot be used as a label image: {error}.") from error
    return mask


def _start(path: PathLike) -> bytes:
    with suppress(OSError), Path(path).open("rb") as file:
        return file.read(2)
    return b""


@contextmanager
def _png_pieces(path: Path) -> Iterator[Pieces]:
    with open_image(path) as image:
        if image.format != "PNG":
            raise ValueError("JPEG changes values; save it as PNG or TIFF")
        if len(image.getbands()) > 1:
            raise ValueError("it has colour channels, not one class number a pixel")
        yield (image.height, image.width), [(0, 0, np.asarray(image))]


@contextmanager
def _tiff_pieces(path: Path) -> Iterator[Pieces]:
    """Read tile by tile, since a label image may be as large as its slide."""
    with tifffile.TiffFile(path) as file:
        series = file.series[0]
        if series.ndim != 2:
            raise ValueError("it has several channels or planes, not one class number a pixel")
        if math.prod(series.keyframe.chunks) > MAX_TILE_PIXELS:
            raise ValueError(f"it has more than {MAX_TILE_PIXELS:,} pixels in one strip; save it tiled")
        height, width = series.shape
        pieces = (
            (top, left, pixels[0, : height - top, : width - left, 0])
            for pixels, (_, _, top, left, _), _ in series.keyframe.segments(maxworkers=1, buffersize=2**24)
            if pixels is not None
        )
        yield (height, width), pieces


def _pixels_under(mask: Map, shape: tuple[int, int], slide: Slide) -> list[np.ndarray]:
    """Return the row and the column of the label image under each row and column of the mask."""
    if shape == mask.values.shape:  # a mask layer that was saved from napari
        return [np.arange(side) for side in shape]
    area = _area_shown(shape, mask, slide)
    axes = zip(mask.centres(), slide.require_spacing(), area.corner, area.shape, shape, strict=True)
    return [
        np.clip((middles / spacing + corner) / length * side, 0, side - 1).astype(int)
        for middles, spacing, corner, length, side in axes
    ]


def _area_shown(shape: tuple[int, int], mask: Map, slide: Slide) -> Canvas:
    """An image names no program, so its proportions tell whether it shows the scanned area or the canvas."""
    height, width = shape
    fitting = [
        area
        for area in dict.fromkeys((Canvas(slide.shape), slide.canvas))
        if abs(height * area.shape[1] - width * area.shape[0]) <= sum(area.shape)
        and height * width <= 4 * max(math.prod(area.shape), mask.values.size)
    ]
    if not fitting:
        raise ValueError(
            f"its {width} x {height} px are not the {slide.shape[1]} x {slide.shape[0]} px of "
            f"{slide.path.name}, nor a smaller copy of them"
        )
    fitting = [area for area in fitting if area.shape == shape] or fitting
    if len(fitting) > 1:
        raise ValueError(
            f"it could show the scanned area of {slide.path.name} or all its glass; save it at full size"
        )
    return fitting[0]
