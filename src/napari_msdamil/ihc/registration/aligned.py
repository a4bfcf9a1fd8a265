"""The IHC slide on the H&E's pixels, read lazily at any resolution."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import cv2
import numpy as np

from napari_msdamil.ihc.registration.warp import Warp
from napari_msdamil.slides.pyramid import Pyramid
from napari_msdamil.slides.readers.source import WHITE, Pair
from napari_msdamil.slides.slide import Slide

if TYPE_CHECKING:
    import dask.array as da


@dataclass(frozen=True)
class Aligned:
    he: Slide
    ihc: Slide
    warp: Warp

    @property
    def levels(self) -> list["da.Array"]:
        """RGB dask arrays with the shapes of the H&E's levels."""
        from napari_msdamil.slides.levels import lazy_levels

        return lazy_levels(self.read_for_viewing, self.he.shape)

    def read_for_viewing(self, corner: Pair, shape: tuple[int, int], step: Pair) -> np.ndarray:
        """As `read`, but a damaged tile is no error."""
        return self.read(corner, shape, step, self.ihc.for_viewing)

    def places(self, corner: Pair, shape: tuple[int, int], step: Pair) -> np.ndarray:
        """Return the IHC's level-0 (x, y) for each pixel that `read` would return."""
        y, x = (corner[i] + (np.arange(shape[i]) + 0.5) * step[i] - 0.5 for i in (0, 1))
        return self.warp.map_grid(x, y)

    def read(
        self, corner: Pair, shape: tuple[int, int], step: Pair, ihc: Pyramid | None = None
    ) -> np.ndarray:
        """As `Pyramid.read` of the H&E, but return the IHC that lies there, from its own pyramid or `ihc`."""
        if 0 in shape:
            return np.zeros((*shape, 3), np.uint8)
        # A power of two, so that the pixels that are read coincide with those of a stored level.
        down = 2 ** max(0, math.floor(math.log2(min(step) * self.warp.scale) + 0.4))
        places = self.places(corner, shape, step)
        x, y = (((places[..., i] + 0.5) / down - 0.5) for i in (0, 1))
        top, height = _span(y, self.ihc.shape[0] / down)
        left, width = _span(x, self.ihc.shape[1] / down)
        if height <= 0 or width <= 0:
            return np.full((*shape, 3), WHITE, np.uint8)
        pixels = (ihc or self.ihc.pyramid).read((top * down, left * down), (height, width), (down, down))
        x, y = (x - left).astype(np.float32), (y - top).astype(np.float32)
        return cv2.remap(pixels, x, y, cv2.INTER_LINEAR, borderValue=(WHITE,) * 3)


def _span(places: np.ndarray, side: float) -> tuple[int, int]:
    """Return the first pixel and the count of those that hold the places, as far as the slide reaches."""
    first = max(math.floor(places.min()), 0)
    return first, min(math.floor(places.max()) + 2, math.ceil(side)) - first
