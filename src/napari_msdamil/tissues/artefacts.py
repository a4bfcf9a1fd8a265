"""What is darker than the glass and still no tissue: ink, bubbles, smears, dust and the coverslip's edge.

The classifier proposes pieces of ink and dirt from the low-power image, and a close look may overrule it.
Lengths are in cells of the tissue mask.
"""

from collections.abc import Callable, Iterator

import cv2
import numpy as np

from napari_msdamil.tissues.classifier import DENSITY, classify, typical_stain
from napari_msdamil.tissues.glass import extremes, films

CloseUp = Callable[[int, int], np.ndarray]
"""Returns 8 x 8 RGB pixels at about 1 µm/px, of the cell in a row and column."""
Piece = tuple[tuple[slice, slice], np.ndarray]
"""A connected piece of a mask: its bounding box, and its cells within that."""

LIKELY, SURE, SURE_SHARE = 100, 230, 0.25
"""In 255ths. A piece reaches as far as it is likely, and counts if this share of it is sure."""
SHORTEST_MARK, SHORTEST_EDGE, WIDEST_EDGE = 8, 60, 15
NARROWEST_ON_TISSUE = 20
"""A pen's line is wider than this, and the surgeon's ink on a margin is thinner."""
ENCLOSED = 0.8
"""A piece lies within tissue if this share of the cells around it are not glass."""
MOST_PIECES, CLOSE_UPS = 100, 15
SMOOTH_SHARE, SMOOTH = 0.06, (2.0, 5.0)
"""Within one cell, ink varies by less than this share of its darkness, kept between these grey levels."""
REACH, INK_COLOUR = 100, 1 / 3
"""So far from a mark, a colour counts as ink if this share of the slide's cells of that colour are ink."""
RIM, BUBBLE_RIM, LARGEST_SPECK = 3, 6, 300
GREY_INK = 8, 160
"""Its range of grey levels. What is darker was not scanned."""
GREY = 1 / 6
"""A cell is grey if its channels differ by less than this share of its darkness."""


def find_artefacts(
    stained: np.ndarray, pixels: np.ndarray, close_up: CloseUp | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `stained` cells that are tissue, and the cells that are ink.

    `pixels` has a colour for each cell, and white glass. A slide too coarse to show nuclei has no `close_up`.
    """
    marked = marked_cells(stained, pixels)
    if not marked.any():
        return stained, marked
    stain = typical_stain(pixels, marked)
    inky, dirty = cv2.split(classify(pixels, marked, stain))
    marks = _proposed(cv2.add(inky, dirty), marked)
    for box, piece in _pieces(marks, SHORTEST_MARK):
        is_ink = inky[box][piece].mean() > dirty[box][piece].mean()
        is_grey = _is_grey(pixels[box][piece])
        if is_ink and _is_pen_on_tissue(piece, pixels[box], stain):
            continue
        if not (is_ink and is_grey) and _share_around(box, piece, marked, RIM) > ENCLOSED:
            marks[box][piece] = 0  # colloid, mucin or blood
        elif close_up and (is_ink or not is_grey):
            marks[box][piece] = _smooth_share(box, piece, close_up) >= (1 / 3 if is_ink else 2 / 3)
    if np.count_nonzero(marks) > 0.8 * np.count_nonzero(marked) and stain[1] > 1.2 * max(stain[0], stain[2]):
        marks[:] = 0  # pink or purple with nothing else on the slide is H&E, far out of focus
    near_ink = _grown(_with_same_colour(marks & (inky > dirty), marked, pixels), RIM)
    kept = stained & ~near_ink & ~_grown(marks, 1) & ~_bubbles(pixels, marked)
    colourfulness = _colourfulness(pixels)
    red, green, blue = cv2.split(pixels)
    pink = (green <= blue) & (cv2.subtract(red, green) > 8) & (colourfulness >= GREY)
    kept &= ~_edges(kept, ~pink)
    return _without_dust(kept, colourfulness[kept]), marked & near_ink


def marked_cells(stained: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Return where anything lies on the glass: stain, or ink that is too grey or black to pass for stain."""
    lightest = extremes(pixels)[1]
    return stained | ((lightest >= GREY_INK[0]) & (lightest < GREY_INK[1]))


def _proposed(chances: np.ndarray, marked: np.ndarray) -> np.ndarray:
    likely = (chances >= LIKELY) & marked
    cells = np.zeros(marked.shape, np.uint8)
    if likely.any():
        owners = cv2.connectedComponents(likely.view(np.uint8))[1][likely]
        sure = np.bincount(owners, chances[likely] >= SURE)
        cells[likely] = (sure >= np.maximum(SURE_SHARE * np.bincount(owners), 2 * SHORTEST_MARK))[owners]
    return cells


def _with_same_colour(ink: np.ndarray, marked: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Add the cells near ink that have its colour: a dry pen leaves streaks, and a line runs onto tissue."""
    if not ink.any():
        return ink
    red, green, blue = (pixels[marked] // 12).T.astype(np.int16)
    colours = (red * 22 + green) * 22 + blue
    alike = np.zeros(ink.shape, np.uint8)
    alike[marked] = (np.bincount(colours, ink[marked]) > INK_COLOUR * np.bincount(colours))[colours]
    return ink | (cv2.morphologyEx(alike, cv2.MORPH_OPEN, np.ones((2, 2), np.uint8)) & _grown(ink, REACH))


def _bubbles(pixels: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """Return even films, with their rims, that have mostly glass around them."""
    bubbles = np.zeros(marked.shape, np.uint8)
    for box, piece in _pieces(films(pixels) & marked, 2 * SHORTEST_MARK):
        if _depth(piece).max() >= BUBBLE_RIM and _share_around(box, piece, marked, BUBBLE_RIM) < 0.5:
            bubbles[box] |= piece
    return _grown(bubbles, BUBBLE_RIM)


def _share_around(box: tuple[slice, slice], piece: np.ndarray, marked: np.ndarray, gap: int) -> float:
    """Return the marked share of a ring that runs around a piece, `gap` cells from it."""
    wider = tuple(slice(max(span.start - gap - 1, 0), span.stop + gap + 1) for span in box)
    placed = np.zeros(marked[wider].shape, np.uint8)
    top, left = (inner.start - outer.start for inner, outer in zip(box, wider, strict=True))
    placed[top : top + piece.shape[0], left : left + piece.shape[1]] = piece
    ring = marked[wider][_grown(placed, gap + 1) & ~_grown(placed, gap)]
    return float(ring.mean()) if len(ring) else 1.0


def _colourfulness(pixels: np.ndarray) -> np.ndarray:
    darkest, lightest = extremes(pixels)
    return (lightest - darkest) / np.maximum(255 - darkest, 1).astype(np.float32)


def _is_grey(colours: np.ndarray) -> bool:
    return bool(np.median(_colourfulness(colours[None])) < GREY)


def _is_pen_on_tissue(piece: np.ndarray, pixels: np.ndarray, stain: np.ndarray) -> bool:
    """Cells show through such a mark. It must be wide, and bluer or greener than H&E and than this stain."""
    red, green, _ = DENSITY[pixels[piece]].mean(axis=0)
    foreign = red > green and red * stain[1] > 1.3 * green * stain[0]
    return bool(foreign and 2 * _depth(piece).max() >= NARROWEST_ON_TISSUE)


def _depth(piece: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform(np.pad(piece, 1).view(np.uint8), cv2.DIST_C, 3)[1:-1, 1:-1]


def _smooth_share(box: tuple[slice, slice], piece: np.ndarray, close_up: CloseUp) -> float:
    """Return the share of some inner cells that lack detail. Where ink crosses tissue, that shows through."""
    depth = _depth(piece)
    inner = np.argwhere(depth >= min(3, np.quantile(depth[piece], 0.9, method="lower")))
    chosen = inner[:: -(-len(inner) // CLOSE_UPS)] + [span.start for span in box]
    views = [close_up(*cell) for cell in chosen.tolist()]
    spreads = np.array([cv2.cvtColor(view, cv2.COLOR_RGB2GRAY).std() for view in views])
    darkness = 255 - np.mean(views, axis=(1, 2)).min(axis=1)
    return float((spreads < (SMOOTH_SHARE * darkness).clip(*SMOOTH)).mean())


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
