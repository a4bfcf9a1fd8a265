"""The IHC slide on the H&E's pixels, bent to fit or in its true shape, read lazily at any resolution."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import cv2
import numpy as np
from numpy.typing import ArrayLike

from napari_msdamil.ihc.registration.warp import Warp
from napari_msdamil.slides.pyramid import Pyramid
from napari_msdamil.slides.readers.source import WHITE, Pair
from napari_msdamil.slides.slide import Slide

if TYPE_CHECKING:
    import dask.array as da

MOST_SHRINKAGE = 1.25
"""Sections of one block differ in size by less. Beyond it, one of their µm/px must be wrong."""
AROUND = np.indices((7, 7)).transpose(1, 2, 0).reshape(-1, 2) / 15 - 0.2
"""The points whose mean turn an unbent view takes, in lengths of the tissue. They are far enough apart
that it does not sway as the view passes a duct."""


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

    @property
    def ihc_spacing(self) -> Pair:
        """The IHC's (y, x) µm/px: its own, or else what the alignment implies."""
        y, x = self.he.spacing or (1.0, 1.0)
        return self.ihc.spacing or (math.sqrt(y * x) / self.warp.scale,) * 2

    def he_pixels(self, yx: ArrayLike) -> np.ndarray:
        """Return the H&E's level-0 (x, y) of points in its µm."""
        return np.divide(yx, self.he.spacing or 1.0)[..., ::-1] - 0.5

    def he_micrometres(self, xy: np.ndarray) -> np.ndarray:
        return (xy[..., ::-1] + 0.5) * (self.he.spacing or 1.0)

    def unbent(self, centre: ArrayLike) -> "Aligned":
        """Return the section only turned, mirrored, scaled and shifted, to match at a (y, x) in µm."""
        middle = self.he_pixels(centre)
        warp = self.warp.piece_at(*middle)
        he = np.array(self.he.spacing or (1.0, 1.0))[::-1]
        ihc = np.array(self.ihc_spacing)[::-1]
        apparent = math.sqrt(he.prod() / ihc.prod()) / warp.scale
        if not 1 / MOST_SHRINKAGE < apparent < MOST_SHRINKAGE:
            ihc = ihc * apparent
        offsets = AROUND * warp.spacing * max(warp.bend.shape)
        left, _, right = np.linalg.svd((warp.map_points(middle + offsets / he * he[0]) * ihc).T @ offsets)
        linear = left @ right * he / ihc[:, None]  # the best rotation or reflection, by Procrustes
        return replace(self, warp=Warp(np.column_stack([linear, warp.map_points(middle) - linear @ middle])))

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
        enlarged = max(step) * self.warp.scale < 0.9
        return cv2.remap(
            pixels, x, y, cv2.INTER_CUBIC if enlarged else cv2.INTER_LINEAR, borderValue=(WHITE,) * 3
        )


def _span(places: np.ndarray, side: float) -> tuple[int, int]:
    """Return the first pixel and the count of those that hold the places, as far as the slide reaches."""
    first = max(math.floor(places.min()), 0)
    return first, min(math.floor(places.max()) + 2, math.ceil(side)) - first
