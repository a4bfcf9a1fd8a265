"""`Section`: a slide's tissue at low power, as a density that looks alike in H&E and in IHC."""

import copy
import math
from functools import cached_property

import cv2
import numpy as np
from scipy import ndimage

from napari_msdamil.core.errors import SlideError
from napari_msdamil.ihc.registration.warp import Bounds
from napari_msdamil.ihc.stains import COUNTERSTAIN, absorbance, stained, unscanned
from napari_msdamil.slides.readers.source import WHITE
from napari_msdamil.slides.slide import Slide
from napari_msdamil.tissues.glass import glass_colour

LONGEST = 2048
CHANNELS = np.array([0.7, 0.2, 0.1])
"""Hematoxylin, which both sections have, absorbs red far more than eosin and DAB do."""
MOST_PARTS = 12
SPECK = 0.01
"""A piece below this share of the largest does not widen the view, and is not aligned by itself."""
MARGIN = 0.04


class Section:
    """`pixels`, `density` and `tissue` cover `box`, at `step` level-0 pixels each."""

    def __init__(self, slide: Slide) -> None:
        if not slide.source.brightfield:
            raise SlideError(f"{slide.path}: it is not a brightfield colour image, so it cannot be aligned.")
        self.slide = slide
        self._read((0, 0, slide.shape[1], slide.shape[0]))
        # A single field may show no glass, and then its brightest pixels stand in.
        self.glass = np.minimum(
            glass_colour(self.pixels), np.percentile(self.pixels[::4, ::4], 99.9, axis=(0, 1))
        )
        self.tissue = stained(self.pixels, self.glass)
        if self.tissue.sum() < 100:
            raise SlideError(f"{slide.path}: no tissue was found on it.")
        self._read(self._around_tissue())
        self.tissue = stained(self.pixels, self.glass)
        self.solid = _closed(self.tissue)
        self.density = self._density(CHANNELS)
        self._shrunk: dict[tuple[str, int], np.ndarray] = {}

    @property
    def size(self) -> float:
        """The side of a square as large as the tissue, in level-0 pixels."""
        return math.sqrt(self.solid.sum()) * self.step

    @cached_property
    def pieces(self) -> np.ndarray:
        """A number for each separate piece of tissue, and 0 for the glass."""
        return ndimage.label(self.solid)[0]

    def pieces_at(self, xy: np.ndarray) -> np.ndarray:
        column, row = ((xy + 0.5 - self.box[:2]) // self.step).astype(int).T
        return self.pieces.flat[np.ravel_multi_index((row, column), self.solid.shape, mode="clip")].T

    def without_dab(self) -> "Section":
        """Return this section with its counterstain alone as the density."""
        return self._seen_as(self._density(COUNTERSTAIN))

    def as_shape(self) -> "Section":
        """Return this section with the same density in all of its tissue."""
        return self._seen_as(self.tissue.astype(np.float32))

    def parts(self, *, grouped: bool = False) -> list["Section"]:
        """Return the largest pieces, each alone on its glass, if there are several.

        If `grouped`, pieces that lie close stay together, as a specimen's do beside its control.
        """
        gap = max(self.solid.shape) // 25 | 1 if grouped else 1
        groups = ndimage.label(cv2.dilate(self.solid.view(np.uint8), np.ones((gap, gap), np.uint8)))[0]
        areas = np.bincount(groups[self.solid])[1:]
        largest = [index for index in np.argsort(-areas)[:MOST_PARTS] if areas[index] >= SPECK * areas.max()]
        return [self._alone(groups == index + 1) for index in largest] if len(largest) > 1 else []

    def points(self) -> np.ndarray:
        """Return the level-0 (x, y) of some hundred places all over the tissue."""
        places = np.argwhere(self.solid)
        return (places[:: len(places) // 500 + 1, ::-1] + 0.5) * self.step + self.box[:2] - 0.5

    def point_in_each(self, where: np.ndarray) -> np.ndarray:
        """Return a level-0 (x, y) in each piece that `where` marks, specks aside."""
        numbers, firsts = np.unique(self.pieces * where, return_index=True)
        areas = np.bincount(self.pieces.ravel())
        firsts = firsts[(numbers > 0) & (areas[numbers] >= SPECK * areas[1:].max())]
        places = np.column_stack(np.unravel_index(firsts, where.shape))
        return (places[:, ::-1] + 0.5) * self.step + self.box[:2] - 0.5

    def mask_of(self, part: "Section") -> np.ndarray:
        """Return where one of the `parts` lies."""
        return np.isin(self.pieces, np.unique(part.pieces[part.solid]))

    def axes(self, step: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the level-0 x and y of the middles of pixels of `step` that cover the box."""
        x, y = ((np.arange(math.ceil(side / step)) + 0.5) * step for side in self.box[2:])
        return self.box[0] + x - 0.5, self.box[1] + y - 0.5

    def grid(self, step: float) -> np.ndarray:
        return np.stack(np.meshgrid(*self.axes(step)), axis=-1)

    def sample(self, xy: np.ndarray, step: float, image: str = "density") -> np.ndarray:
        """Return one of the images at a (rows, columns, 2) grid of level-0 points that lie `step` apart."""
        level = max(0, round(2 * math.log2(step / self.step)))
        if (image, level) not in self._shrunk:
            size = [max(1, round(side / 2 ** (level / 2))) for side in self.tissue.shape[::-1]]
            full = getattr(self, image).astype(np.float32)
            self._shrunk[image, level] = cv2.resize(full, size, interpolation=cv2.INTER_AREA)
        shrunk = self._shrunk[image, level]
        per_pixel = np.divide(shrunk.shape[::-1], self.box[2:])
        x, y = (((xy[..., i] + (0.5 - self.box[i])) * per_pixel[i] - 0.5).astype(np.float32) for i in (0, 1))
        return cv2.remap(shrunk, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    def covers(self, xy: np.ndarray) -> np.ndarray:
        left, top, width, height = self.box
        x, y = xy[..., 0] + 0.5, xy[..., 1] + 0.5
        return (x >= left) & (x <= left + width) & (y >= top) & (y <= top + height)

    def _density(self, channels: np.ndarray) -> np.ndarray:
        return np.sqrt(cv2.transform(absorbance(self.pixels, self.glass), channels[None]).clip(0) + 0.02)

    def _seen_as(self, density: np.ndarray) -> "Section":
        other = copy.copy(self)
        other.density = density
        other._shrunk = {}
        return other

    def _alone(self, group: np.ndarray) -> "Section":
        left, top, width, height = cv2.boundingRect(group.view(np.uint8))
        margin = round(MARGIN * max(width, height))
        rows = slice(max(top - margin, 0), top + height + margin)
        columns = slice(max(left - margin, 0), left + width + margin)
        others = ndimage.binary_dilation((self.solid & ~group)[rows, columns], iterations=2)
        other = self._seen_as(np.where(others, self.density.min(), self.density[rows, columns]))
        for name in ("tissue", "solid", "pieces"):
            setattr(other, name, getattr(self, name)[rows, columns] * group[rows, columns])
        other.pixels = self.pixels[rows, columns]
        x, y = self.box[0] + columns.start * self.step, self.box[1] + rows.start * self.step
        other.box = x, y, other.solid.shape[1] * self.step, other.solid.shape[0] * self.step
        return other

    def _read(self, box: Bounds) -> None:
        """Steps are powers of two, so that the pixels coincide with those of a stored level."""
        self.step = 2 ** max(0, math.ceil(math.log2(max(box[2:]) / LONGEST)))
        left, top = (int(box[i] // self.step) * self.step for i in (0, 1))
        width, height = (max(1, int(side // self.step)) for side in box[2:])
        self.box: Bounds = (left, top, width * self.step, height * self.step)
        self.pixels = self.slide.pyramid.read((top, left), (height, width), (self.step, self.step))
        self.pixels[unscanned(self.pixels)] = WHITE

    def _around_tissue(self) -> Bounds:
        stats = cv2.connectedComponentsWithStats(_closed(self.tissue).view(np.uint8))[2][1:]
        pieces = stats[stats[:, cv2.CC_STAT_AREA] >= SPECK * stats[:, cv2.CC_STAT_AREA].max()]
        low, high = pieces[:, :2].min(axis=0), (pieces[:, :2] + pieces[:, 2:4]).max(axis=0)
        margin = MARGIN * (high - low).max()
        low = np.maximum((low - margin) * self.step, 0)
        high = np.minimum((high + margin) * self.step, self.slide.shape[::-1])
        return (low[0], low[1], high[0] - low[0], high[1] - low[1])


def _closed(tissue: np.ndarray) -> np.ndarray:
    """Return the tissue with its gaps and holes filled: all that lies within its outline."""
    side = max(tissue.shape) // 120 * 2 + 1
    closed = cv2.morphologyEx(tissue.view(np.uint8), cv2.MORPH_CLOSE, np.ones((side, side), np.uint8))
    glass = ndimage.label(np.pad(closed == 0, 1, constant_values=True))[0]
    return (glass != 1)[1:-1, 1:-1]
