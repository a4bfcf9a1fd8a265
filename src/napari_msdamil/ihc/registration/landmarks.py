"""Alignment from pairs of points that the user gives, where the search fails."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from napari_msdamil.core.errors import InputError
from napari_msdamil.ihc.registration.align import AlignmentError, polish
from napari_msdamil.ihc.registration.warp import Warp, fit_affine, fit_bent
from napari_msdamil.ihc.section import Section

FEWEST, MOST = 4, 1000
BENDING_PENALTY = 3.0
FOLDS = 10
WORST_ERROR = 0.05
"""Of the diagonal of the H&E's tissue."""
CLICK_ERROR = 0.02
"""An automatic fit may lie this share of the diagonal from the landmarks and still agree with them."""


def align_by_landmarks(he: Section, ihc: Section, landmarks: ArrayLike) -> Warp:
    """Fit (n, 2, 2) pairs, each the (x, y) on the H&E and on the IHC, in level-0 pixels.

    The images refine that fit if they pass the check and agree with it. Otherwise it stands alone,
    and its error is how far it misses the pairs that it was not given.
    """
    pairs = _checked(landmarks, he, ihc)
    diagonal = math.hypot(*he.box[2:])
    warp = _fit(pairs, he)
    polished = polish(he, [ihc, ihc.without_dab()], [warp])
    if polished is not None and np.median(_misses(polished, pairs)) <= CLICK_ERROR * diagonal:
        return replace(polished, landmarks=pairs)
    folds = np.arange(len(pairs)) % FOLDS
    misses = [_misses(_fit(pairs[folds != fold], he), pairs[folds == fold]) for fold in np.unique(folds)]
    error = float(np.median(np.concatenate(misses)))
    if error > WORST_ERROR * diagonal:
        raise AlignmentError(
            f"{ihc.slide.path}: the landmarks contradict each other by {error / diagonal:.0%} of the "
            "diagonal, so there is no score. Check that they pair up in order, or add more."
        )
    return replace(warp, error=max(error, he.step), landmarks=pairs)


def _checked(landmarks: ArrayLike, he: Section, ihc: Section) -> np.ndarray:
    pairs = np.asarray(landmarks, float)
    if pairs.shape[1:] != (2, 2) or not FEWEST <= len(pairs) <= MOST:
        raise InputError(
            f"Give {FEWEST} to {MOST} landmark pairs, each an (x, y) on the H&E and one on the IHC."
        )
    for points, section in zip(pairs.swapaxes(0, 1), (he, ihc), strict=True):
        path = section.slide.path
        if not ((points >= -1) & (points <= section.slide.shape[::-1])).all():
            raise InputError(f"{path}: a landmark lies outside the slide.")
        long, short = np.linalg.svdvals(points - points.mean(axis=0))
        if short <= 0.03 * long:
            raise InputError(f"{path}: the landmarks lie on one line. Spread them over the tissue.")
    return pairs


def _fit(pairs: np.ndarray, he: Section) -> Warp:
    """A few pairs cannot tell a bend from a slip of the hand."""
    given = pairs[:, 0], pairs[:, 1], np.ones(len(pairs))
    return fit_affine(*given) if len(pairs) < 8 else fit_bent(*given, he.box, BENDING_PENALTY)


def _misses(warp: Warp, pairs: np.ndarray) -> np.ndarray:
    return np.linalg.norm(warp.map_points(pairs[:, 0]) - pairs[:, 1], axis=1) / max(warp.scale, 1e-9)
