"""Training patches: pieces of the labelled images and of glass, joined along irregular borders."""

from dataclasses import dataclass

import augment
import cv2
import numpy as np
from data import IS_GLASS, Labelled

from napari_msdamil.segmentation.network import SCALE, SIDE

SHARES = {
    "tissue_classes": 0.27,
    "lung": 0.23,
    "colon": 0.19,
    "breast": 0.13,
    "lymph_node": 0.12,
    "oral": 0.06,
}
PATCHWORK_STEP = 75
"""The distance, in pixels, between the middles of the small tiles that are joined into a patch."""


@dataclass(frozen=True)
class Patch:
    pixels: np.ndarray
    allowed: np.ndarray
    sources: set[str]
    for_validation: bool


class Composer:
    def __init__(self, images: list[Labelled]) -> None:
        self._images = images
        self._sources = np.array([each.source for each in images])
        self._for_validation = np.array([each.for_validation for each in images])
        self._weights = np.array([each.weight for each in images])
        for source, share in SHARES.items():
            self._weights[self._sources == source] *= share / self._weights[self._sources == source].sum()

    def patch(self, rng: np.random.Generator) -> Patch:
        """Return one piece or two, in one stain, and at times beside glass."""
        first = self._draw(rng)
        stain = first.stain if rng.random() < 0.35 else self._draw(rng).stain
        pixels, allowed = _piece(first, stain, rng)
        sources = {first.source}
        if rng.random() < (0.6 if first.allowed.ndim == 0 else 0.3):
            among = self._for_validation == first.for_validation
            if rng.random() < 0.6:
                among &= self._sources == first.source
            second = self._draw(rng, among)
            pixels, allowed = _join((pixels, allowed), _piece(second, stain, rng), _blob(rng), rng)
            sources.add(second.source)
        if rng.random() < 0.25:
            pixels, allowed = _join((pixels, allowed), _glass(rng), _beyond_edge(rng), rng)
        pixels = augment.rescan(augment.restain(pixels, rng), rng)
        return Patch(pixels, allowed, sources, first.for_validation)

    def _draw(self, rng: np.random.Generator, among: np.ndarray | bool = True) -> Labelled:
        weights = self._weights * among
        return self._images[rng.choice(len(weights), p=weights / weights.sum())]


Piece = tuple[np.ndarray, np.ndarray]


def _piece(image: Labelled, stain: np.ndarray, rng: np.random.Generator) -> Piece:
    step = SCALE / image.mpp * np.exp(rng.uniform(-0.3, 0.3))
    pixels, allowed = (_patchwork if image.allowed.ndim == 0 else _crop)(image, step, rng)
    return augment.stain_like(pixels, image.stain, stain), allowed


def _axes(step: float, rng: np.random.Generator) -> np.ndarray:
    angle = rng.uniform(0, 2 * np.pi)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    return turn * step * [1, rng.choice([-1, 1])]


def _warp(image: np.ndarray, axes: np.ndarray, origin: np.ndarray, interpolation: int) -> np.ndarray:
    flags = interpolation | cv2.WARP_INVERSE_MAP
    matrix = np.column_stack([axes, origin])
    return cv2.warpAffine(image, matrix, (SIDE, SIDE), flags=flags, borderMode=cv2.BORDER_REFLECT)


def _resampled(pixels: np.ndarray, axes: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """Shrink first, by averaging as a slide's reader does, so that the warp does not alias."""
    shrink = min(1.0, 1.2 / np.linalg.norm(axes[0]))
    small = cv2.resize(pixels, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    return _warp(small, axes * shrink, (origin + 0.5) * shrink - 0.5, cv2.INTER_CUBIC)


def _crop(image: Labelled, step: float, rng: np.random.Generator) -> Piece:
    """Return a turned and rescaled crop. The image is mirrored beyond its edges."""
    size = np.array(image.allowed.shape[::-1])
    inset = np.minimum(SIDE * step / 2.5, size / 2)
    axes = _axes(step, rng)
    origin = rng.uniform(inset, size - inset) - axes.sum(axis=1) * SIDE / 2
    return _resampled(image.pixels, axes, origin), _warp(image.allowed, axes, origin, cv2.INTER_NEAREST)


def _patchwork(image: Labelled, step: float, rng: np.random.Generator) -> Piece:
    """Return small tiles of one class, each turned, that meet along winding borders."""
    starts = np.arange(PATCHWORK_STEP / 2, SIDE, PATCHWORK_STEP)
    middles = np.stack(np.meshgrid(starts, starts), axis=-1).reshape(-1, 2)
    middles += rng.uniform(-0.3, 0.3, middles.shape) * PATCHWORK_STEP
    rows, columns = np.indices((SIDE, SIDE), np.float32) + 6 * np.array([_noise(10, rng), _noise(10, rng)])
    nearest = np.argmin([(columns - x) ** 2 + (rows - y) ** 2 for x, y in middles.tolist()], axis=0)
    pixels = np.empty((SIDE, SIDE, 3), np.uint8)
    for index, middle in enumerate(middles):
        tile, axes = rng.choice(image.pixels), _axes(step, rng)
        turned = _resampled(tile, axes, len(tile) / 2 - axes @ middle)
        cv2.copyTo(turned, (nearest == index).view(np.uint8), pixels)
    return pixels, np.full((SIDE, SIDE), image.allowed)


def _noise(waves: int, rng: np.random.Generator) -> np.ndarray:
    return cv2.resize(
        rng.standard_normal((waves, waves), np.float32), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC
    )


def _blob(rng: np.random.Generator) -> np.ndarray:
    field = _noise(rng.integers(2, 6), rng) + 0.2 * _noise(12, rng)
    return field > np.quantile(field[::8, ::8], rng.uniform(0.35, 0.75))


def _beyond_edge(rng: np.random.Generator) -> np.ndarray:
    """Return one side of a section's ragged edge, or of an image's straight one."""
    ramp = np.rot90(np.indices((SIDE, SIDE))[0] / SIDE, rng.integers(4))
    if rng.random() < 0.25:
        return ramp > rng.uniform(0.15, 0.9)
    return ramp + 0.2 * _noise(3, rng) + 0.04 * _noise(14, rng) > rng.uniform(0.15, 0.9)


def _glass(rng: np.random.Generator) -> Piece:
    pixels = rng.normal(rng.uniform(230, 262), rng.uniform(0, 2), (SIDE, SIDE, 1)).repeat(3, axis=2)
    return pixels.clip(0, 255).astype(np.uint8), np.full((SIDE, SIDE), IS_GLASS, np.uint8)


def _join(first: Piece, second: Piece, where: np.ndarray, rng: np.random.Generator) -> Piece:
    share = cv2.GaussianBlur(where.astype(np.float32), (0, 0), rng.uniform(0.5, 2.5))
    return cv2.blendLinear(first[0], second[0], 1 - share, share), np.where(where, second[1], first[1])
