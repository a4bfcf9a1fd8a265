"""What a reader of one file format provides."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

WHITE = 255
MAX_PIXELS = 10**11
MAX_TILE_PIXELS = 2**28


@dataclass(frozen=True)
class Level:
    """One stored resolution: its (height, width) and that of its tiles."""

    shape: tuple[int, int]
    tile: tuple[int, int]


class Source(Protocol):
    """An open file. `spacing` is its own claim of (y, x) µm/px, which may be absurd."""

    format: str
    levels: list[Level]
    spacing: tuple[float, float] | None
    brightfield: bool

    def tile(self, level: int, row: int, column: int) -> np.ndarray:
        """Return RGB uint8 pixels, white where nothing was scanned. Safe to call from any thread."""


def on_white(rgba: np.ndarray) -> np.ndarray:
    """Lay pixels with straight alpha over white glass."""
    alpha = rgba[..., 3:]
    if alpha.min() == 255:
        return np.ascontiguousarray(rgba[..., :3])
    return (WHITE - ((WHITE - rgba[..., :3]).astype(np.uint16) * alpha + 127) // 255).astype(np.uint8)
