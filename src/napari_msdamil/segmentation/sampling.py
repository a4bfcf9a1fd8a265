"""The cells that a segmenter learns from: some painted ones, and anchors in the rest of the tissue."""

import numpy as np

from napari_msdamil.core.maps import OTHER, STROMA, TUMOR
from napari_msdamil.segmentation.masks import Window

PAINTED_PER_CLASS, ANCHORS, BLOCKS_ELSEWHERE = 200, 800, 3


def painted_sample(strokes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return some of the rows of (row, column, class), no more of one class than `PAINTED_PER_CLASS`."""
    kinds = (strokes[strokes[:, 2] == each] for each in (TUMOR, STROMA, OTHER))
    return np.vstack([rng.permutation(cells)[:PAINTED_PER_CLASS] for cells in kinds])


def blocks_elsewhere(blocks: list[Window], rng: np.random.Generator) -> list[Window]:
    """Return the few blocks that stand for the rest of a slide."""
    return [blocks[index] for index in rng.permutation(len(blocks))[:BLOCKS_ELSEWHERE]]


def anchor_sample(tissue: np.ndarray, blocks: list[Window], rng: np.random.Generator) -> np.ndarray:
    """Return rows of (row, column, 0), spread over the tissue in some blocks."""
    cells = np.vstack([np.argwhere(tissue[block]) + [span.start for span in block] for block in blocks])
    return np.pad(rng.choice(cells, min(ANCHORS, len(cells)), replace=False), ((0, 0), (0, 1)))


def within(cells: np.ndarray, window: Window) -> np.ndarray:
    """Return which of the (n, 2) cells lie in a window."""
    rows, columns = window
    return np.all((cells >= [rows.start, columns.start]) & (cells < [rows.stop, columns.stop]), axis=1)
