"""Alignment of an IHC section to its H&E: search, affine fit, spline, check, and dense flow."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.progress import Progress
from napari_msdamil.ihc.registration.evidence import check_warp
from napari_msdamil.ihc.registration.flow import follow_flow
from napari_msdamil.ihc.registration.matching import refine
from napari_msdamil.ihc.registration.search import FAR_SCALES, NEAR_SCALES, first_guesses, scales_around
from napari_msdamil.ihc.registration.warp import Warp
from napari_msdamil.ihc.section import Section

GUESSES = 6
COARSE = ((128, 10.0), (128, 10.0), (192, 3.0))
FINE = ((256, 0.5), (256, 0.5), (384, 0.5))
"""Each round's image side and stiffness."""
COARSE_CHECK, FINE_CHECK = 192, 512


class AlignmentError(SlideError):
    """No alignment of two sections can be trusted."""


def align(he: Section, ihc: Section, progress: Progress) -> Warp:
    """Return the first alignment that passes the check."""
    counterstain = ihc.without_dab()
    searches = _searches(he, ihc, counterstain)
    for search, _ in progress.parts("Aligning", searches):
        warp = polish(he, [ihc, counterstain], first_guesses(*search, GUESSES))
        if warp is not None:
            progress.advance(len(searches))
            return warp
    raise AlignmentError(
        f"{ihc.slide.path}: no trustworthy alignment to {he.slide.path.name} was found, so there is no "
        "score. The tissue may be unrelated, or cut too far away. If it is the same, give landmark pairs."
    )


def _searches(he: Section, ihc: Section, counterstain: Section) -> list[tuple[Section, Section, list[float]]]:
    """Return what to search, and at which scales, the likeliest first.

    Strong DAB can outshine the structure or hide the counterstain, so the IHC is seen without it and with.
    Tissue with little structure is found by its shape. Control tissue and further levels of the block
    are left out by searching with each part of a slide alone.
    """
    whole = [(he, counterstain), (he.as_shape(), ihc.as_shape()), (he, ihc)]
    parts = [(he, part) for part in counterstain.parts()]
    parts += [(part, other) for part in he.parts()[:1] for other in counterstain.parts() or [counterstain]]
    searches = []
    if he.slide.mpp and ihc.slide.mpp:
        searches += [(*view, [he.slide.mpp / ihc.slide.mpp]) for view in whole + parts]
    for views, steps in ((whole + parts, NEAR_SCALES), (whole, FAR_SCALES)):
        searches += [(*view, scales_around(*view, steps)) for view in views]
    return searches


def polish(he: Section, views: Sequence[Section], guesses: Sequence[Warp]) -> Warp | None:
    """Refine the best guess, with the best view of the IHC. Return None if it fails the check."""
    if not guesses:
        return None
    tried = [
        (*refine(he, ihc, refine(he, ihc, guess, 96)[0], 128), ihc) for guess, ihc in product(guesses, views)
    ]
    warp, _, ihc = max(tried, key=lambda each: each[1])
    passed = []
    for rounds, check in ((COARSE, COARSE_CHECK), (FINE, FINE_CHECK)):
        for side, stiff in rounds:
            warp = refine(he, ihc, warp, side, stiff)[0]
        if evidence := check_warp(he, ihc, warp, check):
            passed.append(evidence)
    if not passed:
        return None
    best = min(passed, key=lambda each: each.error)
    return replace(follow_flow(he, ihc, warp), error=best.error, matched=best.share, lost=best.lost)
