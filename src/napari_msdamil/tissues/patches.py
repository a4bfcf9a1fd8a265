"""The pixels that a model sees: a grid's patches after colour normalisation, masking and augmentation."""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from napari_msdamil.core.keys import digest, random_from
from napari_msdamil.core.maps import Map
from napari_msdamil.slides.slide import Slide
from napari_msdamil.tissues.augment import other_lab
from napari_msdamil.tissues.grid import Grid

VERSION = 2
"""Part of every key. Raise it with any change to the pixels that this module returns."""
OPENING = np.ones((5, 5), np.uint8)


@dataclass(frozen=True, eq=False)
class Patches(ABC):
    """One scale's patches of a slide, whether they are cut from its pixels or another program encoded them.

    `colour` is a 3x4 affine map of RGB, and all outside the boolean map `keep` is filled black.

    `variant` 0 is the slide as it is. Every other is a fixed, random imitation of another laboratory.
    """

    grid: Grid
    _: KW_ONLY
    colour: np.ndarray | None = None
    keep: Map | None = None
    variant: int = 0

    def __len__(self) -> int:
        return len(self.grid)

    def take(self, indices: np.ndarray) -> Self:
        return replace(self, grid=self.grid.take(indices))

    def squares(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the middle and the side, in µm, of the tissue that each patch shows."""
        return self.grid.centres(), np.full(len(self), self.grid.length)

    @property
    @abstractmethod
    def path(self) -> Path:
        """The file that they come from."""

    @property
    @abstractmethod
    def key(self) -> str:
        """Changes with anything that changes the patches."""

    @abstractmethod
    def sample(self, count: int) -> np.ndarray:
        """Return the sorted indices of at most `count` patches. A sample holds every smaller one."""

    @abstractmethod
    def __getitem__(self, indices: np.ndarray) -> np.ndarray:
        """Return RGB uint8 pixels, (n, size, size, 3)."""


@dataclass(frozen=True, eq=False)
class SlidePatches(Patches):
    """Patches that are cut from a slide's pixels. No variant moves a patch onto the boolean map `removed`."""

    slide: Slide
    removed: Map | None = None

    @property
    def path(self) -> Path:
        return self.slide.path

    @cached_property
    def lattice_key(self) -> str:
        """Changes with anything that changes the pixels of a given cell."""
        lattice = float(self.grid.scale), self.grid.size, float(self.grid.stride)
        avoided = [self.removed] if self.variant and self.removed else []
        return digest(
            VERSION, self.slide.pixels_key, *lattice, self.colour, self.keep, self.variant, *avoided
        )

    @cached_property
    def key(self) -> str:
        return digest(self.lattice_key, self.slide.key, self.grid.cells)

    def sample(self, count: int) -> np.ndarray:
        """Return the sorted indices of at most `count` patches.

        Each cell of the lattice has a fixed, random rank. So a sample holds every smaller one, and another
        region or tissue mask keeps the patches that it can.
        """
        ranks = random_from(self.slide.fingerprint, self.variant).random(self.grid.shape)
        return np.sort(np.argsort(ranks[*self.grid.cells.T])[:count])

    def __getitem__(self, indices: np.ndarray) -> np.ndarray:
        grid = self.grid
        cells = grid.cells[indices]
        if self.variant:
            return np.stack([self._varied(row, column) for row, column in cells.tolist()])
        corners = (cells + 0.5) * grid.stride - grid.size * grid.scale / 2
        pixels = self.slide.read_many(corners, (grid.size, grid.size), grid.scale)
        self._normalise(pixels.reshape(-1, grid.size, 3))
        for patch, corner in zip(pixels, corners, strict=True):
            self._mask(patch, corner, grid.scale)
        return pixels

    def squares(self) -> tuple[np.ndarray, np.ndarray]:
        centres, sides = super().squares()
        for at, (row, column) in enumerate(self.grid.cells.tolist() if self.variant else ()):
            centres[at], scale, _ = self._moved(row, column)
            sides[at] = self.grid.size * scale
        return centres, sides

    def _moved(self, row: int, column: int) -> tuple[np.ndarray, float, np.random.Generator]:
        """Return a variant's middle and scale, and the random numbers for the rest of it."""
        size = self.grid.size
        scale = self.grid.scale
        random = random_from(self.slide.fingerprint, float(scale), self.variant, row, column)
        middle = np.add((row, column), 0.5) * self.grid.stride + random.uniform(-0.25, 0.25, 2) * size * scale
        scale *= float(np.exp(random.uniform(-0.3, 0.3)))  # another laboratory's tissue and optics
        if self.removed and self.removed.touched_by(middle[None], size * scale)[0]:
            middle = np.add((row, column), 0.5) * self.grid.stride
            scale = self.grid.scale
        return middle, scale, random

    def _varied(self, row: int, column: int) -> np.ndarray:
        size = self.grid.size
        middle, scale, random = self._moved(row, column)
        corner = middle - size * scale / 2
        pixels = self.slide.read(tuple(corner), (size, size), scale)
        self._normalise(pixels)
        pixels = other_lab(pixels, random)
        self._mask(pixels, corner, scale)
        return np.rot90(pixels, int(random.integers(4)))

    def _normalise(self, pixels: np.ndarray) -> None:
        if self.colour is not None:
            cv2.transform(pixels, self.colour, pixels)

    def _mask(self, pixels: np.ndarray, corner: np.ndarray, scale: float) -> None:
        if self.keep is not None:
            steps = (np.arange(len(pixels)) + 0.5) * scale
            kept = self.keep.at(corner[0] + steps[:, None], corner[1] + steps).view(np.uint8)
            pixels[:] = cv2.bitwise_and(pixels, pixels, mask=cv2.morphologyEx(kept, cv2.MORPH_OPEN, OPENING))
