"""`Slide`: an open whole-slide image, addressed in micrometres."""

import hashlib
import math
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from napari_msdamil.core.errors import InputError, SlideError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.keys import digest
from napari_msdamil.slides.plain import PlainSource
from napari_msdamil.slides.pyramid import Pair, Pyramid
from napari_msdamil.slides.source import MAX_PIXELS, MAX_TILE_PIXELS, Source
from napari_msdamil.slides.tiff import TiffSource
from napari_msdamil.slides.vendor import VendorSource, needs_openslide

if TYPE_CHECKING:
    import dask.array as da

SUFFIXES = (
    *(".svs", ".tif", ".tiff", ".btf", ".tf8", ".ndpi", ".vms", ".vmu", ".mrxs", ".scn", ".bif"),
    *(".svslide", ".czi", ".dcm", ".png", ".jpg", ".jpeg"),
)
PLAUSIBLE_MPP = (0.05, 20.0)
"""A file's claim outside this range is a printer's dpi or a wrong unit, and is ignored."""


class Slide:
    """`spacing` is level 0's (y, x) µm/px, or None where the file has no plausible value."""

    def __init__(self, path: Path, source: Source, mpp: float | None) -> None:
        self.path, self.source, self.pyramid = path, source, Pyramid(source, path)
        self.shape = self.pyramid.shape
        claimed = source.spacing if source.spacing and all(map(_plausible, source.spacing)) else None
        self.spacing = claimed if mpp is None else (mpp * claimed[0] / claimed[1] if claimed else mpp, mpp)

    def __repr__(self) -> str:
        return f"Slide({self.path.name!r}, shape={self.shape}, mpp={self.mpp})"

    @property
    def mpp(self) -> float | None:
        return self.spacing[1] if self.spacing else None

    @cached_property
    def levels(self) -> list["da.Array"]:
        """RGB uint8 dask arrays, finest first, each half the size of the one before."""
        from napari_msdamil.slides.levels import lazy_levels

        return lazy_levels(self.pyramid.read, self.shape)

    @cached_property
    def fingerprint(self) -> str:
        """Identifies the file by its size and up to 4 MB spread over it, whatever its name."""
        size, piece = self.path.stat().st_size, 2**16
        hashed = hashlib.sha256(str(size).encode())
        with self.path.open("rb") as file:
            for start in np.linspace(0, max(size - piece, 0), min(64, size // piece + 1), dtype=np.int64):
                file.seek(start)
                hashed.update(file.read(piece))
        return hashed.hexdigest()[:32]

    @cached_property
    def key(self) -> str:
        """Names the slide in the cache: it changes when the file is touched or its µm/px is changed."""
        return digest(self.fingerprint, self.path.stat().st_mtime_ns, *map(float, self.spacing or ()))

    @property
    def extent(self) -> Pair:
        """The (height, width) in µm."""
        y, x = self.require_spacing()
        return self.shape[0] * y, self.shape[1] * x

    def require_spacing(self) -> Pair:
        """Return `spacing`, or raise the reason why this slide cannot be analysed."""
        if not self.source.brightfield:
            raise SlideError(
                f"{self.path}: this is not a brightfield colour image, so it can only be viewed."
            )
        if self.spacing is None:
            claim = self.source.spacing
            problem = f"its {claim[1]:g} µm/px cannot be right" if claim else "it does not state its µm/px"
            raise SlideError(f"{self.path}: {problem}. Give the value as mpp (--mpp, or the mpp column).")
        return self.spacing

    def read(self, origin: Pair, shape: tuple[int, int], scale: float) -> np.ndarray:
        """Return `shape` RGB pixels at `scale` µm/px from `origin`, (y, x) in µm; white off the slide."""
        y, x = self.require_spacing()
        return self.pyramid.read((origin[0] / y, origin[1] / x), shape, (scale / y, scale / x))

    def thumbnail(self, longest: int) -> tuple[np.ndarray, float]:
        """Return the slide at most `longest` px long, and the level-0 pixels in each of its pixels."""
        step = max(1.0, max(self.shape) / longest)
        height, width = (max(1, round(side / step)) for side in self.shape)
        return self.pyramid.read((0, 0), (height, width), (step, step)), step


def open_slide(path: PathLike, mpp: float | None = None) -> Slide:
    """Open a slide without reading its pixels. `mpp` replaces the µm/px that the file states."""
    path = Path(path)
    if mpp is not None and not _plausible(mpp):
        raise InputError(
            f"{path}: mpp must lie between {PLAUSIBLE_MPP[0]} and {PLAUSIBLE_MPP[1]}, not {mpp}."
        )
    if not path.is_file():
        raise SlideError(f"{path}: there is no such file.")
    try:
        source = _open_source(path)
        if math.prod(source.levels[0].shape) > MAX_PIXELS:
            raise ValueError(f"it claims more than {MAX_PIXELS:,} pixels")
        if not all(0 < math.prod(level.tile) <= MAX_TILE_PIXELS for level in source.levels):
            raise ValueError(f"it claims tiles of no or more than {MAX_TILE_PIXELS:,} pixels")
        return Slide(path, source, mpp)
    except Exception as error:  # a damaged header can fail anywhere in a parser
        raise SlideError(f"{path}: cannot be read as a slide: {error}.") from error


def as_slide(slide: Slide | PathLike, mpp: float | None = None) -> Slide:
    if not isinstance(slide, Slide):
        return open_slide(slide, mpp)
    return slide if mpp is None else open_slide(slide.path, mpp)


def _open_source(path: Path) -> Source:
    if needs_openslide(path):
        return VendorSource(path)
    with path.open("rb") as file:
        is_tiff = file.read(2) in (b"II", b"MM")
    return TiffSource(path) if is_tiff else PlainSource(path)


def _plausible(mpp: float) -> bool:
    return PLAUSIBLE_MPP[0] <= mpp <= PLAUSIBLE_MPP[1]
