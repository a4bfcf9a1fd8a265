"""`Window`: the pixels of a picture of a slide."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from napari_msdamil.core.maps import Box, Map
from napari_msdamil.slides.readers.source import Pair
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.results.result import Result

CELL_LEVEL = 450.0
"""In a view of at most this many µm, about a 40x field, single cells can be judged."""


@dataclass(frozen=True)
class Window:
    """`shape` pixels of `step` µm, the first with its corner at `origin`, (y, x) in µm."""

    origin: Pair
    shape: tuple[int, int]
    step: float

    @classmethod
    def over(cls, box: Box, longest: float) -> "Window":
        top, left, bottom, right = map(float, box)
        step = max(bottom - top, right - left) / longest
        return cls(
            (top, left), (max(1, round((bottom - top) / step)), max(1, round((right - left) / step))), step
        )

    @property
    def box(self) -> Box:
        top, left = self.origin
        return top, left, top + self.shape[0] * self.step, left + self.shape[1] * self.step

    def padded(self, pixels: int) -> "Window":
        top, left = (each - pixels * self.step for each in self.origin)
        return Window((top, left), (self.shape[0] + 2 * pixels, self.shape[1] + 2 * pixels), self.step)

    def read(
        self, slide: Slide, read: Callable[[Pair, tuple[int, int], Pair], np.ndarray] | None = None
    ) -> np.ndarray:
        """Return the slide's RGB, or that of a section that `read` aligns with it."""
        y, x = slide.spacing or (1.0, 1.0)
        corner = self.origin[0] / y, self.origin[1] / x
        return (read or slide.for_viewing.read)(corner, self.shape, (self.step / y, self.step / x))

    def sample(self, source: Map) -> np.ndarray:
        """Return the value under each pixel's middle; NaN or 0 outside the map."""
        y, x = (
            at + (np.arange(side) + 0.5) * self.step for at, side in zip(self.origin, self.shape, strict=True)
        )
        return source.at(y[:, None], x)

    def interpolate(self, source: Map) -> np.ndarray:
        """Return a map without NaN, bilinear between the middles of its squares."""
        ratio = self.step / source.cell
        y, x = np.subtract(self.origin, source.origin) / source.cell + ratio / 2 - 0.5
        return cv2.warpAffine(
            source.values,
            np.array([[ratio, 0, x], [0, ratio, y]]),
            self.shape[::-1],
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )


def at_cell_level(box: Box, slide: Slide) -> bool:
    """A slide so small that it is nearly all in view still counts as an overview."""
    area = (box[2] - box[0]) * (box[3] - box[1])
    return bool(slide.spacing) and area <= min(CELL_LEVEL**2, 0.4 * math.prod(slide.extent))


def scored_box(slide: Slide, result: Result | None) -> Box:
    """Return the part of the slide around all that was scored, since most of a slide is often glass."""
    low = np.zeros(2)
    high = np.multiply(slide.shape, slide.spacing or 1.0)
    heatmap = result.attention[min(result.attention)] if result and result.attention else None
    if heatmap and len(known := np.argwhere(np.isfinite(heatmap.values))):
        corners = known * heatmap.cell + heatmap.origin
        margin = 0.03 * np.ptp(corners, axis=0).max()
        low = np.maximum(low, corners.min(axis=0) - margin)
        high = np.minimum(high, corners.max(axis=0) + heatmap.cell + margin)
    return low[0], low[1], high[0], high[1]


def scale_bar(width: float, slide: Slide) -> tuple[float, str]:
    """Return a round length of at most a quarter of `width`, and its label."""
    power = 10.0 ** math.floor(math.log10(width / 4))
    length = max(each * power for each in (1, 2, 5) if each * power <= width / 3.999)
    if not slide.spacing:
        return length, f"{length:g} px"
    return length, f"{length / 1000:g} mm" if length >= 1000 else f"{length:g} µm"
