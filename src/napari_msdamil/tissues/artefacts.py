"""What is darker than the glass and still no tissue: pen marks, dust and the edge of the coverslip.

Colour alone would take blood, trichrome or Alcian blue for ink, so ink must also lack the detail of cells.
Lengths are in cells of the tissue mask.
"""

from collections.abc import Callable, Iterator

import cv2
import numpy as np

CloseUp = Callable[[int, int], np.ndarray]
"""Returns 8 x 8 RGB pixels, at 1 µm/px if the slide has that, of the cell in a row and column."""
Piece = tuple[tuple[slice, slice], np.ndarray]
"""A connected piece of a mask: its bounding box, and its cells within that."""

SHORTEST_MARK, SHORTEST_EDGE, WIDEST_EDGE = 16, 60, 15
MOST_PIECES, CLOSE_UPS = 100, 15
SMOOTH, SMOOTH_SHARE = 5.0, 0.06
"""Within one cell, ink varies by less than this many grey levels, and this share of its darkness."""
RIM, LARGEST_SPECK = 3, 300
GREY = 1 / 6
"""A cell is grey if its channels differ by less than this share of its darkness."""


def without_artefacts(stained: np.ndarray, pixels: np.ndarray, close_up: CloseUp) -> np.ndarray:
    """Return a mask less its artefacts. `pixels` has a colour for each cell, and white glass."""
    if not stained.any():
        return stained
    red, green, blue = (each[stained].astype(np.int16) for each in cv2.split(pixels))
    darkest, lightest = np.minimum(np.minimum(red, green), blue), np.maximum(np.maximum(red, green), blue)
    colourfulness = (lightest - darkest) / np.maximum(255 - darkest, 1).astype(np.float32)
    grey = colourfulness < GREY
    pens = {
        "green": (green - red > 12) & (green - blue > -10),
        "blue": (blue - red > 65) & (green - red > -12),
        "red": (red - np.maximum(green, blue) > 75) & (blue - green < 30) & (green - blue < 15),
        "black": grey & (lightest < 70),
        "grey": grey & (lightest >= 70),
    }
    ink = np.zeros(stained.shape, np.uint8)
    for colour in filter(np.any, pens.values()):
        for box, piece in _pieces(_placed(colour, stained), SHORTEST_MARK):
            if _is_smooth(box, piece, close_up):
                ink[box] |= piece
    pink = (green == darkest) & (red - green > 8) & ~grey
    kept = stained & ~_grown(ink, RIM)
    kept &= ~_edges(kept, _placed(~pink, stained))
    return _without_dust(kept, colourfulness[kept[stained]])


def _placed(values: np.ndarray, where: np.ndarray) -> np.ndarray:
    cells = np.zeros(where.shape, np.uint8)
    cells[where] = values
    return cells


def _is_smooth(box: tuple[slice, slice], piece: np.ndarray, close_up: CloseUp) -> bool:
    """A third of the inner cells is enough, since tissue shows through the ink where a mark crosses it."""
    depth = cv2.distanceTransform(np.pad(piece, 1).view(np.uint8), cv2.DIST_C, 3)[1:-1, 1:-1]
    inner = np.argwhere(depth >= min(3, np.quantile(depth[piece], 0.9, method="lower")))
    chosen = inner[:: -(-len(inner) // CLOSE_UPS)] + [span.start for span in box]
    views = [close_up(*cell) for cell in chosen.tolist()]
    spreads = np.array([cv2.cvtColor(view, cv2.COLOR_RGB2GRAY).std() for view in views])
    darkness = 255 - np.mean(views, axis=(1, 2)).min(axis=1)
    return bool((spreads < np.minimum(SMOOTH, SMOOTH_SHARE * darkness)).mean() >= 1 / 3)


def _edges(tissue: np.ndarray, not_pink: np.ndarray) -> np.ndarray:
    """Return long, thin and straight lines that have not the colour of H&E."""
    square = np.ones((WIDEST_EDGE, WIDEST_EDGE), np.uint8)
    thin = cv2.morphologyEx(tissue.view(np.uint8), cv2.MORPH_TOPHAT, square, borderValue=0) & not_pink
    lines = np.zeros(tissue.shape, np.uint8)
    for box, piece in _pieces(thin, SHORTEST_EDGE):
        segments = cv2.HoughLinesP(
            piece.astype(np.uint8), 1, np.pi / 360, SHORTEST_EDGE, None, SHORTEST_EDGE, 1
        )
        if segments is None:
            continue
        ends = segments.reshape(-1, 2, 2)
        if _drawn(np.zeros(piece.shape, np.uint8), ends)[piece].mean() > 0.8:
            lines[box] |= piece
            along = np.diff(ends, axis=1) / np.linalg.norm(np.diff(ends, axis=1), axis=2, keepdims=True)
            beyond = np.array([[-2], [2]]) * SHORTEST_EDGE * along  # for the short stretches past some tissue
            _drawn(lines, ends + np.array([box[1].start, box[0].start]) + beyond)
    return _grown(lines & thin, 1)


def _drawn(cells: np.ndarray, ends: np.ndarray) -> np.ndarray:
    return cv2.polylines(cells, ends.round().astype(np.int32), False, 1, 5)


def _without_dust(tissue: np.ndarray, colourfulness: np.ndarray) -> np.ndarray:
    """Drop specks that are grey, and much greyer than the large pieces: some stains are nearly grey."""
    owners = cv2.connectedComponents(tissue.view(np.uint8))[1][tissue]
    sizes = np.bincount(owners)
    large = (sizes >= min(LARGEST_SPECK, tissue.size / 20))[owners]
    least = min(GREY, float(np.median(colourfulness[large])) / 2) if large.any() else GREY
    kept = tissue.copy()
    kept[tissue] = large | (np.bincount(owners, colourfulness >= least) >= sizes / 4)[owners]
    return kept


def _pieces(cells: np.ndarray, shortest: int) -> Iterator[Piece]:
    """Yield the longest connected pieces that are at least `shortest` cells long."""
    outlines, nesting = cv2.findContours(cells, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    long = [each for i, each in enumerate(outlines) if len(each) >= shortest and nesting[0, i, 3] < 0]
    for outline in sorted(long, key=len, reverse=True)[:MOST_PIECES]:
        (left, top, width, height), (x, y) = cv2.boundingRect(outline), outline[0, 0].tolist()
        if max(width, height) >= shortest:
            box = slice(top, top + height), slice(left, left + width)
            yield box, cv2.floodFill(cells[box].copy(), None, (x - left, y - top), 2, flags=8)[1] == 2


def _grown(cells: np.ndarray, by: int) -> np.ndarray:
    return cv2.dilate(cells, np.ones((2 * by + 1, 2 * by + 1), np.uint8)) > 0
