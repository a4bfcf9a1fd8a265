"""One cut through synthetic tissue: how much haematoxylin and eosin each pixel takes up."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from napari_msdamil.core.maps import GLASS, STROMA, TUMOR
from napari_msdamil.demo.anatomy import Anatomy, Gland, scatter, smooth_noise, value_at

SUBPIXEL_BITS = 3
TURNS = np.linspace(0, 2 * np.pi, 10, endpoint=False)
Uptake = tuple[float, float]
"""Haematoxylin and eosin, from 0 to 255."""


class Drawing:
    """Each drawing of one anatomy has the same glands and nests, and cells of its own."""

    def __init__(self, anatomy: Anatomy, mpp: float, rng: np.random.Generator) -> None:
        self._anatomy = anatomy
        self._mpp = mpp
        self._rng = rng
        self._size = tuple(np.rint(anatomy.size / mpp).astype(int))
        self._canvas = np.tile(np.array([10, 95, 0], np.uint8), (self._size[1], self._size[0], 1))

    def cut(self) -> np.ndarray:
        """Return haematoxylin, eosin, and the cytoplasm of tumor cells, as three uint8 channels."""
        self._fibres()
        self._stromal_cells()
        self._nests()
        for gland in self._anatomy.glands:
            self._gland(gland)
        self._canvas[self._region(GLASS)] = 0
        grain = 1 + 0.16 * smooth_noise(self._rng, self._canvas.shape, max(0.9 / self._mpp, 1))
        grain += 0.07 * smooth_noise(self._rng, self._canvas.shape, 25 / self._mpp)
        grainy = cv2.multiply(self._canvas, cv2.merge([grain] * 3), dtype=cv2.CV_8U)
        return cv2.GaussianBlur(grainy, (3, 3), 0.35 / self._mpp)

    def _fibres(self) -> None:
        for uptake, spacing, width in (((14, 150), 9, 1.4), ((8, 60), 11, 1), ((1, 12), 17, 0.9)):
            path = [self._points(STROMA, spacing, 0.5)]
            wave = self._rng.uniform(0, 2 * np.pi, len(path[0]))
            for step in range(8):
                turn = value_at(self._anatomy.direction, path[-1]) + 0.4 * np.sin(wave + 1.3 * step)
                path.append(path[-1] + 4 * np.c_[np.cos(turn), np.sin(turn)])
            self._lines(np.stack(path, axis=1), uptake, width)

    def _stromal_cells(self) -> None:
        spindles = self._points(STROMA, 21, 0.5)
        self._blobs(spindles, 5.5, 1.3, value_at(self._anatomy.direction, spindles), (150, 60))
        cells = self._points(STROMA, 6.5, 0.4)
        chance = 0.03 + np.clip(value_at(self._anatomy.inflamed, cells) - 0.7, 0, 0.8)
        self._blobs(cells[self._rng.random(len(cells)) < chance], 2.4, 2.2, 0, (215, 50))
        for vessel in self._points(STROMA, 170, 0.5):
            self._blobs(vessel[None], 13, 9, self._rng.uniform(0, np.pi), (0, 8))
            self._blobs(vessel + self._rng.normal(0, 3.6, (9, 2)), 2.6, 2.2, 0, (0, 250))

    def _nests(self) -> None:
        """Solid sheets of crowded cells with large, uneven nuclei and nucleoli."""
        nests = self._region(TUMOR)
        self._canvas[nests] = (44, 84, 255)
        edges = cv2.findContours(nests.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
        cv2.drawContours(self._canvas, edges, -1, (6, 35), self._pixels(1.2), cv2.LINE_AA)
        cells = self._points(TUMOR, 11.5, 0.3)
        radius = self._rng.lognormal(1.45, 0.18, len(cells))
        turn = self._rng.uniform(0, np.pi, len(cells))
        self._blobs(cells, radius * 1.15, radius * 0.85, turn, (175, 70))
        vesicular = self._rng.random(len(cells)) < 0.75
        cells, radius, turn = cells[vesicular], radius[vesicular], turn[vesicular]
        self._blobs(cells, radius * 1.15 - 1, radius * 0.85 - 1, turn, (112, 55))
        self._blobs(cells + self._rng.normal(0, 0.7, cells.shape), 0.8, 0.7, 0, (210, 130))
        self._blobs(self._points(TUMOR, 75, 0.5), 8, 6, 0.5, (3, 18))

    def _gland(self, gland: Gland) -> None:
        """One orderly row of cells with small basal nuclei, around a lumen."""
        self._fill(gland.outline(), (32, 78))
        turns = np.linspace(0, 2 * np.pi, int(gland.radius * 1.05), endpoint=False)
        turns += self._rng.normal(0, 0.03, len(turns))
        outwards = np.arctan2(*(gland.ring(1, turns) - gland.centre).T[::-1])
        self._lines(np.stack([gland.ring(0.3, turns), gland.ring(1, turns)], axis=1), (42, 105), 0.5)
        mucous = self._rng.random(len(turns)) < 0.33
        self._blobs(gland.ring(0.53, turns[mucous]), 6, 3, outwards[mucous], (12, 18))
        nuclei = gland.ring(0.85, turns) + self._rng.normal(0, 0.6, (len(turns), 2))
        self._blobs(nuclei, 3.5, 1.7, outwards, (170, 60))
        self._fill(gland.outline(self._rng.uniform(0.2, 0.36)), (1, 5))

    def _region(self, kind: int) -> np.ndarray:
        soft = cv2.GaussianBlur((self._anatomy.truth == kind).astype(np.uint8) * 255, (5, 5), 1)
        return cv2.resize(soft, self._size, interpolation=cv2.INTER_LINEAR) > 127

    def _points(self, kind: int, spacing: float, jitter: float) -> np.ndarray:
        points = scatter(self._rng, self._anatomy.size, spacing, jitter)
        return points[value_at(self._anatomy.truth, points) == kind]

    def _blobs(
        self, centres: np.ndarray, long: ArrayLike, short: ArrayLike, turn: ArrayLike, uptake: Uptake
    ) -> None:
        """Draw uneven ellipses, whose size and shade vary."""
        count = len(centres)
        uneven = self._rng.normal(1, 0.05, (count, 10)) * self._rng.normal(1, 0.08, (count, 1))
        long, short, turn = (np.reshape(each, (-1, 1)) for each in (long, short, turn))
        rim = uneven * (long * np.cos(TURNS) + 1j * short * np.sin(TURNS)) * np.exp(1j * turn)
        corners = self._fixed(centres[:, None] + np.stack([rim.real, rim.imag], axis=-1))
        for polygon, shade in zip(corners, self._rng.uniform(0.8, 1.15, count), strict=True):
            cv2.fillConvexPoly(self._canvas, polygon, (uptake[0] * shade, uptake[1]), shift=SUBPIXEL_BITS)

    def _fill(self, outline: np.ndarray, uptake: Uptake) -> None:
        cv2.fillConvexPoly(self._canvas, self._fixed(outline), uptake, cv2.LINE_AA, SUBPIXEL_BITS)

    def _lines(self, paths: np.ndarray, uptake: Uptake, width: float) -> None:
        lines = list(self._fixed(paths))
        cv2.polylines(self._canvas, lines, False, uptake, self._pixels(width), cv2.LINE_8, SUBPIXEL_BITS)

    def _pixels(self, length: float) -> int:
        return max(1, round(length / self._mpp))

    def _fixed(self, points: np.ndarray) -> np.ndarray:
        return np.rint(points / self._mpp * 2**SUBPIXEL_BITS).astype(np.int32)
