"""First guesses: every rotation, both mirrorings and a range of scales, each at its best shift."""

import math
from collections.abc import Iterable

import cv2
import numpy as np
from scipy import fft

from napari_msdamil.ihc.registration.structure import structure
from napari_msdamil.ihc.registration.warp import Warp
from napari_msdamil.ihc.section import Section

DIAGONAL = 100
"""Pixels across the H&E. One turn of `TURNS` then moves its corners by less than its structure's size."""
TURNS = 48
SCALE_STEP = 1.1
NEAR_SCALES, FAR_SCALES = range(-4, 3), (*range(-11, -4), *range(3, 9))
WIDEST = 4 * DIAGONAL


def scales_around(he: Section, ihc: Section, steps: Iterable[int]) -> list[float]:
    """Return IHC pixels per H&E pixel, around the scale that gives both tissues the same area."""
    return [ihc.size / he.size * SCALE_STEP**step for step in steps]


def first_guesses(he: Section, ihc: Section, scales: Iterable[float], count: int) -> list[Warp]:
    """Return the best distinct similarity transforms, by cross-correlation of coarse structure."""
    step = math.hypot(*he.box[2:]) / DIAGONAL
    turns, turned = _turned(he, step)
    middle = np.add(he.box[:2], np.divide(he.box[2:], 2)) - 0.5
    scored = []
    for scale in scales:
        if not DIAGONAL / 8 <= max(ihc.box[2:]) / (step * scale) <= WIDEST:
            continue
        grid = ihc.grid(step * scale)
        image = _coarse(ihc, grid, step * scale)
        for turn, (score, place) in zip(turns, _best_shifts(image, turned), strict=True):
            linear = scale * turn
            shift = grid[0, 0] + place * step * scale - linear @ middle
            scored.append((score, Warp(np.column_stack([linear, shift]))))
    return _distinct([warp for _, warp in sorted(scored, key=lambda each: -each[0])], he, count)


def _coarse(section: Section, grid: np.ndarray, step: float) -> np.ndarray:
    return structure(section.sample(grid, step), section.covers(grid), 1.0, 5.0)


def _turned(he: Section, step: float) -> tuple[list[np.ndarray], np.ndarray]:
    """Return each rotation and reflection, and the H&E under it, about the middle of a square."""
    image = _coarse(he, he.grid(step), step)
    middle = np.divide(he.box[2:], 2 * step) - 0.5
    turns = [
        np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]) * (flip, 1)
        for flip in (1, -1)
        for angle in np.arange(TURNS) * 2 * math.pi / TURNS
    ]
    moves = [np.column_stack([turn, DIAGONAL // 2 - turn @ middle]) for turn in turns]
    return turns, np.stack([cv2.warpAffine(image, move, (DIAGONAL, DIAGONAL)) for move in moves])


def _best_shifts(image: np.ndarray, templates: np.ndarray) -> list[tuple[float, np.ndarray]]:
    """Return each template's highest correlation, and the (x, y) of the image where its middle then lies."""
    half = DIAGONAL // 2
    shape = [fft.next_fast_len(max(side + half, DIAGONAL), real=True) for side in image.shape]
    spectra = fft.rfft2(templates, shape).conj() * fft.rfft2(image, shape)
    scores = fft.irfft2(spectra, shape).reshape(len(templates), -1)
    places = np.column_stack(np.unravel_index(scores.argmax(axis=1), shape)) + half
    margin = np.subtract(shape, image.shape) // 2
    return list(zip(scores.max(axis=1), ((places + margin) % shape - margin)[:, ::-1], strict=True))


def _distinct(warps: list[Warp], he: Section, count: int) -> list[Warp]:
    left, top, width, height = he.box
    corners = np.array([(left + i * width, top + j * height) for i in (0, 1) for j in (0, 1)])
    kept: list[Warp] = []
    for warp in warps:
        near = 0.1 * math.hypot(width, height) * warp.scale
        if all(np.abs(warp.map_points(corners) - each.map_points(corners)).max() > near for each in kept):
            kept.append(warp)
        if len(kept) == count:
            break
    return kept
