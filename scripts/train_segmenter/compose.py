"""Training patches: pieces of the labelled images and of glass, joined along irregular borders."""

from dataclasses import dataclass

import augment
import cv2
import numpy as np
from data import IS_GLASS, IS_TUMOR, Labelled

from napari_msdamil.segmentation.masks import TOKEN_CELLS
from napari_msdamil.segmentation.network import SCALE, SIDE, TOKENS

SHARES = {
    "tissue_classes": 0.27,
    "lung": 0.23,
    "colon": 0.19,
    "breast": 0.13,
    "lymph_node": 0.12,
    "oral": 0.06,
}
OUTLINED_SHARES = {"lung": 0.6, "breast": 0.17, "lymph_node": 0.12, "colon": 0.06, "oral": 0.05}
"""The sources in which tumor has real borders, unlike the tiles."""
PATCHWORK_STEP = 75
"""The distance, in pixels, between the middles of the small tiles that are joined into a patch."""


@dataclass(frozen=True)
class Patch:
    pixels: np.ndarray
    allowed: np.ndarray
    sources: set[str]
    for_validation: bool

    @property
    def allowed_in_cells(self) -> np.ndarray:
        return cv2.resize(self.allowed, (TOKENS * TOKEN_CELLS,) * 2, interpolation=cv2.INTER_NEAREST_EXACT)


class Composer:
    """Makes two kinds of patch: `mixed` teaches what tissue is, and `outlined` where tumor ends."""

    def __init__(self, images: list[Labelled]) -> None:
        self._images = images
        self._sources = np.array([each.source for each in images])
        self._for_validation = np.array([each.for_validation for each in images])
        self._weights = self._shared_out(SHARES)
        self._outlined = self._shared_out(OUTLINED_SHARES)

    def mixed(self, rng: np.random.Generator) -> Patch:
        """Return one piece or two, in one stain, and at times beside glass."""
        first = self._draw(rng, self._weights)
        stain = first.stain if rng.random() < 0.35 else self._draw(rng, self._weights).stain
        pixels, allowed = _piece(first, stain, rng)
        sources = {first.source}
        if rng.random() < (0.6 if first.allowed.ndim == 0 else 0.3):
            among = self._for_validation == first.for_validation
            if rng.random() < 0.6:
                among &= self._sources == first.source
            second = self._draw(rng, self._weights * among)
            pixels, allowed = _join((pixels, allowed), _piece(second, stain, rng), _blob(rng), rng)
            sources.add(second.source)
        if rng.random() < 0.25:
            pixels, allowed = _join((pixels, allowed), _glass(rng), _beyond_edge(rng), rng)
        pixels = augment.rescan(augment.restain(pixels, rng), rng)
        return Patch(pixels, allowed, sources, first.for_validation)

    def outlined(self, rng: np.random.Generator) -> Patch:
        """Return one piece, mostly near its own stain, and at times with cords of tumor laid over it."""
        first = self._draw(rng, self._outlined)
        stain = first.stain if rng.random() < 0.7 else self._draw(rng, self._weights).stain
        pixels, allowed = _piece(first, stain, rng)
        if rng.random() < 0.7 and np.mean(allowed == IS_TUMOR) < 0.4:
            among = (self._sources == first.source) & (self._for_validation == first.for_validation)
            pieces = [_piece(self._draw(rng, self._outlined * among), stain, rng) for _ in range(3)]
            tumor = max(pieces, key=lambda piece: np.mean(piece[1] == IS_TUMOR))
            pixels, allowed = _join((pixels, allowed), tumor, _cords(tumor[0], rng), rng)
        if rng.random() < 0.6:
            pixels = augment.restain(pixels, rng)
        return Patch(augment.rescan(pixels, rng), allowed, {first.source}, first.for_validation)

    def _shared_out(self, shares: dict[str, float]) -> np.ndarray:
        """Return how often each image is drawn, if its source is to have this share."""
        weights = np.array([each.weight for each in self._images])
        for source in set(self._sources):
            weights[self._sources == source] *= shares.get(source, 0) / weights[self._sources == source].sum()
        return weights

    def _draw(self, rng: np.random.Generator, weights: np.ndarray) -> Labelled:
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


def _noise(waves: int, rng: np.random.Generator, across: int | None = None) -> np.ndarray:
    coarse = rng.standard_normal((waves, across or waves), np.float32)
    return cv2.resize(coarse, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)


def _blob(rng: np.random.Generator) -> np.ndarray:
    field = _noise(rng.integers(2, 6), rng) + 0.2 * _noise(12, rng)
    return field > np.quantile(field[::8, ::8], rng.uniform(0.35, 0.75))


def _cords(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return winding cords or small nests, one to a few cells wide, whose edges go around the nuclei."""
    field = _noise(rng.integers(4, 9), rng, across=rng.integers(4, 12))
    if rng.random() < 0.6:
        field = 0.5 * _noise(4, rng) - 2 * np.abs(field)
    light = cv2.GaussianBlur(pixels[..., 0].astype(np.float32), (0, 0), 3)
    field = cv2.GaussianBlur(field - 0.4 * light / (light.std() + 1), (0, 0), 2.5)
    return field > np.quantile(field[::4, ::4], rng.uniform(0.6, 0.85))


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
