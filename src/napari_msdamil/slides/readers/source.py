"""What a reader of one file format provides, and the limits on what a header may claim."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

WHITE = 255
PLAUSIBLE_MPP = (0.05, 20.0)
"""A file's claim outside this range is a printer's dpi or a wrong unit, and is ignored."""
MAX_PIXELS, MAX_SIDE = 10**11, 10**6
MAX_TILE_PIXELS, MAX_TILES = 2**28, 2**22
MICRONS_PER_UNIT = {"nm": 1e-3, "µm": 1.0, "μm": 1.0, "um": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6}
MICRONS_PER_UNIT |= {"nanometer": 1e-3, "micrometer": 1.0, "millimeter": 1e3, "centimeter": 1e4, "meter": 1e6}
MICRONS_PER_UNIT |= {"micron": 1.0, "inch": 25_400.0}
FLUOROPHORE = re.compile(r"dapi|hoechst|fitc|tritc|gfp|alexa|opal|texas|\bcy ?\d|\baf ?\d", re.IGNORECASE)

Pair = tuple[float, float]
Index = tuple[int, int, int]
"""A tile's level, row and column."""


class LeftToOpenSlide(ValueError):
    """A variant of a format that our own reader does not decode."""


@dataclass(frozen=True)
class Level:
    """One stored resolution: its (height, width), that of its tiles, and its downsample if that is stated."""

    shape: tuple[int, int]
    tile: tuple[int, int]
    downsample: float | None = None

    def __post_init__(self) -> None:
        if min(*self.shape, *self.tile) < 1:
            raise ValueError("it claims an image or tiles without pixels")
        for what, claimed, limit in (
            ("pixels", math.prod(self.shape), MAX_PIXELS),
            ("pixels on a side", max(self.shape), MAX_SIDE),
            ("pixels in one tile or strip", math.prod(self.tile), MAX_TILE_PIXELS),
            ("tiles", math.prod(self.grid), MAX_TILES),
        ):
            if claimed > limit:
                raise ValueError(f"it claims {claimed:,} {what}, and the limit is {limit:,}")

    @property
    def grid(self) -> tuple[int, int]:
        """The rows and columns of tiles."""
        return -(-self.shape[0] // self.tile[0]), -(-self.shape[1] // self.tile[1])

    def window(self, row: int, column: int) -> tuple[int, int, int, int]:
        """Return a tile's top, left, height and width, without what overhangs the image."""
        top, left = row * self.tile[0], column * self.tile[1]
        return top, left, min(self.tile[0], self.shape[0] - top), min(self.tile[1], self.shape[1] - left)


@dataclass(frozen=True)
class Canvas:
    """The (height, width) of all that OpenSlide calls level 0, and the (y, x) of the scanned area in it."""

    shape: tuple[int, int]
    corner: tuple[int, int] = (0, 0)


class Source(Protocol):
    """An open slide. `spacing` is its own claim of (y, x) µm/px, which may be absurd; `profile` is ICC."""

    format: str
    levels: list[Level]
    spacing: Pair | None
    brightfield: bool
    profile: bytes | None

    def files(self) -> list[Path]:
        """Return all the files that the pixels come from."""

    def tile(self, level: int, row: int, column: int) -> np.ndarray | None:
        """Return 8 or 16-bit (y, x, grey or RGB or RGBA) pixels, or None where nothing was scanned.

        Alpha is straight. Safe to call from any thread.
        """


def is_plausible(mpp: float) -> bool:
    return PLAUSIBLE_MPP[0] <= mpp <= PLAUSIBLE_MPP[1]


def names_fluorophore(channels: Iterable[object]) -> bool:
    return any(FLUOROPHORE.search(str(name)) for name in channels)
