"""The plan of a piece of synthetic tissue, which its serial sections share. Points are (x, y) in µm."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from napari_msdamil.core.maps import GLASS, OTHER, STROMA, TUMOR

CELL = 2.0


@dataclass(frozen=True)
class Gland:
    centre: np.ndarray
    radius: float
    stretch: np.ndarray

    def ring(self, share: float, turns: np.ndarray) -> np.ndarray:
        """Return points at these angles, `share` of the way from the centre to the edge."""
        return self.centre + share * self.radius * np.c_[np.cos(turns), np.sin(turns)] @ self.stretch

    def outline(self, share: float = 1.0) -> np.ndarray:
        return self.ring(share, np.linspace(0, 2 * np.pi, 40, endpoint=False))


@dataclass(frozen=True)
class Anatomy:
    """Arrays in cells of 2 µm: the true mask, the fibres' direction, and how inflamed the stroma is."""

    truth: np.ndarray
    direction: np.ndarray
    inflamed: np.ndarray
    glands: list[Gland]

    @property
    def size(self) -> np.ndarray:
        return np.array(self.truth.shape[::-1]) * CELL


def value_at(field: np.ndarray, points: np.ndarray) -> np.ndarray:
    x, y = (points / CELL).astype(int).T
    return field[y.clip(0, field.shape[0] - 1), x.clip(0, field.shape[1] - 1)]


def smooth_noise(rng: np.random.Generator, shape: tuple[int, ...], grain: float) -> np.ndarray:
    """Return noise with a deviation near 1, whose bumps are `grain` elements wide."""
    coarse = rng.standard_normal([int(side / grain) + 2 for side in shape[:2]], np.float32)
    return cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC)


def scatter(rng: np.random.Generator, size: np.ndarray, spacing: float, jitter: float) -> np.ndarray:
    """Return the points of a hexagonal grid, each moved by up to `jitter` spacings."""
    x, y = np.meshgrid(np.arange(0, size[0], spacing), np.arange(0, size[1], spacing * 0.87))
    x[::2] += spacing / 2
    points = np.c_[x.ravel(), y.ravel()]
    return points + rng.uniform(-jitter, jitter, points.shape) * spacing


def plan_tissue(rng: np.random.Generator, extent: tuple[float, float], invaded: float) -> Anatomy:
    """Return tissue on glass of `extent`, (height, width) in µm, with tumor nests in a share of it."""
    shape = round(extent[0] / CELL), round(extent[1] / CELL)
    tissue = _outline(rng, shape)
    zone = smooth_noise(rng, shape, 280) + 0.2 * smooth_noise(rng, shape, 60)
    zone -= np.quantile(zone[tissue], 1 - invaded) if invaded else np.inf
    nests = smooth_noise(rng, shape, 30) + 0.35 * smooth_noise(rng, shape, 11) + np.minimum(6 * zone, 0.45)
    truth = np.where(tissue, STROMA, GLASS).astype(np.uint8)
    truth[ndimage.binary_opening(tissue & (nests > 0), iterations=3)] = TUMOR
    glands = _glands(rng, truth, (zone < 0) & (smooth_noise(rng, shape, 130) > -0.6))
    for gland in glands:
        cv2.fillPoly(truth, [np.rint(gland.outline() / CELL).astype(np.int32)], OTHER)
    direction = 1.1 * smooth_noise(rng, shape, 110) + rng.uniform(0, np.pi)
    return Anatomy(truth, direction, smooth_noise(rng, shape, 70), glands)


def _outline(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """A lobed piece with a few holes, clear of the slide's edge."""
    y, x = np.ix_(*(np.linspace(-1, 1, side, dtype=np.float32) for side in shape))
    lobes = 0.07 * smooth_noise(rng, shape, max(shape) / 5) + 0.012 * smooth_noise(rng, shape, 18)
    inside = (np.abs(y) ** 2.6 + np.abs(x) ** 2.6) ** (1 / 2.6) + np.abs(lobes + 0.07) < 0.98
    return inside & (smooth_noise(rng, shape, 45) < 2.0)


def _glands(rng: np.random.Generator, truth: np.ndarray, allowed: np.ndarray) -> list[Gland]:
    room = ndimage.distance_transform_edt(truth == STROMA) * CELL * allowed
    centres = scatter(rng, np.array(truth.shape[::-1]) * CELL, 98, 0.1)
    glands = []
    for centre in centres[value_at(room, centres) > 44]:
        turn = rng.uniform(0, np.pi)
        long = rng.uniform(1, 1.16)
        rotation = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
        glands.append(Gland(centre, rng.uniform(29, 38), np.diag([long, 1 / long]) @ rotation))
    return glands
