"""Whether a warp is right: do blocks, each left to itself, find their structure where it puts them?

Only structure within the outline counts, since two unrelated biopsies can have the same shape.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from napari_msdamil.ihc.registration.matching import match_blocks, overlaid, step_for
from napari_msdamil.ihc.registration.structure import structure
from napari_msdamil.ihc.registration.warp import Warp
from napari_msdamil.ihc.section import Section

REACH, CELL, HIT = 7, 12, 2.0
CHANCE, SPREAD = 0.15, 2.2
"""Of n blocks of unrelated tissue, fitted as well as it can be, fewer than CHANCE + SPREAD / √n hit."""
LEAST_OVERLAP = 0.2
PIECE_BLOCKS = 8


@dataclass(frozen=True)
class WarpCheck:
    """`share` of the blocks hit. `error` and `lost` are as in `Warp`."""

    share: float
    error: float
    lost: np.ndarray


def check_warp(he: Section, ihc: Section, warp: Warp, side: int) -> WarpCheck | None:
    """Return None unless more blocks hit than chance explains."""
    step = step_for(he, side)
    fixed, moved, known = overlaid(he, ihc, warp, step)
    inside = (he.sample(he.grid(step), step, "solid") > 0.9).view(np.uint8)
    known &= cv2.erode(inside, np.ones((5, 5), np.uint8)) > 0
    fixed, moved = (structure(each, known, 0.8, 4.0) for each in (fixed, moved))
    matches = match_blocks(fixed, moved, he, step, REACH, CELL)
    overlap = len(matches.points) * (CELL * step / min(he.size, ihc.size / warp.scale)) ** 2
    if overlap < LEAST_OVERLAP:
        return None
    misses = np.linalg.norm(matches.best()[0], axis=1)
    hits = misses < HIT * step
    if hits.mean() < CHANCE + SPREAD / math.sqrt(len(hits)):
        return None
    pieces = he.pieces_at(matches.points)
    blocks = np.bincount(pieces)
    lost = np.flatnonzero((blocks >= PIECE_BLOCKS) & (np.bincount(pieces, hits) < CHANCE * blocks))
    lost = lost[lost > 0]
    error = max(float(np.median(misses[~np.isin(pieces, lost)])), step / 2)
    places = matches.points[(pieces == lost[:, None]).argmax(axis=1)]
    return WarpCheck(float(hits.mean()), error, places)
