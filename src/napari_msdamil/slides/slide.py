"""`Slide`: an open whole-slide image, addressed in micrometres."""

from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from napari_msdamil.core.errors import InputError, SlideError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.keys import digest
from napari_msdamil.slides.corrections import Correction, own_correction
from napari_msdamil.slides.decoder import Decoder
from napari_msdamil.slides.identity import is_former
from napari_msdamil.slides.pyramid import Pyramid
from napari_msdamil.slides.readers.formats import main_path, open_source
from napari_msdamil.slides.readers.source import PLAUSIBLE_MPP, Canvas, Index, Pair, Source, is_plausible

if TYPE_CHECKING:
    import dask.array as da

T = TypeVar("T")


class Slide:
    """`spacing` is level 0's (y, x) µm/px, or None where the file has no plausible value.

    `corrections` is the folder with its corrected tissue, if that is not the user's own.
    """

    def __init__(
        self, path: Path, source: Source, mpp: float | None, corrections: Path | None = None
    ) -> None:
        self.corrections = corrections
        self.path, self.source, self._given_mpp = path, source, mpp
        self.decoder = Decoder(source, path)
        self.pyramid = Pyramid(self.decoder)
        self.for_viewing = Pyramid(self.decoder, lenient=True)
        self.shape = self.pyramid.shape
        self.canvas: Canvas = getattr(source, "canvas", Canvas(self.shape))
        claimed = source.spacing if source.spacing and all(map(is_plausible, source.spacing)) else None
        self.spacing = claimed if mpp is None else (mpp * claimed[0] / claimed[1] if claimed else mpp, mpp)

    def __reduce__(self) -> tuple[object, ...]:
        """Another process opens the files itself."""
        return partial(open_slide, corrections=self.corrections), (self.path.absolute(), self._given_mpp)

    def __repr__(self) -> str:
        return f"Slide({self.path.name!r}, shape={self.shape}, mpp={self.mpp})"

    @property
    def mpp(self) -> float | None:
        return self.spacing[1] if self.spacing else None

    @cached_property
    def levels(self) -> list["da.Array"]:
        """RGB uint8 dask arrays, finest first, each half the size of the one before."""
        from napari_msdamil.slides.levels import lazy_levels

        return lazy_levels(self.for_viewing.read, self.shape)

    @property
    def fingerprint(self) -> str:
        """Identifies the slide's image, whatever its file's name and header."""
        return self.decoder.identity.fingerprint

    @property
    def former_fingerprint(self) -> str:
        """What files of format 1 know the slide by."""
        return self.decoder.identity.former_fingerprint

    def is_known_as(self, fingerprint: str) -> bool:
        return fingerprint == (self.former_fingerprint if is_former(fingerprint) else self.fingerprint)

    def look_up(self, by_fingerprint: Mapping[str, T]) -> T | None:
        """Return the slide's item, also from a record of format 1."""
        if self.fingerprint not in by_fingerprint and any(map(is_former, by_fingerprint)):
            return by_fingerprint.get(self.former_fingerprint)
        return by_fingerprint.get(self.fingerprint)

    @property
    def correction(self) -> Correction:
        """The slide's corrected tissue, which need not exist."""
        if self.corrections:
            return Correction(self.corrections, self.fingerprint)
        return own_correction(self.decoder.identity)

    @property
    def pixels_key(self) -> str:
        """Changes when one of the slide's files is touched, or its µm/px is changed."""
        return digest(self.decoder.identity.stamp, *map(float, self.spacing or ()))

    @property
    def key(self) -> str:
        """Names the slide in the cache. It also covers known damage and corrected tissue."""
        return digest(self.pixels_key, sorted(self.damaged), self.correction.key())

    @property
    def content_key(self) -> str:
        """Names the slide in results. Unlike `key`, it stays the same when the files are moved or copied."""
        colour = np.frombuffer(self.source.profile or b"", np.uint8)
        spacing = tuple(map(float, self.spacing or ()))
        return digest(self.fingerprint, spacing, colour, sorted(self.damaged), self.correction.key())

    @property
    def damaged(self) -> frozenset[Index]:
        """The tiles that are known to be damaged."""
        return self.decoder.damaged

    @property
    def extent(self) -> Pair:
        """The (height, width) in µm."""
        y, x = self.require_spacing()
        return self.shape[0] * y, self.shape[1] * x

    def require_spacing(self) -> Pair:
        """Return `spacing`, or raise the reason why this slide cannot be analysed."""
        if not self.source.brightfield:
            problem = "this is not a brightfield colour image"
            raise SlideError(f"{self.path}: {problem}, so it can only be viewed.")
        if self.spacing is None:
            claim = self.source.spacing
            problem = f"its {claim[1]:g} µm/px cannot be right" if claim else "it does not state its µm/px"
            raise SlideError(f"{self.path}: {problem}. Give the value as mpp (--mpp, or the mpp column).")
        return self.spacing

    def read(self, origin: Pair, shape: tuple[int, int], scale: float) -> np.ndarray:
        """Return `shape` RGB pixels at `scale` µm/px from `origin`, (y, x) in µm; white off the slide."""
        return self.pyramid.read(self._pixels(*origin), shape, self._pixels(scale, scale))

    def read_many(self, origins: np.ndarray, shape: tuple[int, int], scale: float) -> np.ndarray:
        """As `read`, for (n, 2) origins."""
        return self.pyramid.read_many(origins / self.require_spacing(), shape, self._pixels(scale, scale))

    def picture(self, origin: Pair, shape: tuple[int, int], scale: float) -> np.ndarray:
        """As `read`, but to look at: a damaged tile is no error."""
        return self.for_viewing.read(self._pixels(*origin), shape, self._pixels(scale, scale))

    def _pixels(self, y: float, x: float) -> Pair:
        spacing = self.require_spacing()
        return y / spacing[0], x / spacing[1]

    def thumbnail(self, longest: int) -> tuple[np.ndarray, float]:
        """Return the slide at most `longest` px long, and the level-0 pixels in each of its pixels."""
        step = max(1.0, max(self.shape) / longest)
        height, width = (max(1, round(side / step)) for side in self.shape)
        return self.pyramid.read((0, 0), (height, width), (step, step)), step


def open_slide(path: PathLike, mpp: float | None = None, *, corrections: Path | None = None) -> Slide:
    """Open the file or folder at `path`, without its pixels. `mpp` replaces the µm/px that it states.

    `corrections` is the folder with its corrected tissue, if that is not in your data folder.
    """
    path = Path(path)
    if mpp is not None and not is_plausible(mpp):
        low, high = PLAUSIBLE_MPP
        raise InputError(f"{path}: mpp must lie between {low} and {high}, not {mpp}.")
    if not (path.is_file() or path.is_dir()):
        raise SlideError(f"{path}: there is no such file.")
    try:
        main = main_path(path)
        return Slide(main, open_source(main), mpp, corrections)
    except Exception as error:  # a damaged header can fail anywhere in a parser
        raise SlideError(f"{path}: cannot be read as a slide: {str(error).rstrip('.')}.") from error


def as_slide(slide: Slide | PathLike, mpp: float | None = None) -> Slide:
    if not isinstance(slide, Slide):
        return open_slide(slide, mpp)
    return slide if mpp is None else open_slide(slide.path, mpp, corrections=slide.corrections)
