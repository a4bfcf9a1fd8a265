"""Small blocks of the H&E, looked for around the place where a warp puts them on the IHC."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from napari_msdamil.ihc.registration.structure import structure
from napari_msdamil.ihc.registration.warp import Warp, fit_affine, fit_bent
from napari_msdamil.ihc.section import Section

CELL = 8
FEWEST_BLOCKS = 6


@dataclass(frozen=True)
class Matches:
    """The correlation of n blocks, at `points` of the H&E, for each shift by whole pixels of `step`."""

    points: np.ndarray
    scores: np.ndarray  # (n, 2 * reach + 1, 2 * reach + 1)
    step: float

    def best(self, near: np.ndarray | None = None, penalty: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """Return each block's best (x, y) shift in level-0 pixels, and its correlation.

        With `near`, a shift loses `penalty` for each squared pixel of its distance from there.
        """
        count, side, _ = self.scores.shape
        scores = self.scores
        offsets = np.arange(side, dtype=np.float32) - side // 2
        if near is not None:
            across, down = penalty * (offsets - near.T[..., None].astype(np.float32) / self.step) ** 2
            scores = scores - across[:, None, :] - down[:, :, None]
        row, column = np.divmod(scores[:, 1:-1, 1:-1].reshape(count, -1).argmax(axis=1), side - 2)
        each = np.arange(count)[:, None]
        x = offsets[column + 1] + _vertex(scores[each, row[:, None] + 1, column[:, None] + range(3)])
        y = offsets[row + 1] + _vertex(scores[each, row[:, None] + range(3), column[:, None] + 1])
        return np.column_stack([x, y]) * self.step, self.scores[each[:, 0], row + 1, column + 1]


def match_blocks(
    fixed: np.ndarray, moved: np.ndarray, he: Section, step: float, reach: int, cell: int
) -> Matches:
    """Correlate two structure images in blocks of 2 x 2 cells, one at every cell."""
    height, width = fixed.shape
    rows, columns = max(2, -(-height // cell)), max(2, -(-width // cell))
    rest = (0, rows * cell - height), (0, columns * cell - width)
    fixed, moved = np.pad(fixed, rest), np.pad(np.pad(moved, rest), reach)

    def blocks(image: np.ndarray) -> np.ndarray:
        cells = cv2.resize(image, (columns, rows), interpolation=cv2.INTER_AREA)
        return (cells[:-1, :-1] + cells[1:, :-1] + cells[:-1, 1:] + cells[1:, 1:]) / 4

    side = 2 * reach + 1
    energy = blocks(fixed**2)
    windows = [np.s_[y : y + rows * cell, x : x + columns * cell] for y, x in np.ndindex(side, side)]
    squares = moved**2
    used = (energy > 0.2) & (blocks(squares[windows[side**2 // 2]]) > 0.05)
    products = np.stack([blocks(fixed * moved[window])[used] for window in windows], axis=1)
    energies = np.stack([blocks(squares[window])[used] for window in windows], axis=1)
    scores = products / np.sqrt(energy[used][:, None] * (energies + 0.05))
    points = (np.argwhere(used)[:, ::-1] + 1) * cell * step + he.box[:2] - 0.5
    return Matches(points, scores.reshape(-1, side, side), step)


def step_for(he: Section, side: int) -> float:
    """Return the step that shows the H&E's box in about `side` x `side` pixels, if it has so many."""
    return max(math.sqrt(he.box[2] * he.box[3]) / side, he.step)


def overlaid(he: Section, ihc: Section, warp: Warp, step: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return both densities on the H&E's pixels of `step`, and where the IHC has a value."""
    mapped = warp.map_grid(*he.axes(step))
    return he.sample(he.grid(step), step), ihc.sample(mapped, step * warp.scale), ihc.covers(mapped)


def refine(
    he: Section, ihc: Section, warp: Warp, side: int, bending: float | None = None
) -> tuple[Warp, float]:
    """Return a better warp, affine without a `bending` penalty, and how well its blocks correlate in all.

    Each round, the blocks choose their shifts ever closer to the smooth fit of the last.
    """
    step = step_for(he, side)
    fixed, moved, known = overlaid(he, ihc, warp, step)
    cell = max(CELL, side // 48)
    fixed, moved = (structure(each, known, 1.0, 5.0 if bending is None else 10.0) for each in (fixed, moved))
    matches = match_blocks(fixed, moved, he, step, 4, cell)
    if len(matches.points) < FEWEST_BLOCKS:
        return warp, 0.0
    points = matches.points
    better = warp
    before = warp.map_points(points)
    back = np.linalg.inv(warp.affine[:, :2]).T
    for penalty in (0.003, 0.015, 0.05):
        shifts, scores = matches.best((better.map_points(points) - before) @ back, penalty)
        pairs = points, warp.map_points(points + shifts), scores.clip(0.01) ** 2
        better = fit_affine(*pairs) if bending is None else fit_bent(*pairs, he.box, bending)
    if not 0.7 < better.scale / warp.scale < 1.4:
        return warp, 0.0
    return better, float((scores.clip(0) ** 2).sum())


def _vertex(three: np.ndarray) -> np.ndarray:
    """Return where the parabola through each row's three values peaks, from its middle."""
    before, middle, after = three.T
    return (0.5 * (after - before) / np.maximum(2 * middle - before - after, 1e-6)).clip(-1, 1)
