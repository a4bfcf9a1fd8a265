"""Alignment of an IHC section to its H&E: search, affine fit, spline, check, and dense flow."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.progress import Progress
from napari_msdamil.ihc.evidence import Evidence, weigh
from napari_msdamil.ihc.flow import follow_flow
from napari_msdamil.ihc.matching import refine
from napari_msdamil.ihc.search import first_guesses, likely_scales
from napari_msdamil.ihc.section import Section
from napari_msdamil.ihc.warp import Warp

GUESSES = 6
COARSE = ((128, 10.0), (128, 10.0), (192, 3.0))
FINE = ((256, 0.5), (256, 0.5), (384, 0.5))
"""Each round's image side and stiffness."""
COARSE_CHECK, FINE_CHECK = 192, 512


class AlignmentError(SlideError):
    """No alignment of two sections can be trusted."""


def align(he: Section, ihc: Section, progress: Progress) -> Warp:
    """Return the first alignment that passes the check.

    Strong DAB can outshine the structure or hide the counterstain, so the IHC is seen with it and without.
    Tissue with little structure is found by its shape.
    """
    looks = [ihc, ihc.without_dab()]
    views = [(he, looks[1]), (he.as_shape(), ihc.as_shape()), (he, ihc)]
    attempts = list(product(likely_scales(he, ihc), views))
    for (scales, view), _ in progress.parts("Aligning", attempts):
        warp = polish(he, looks, first_guesses(*view, scales, GUESSES))
        if warp is not None:
            progress.advance(len(attempts))
            return warp
    raise AlignmentError(
        f"{ihc.slide.path}: no trustworthy alignment to {he.slide.path.name} was found, so there is no "
        "score. The tissue may be unrelated, or cut too far away. If it is the same, give landmark pairs."
    )


def polish(he: Section, looks: Sequence[Section], guesses: Sequence[Warp]) -> Warp | None:
    """Refine the best guess, with the best look of the IHC. Return None if it fails the check."""
    tried = [
        (*refine(he, ihc, refine(he, ihc, guess, 96)[0], 128), ihc) for guess, ihc in product(guesses, looks)
    ]
    if not tried:
        return None
    warp, _, ihc = max(tried, key=lambda each: each[1])
    checks: list[Evidence] = []
    for rounds, check in ((COARSE, COARSE_CHECK), (FINE, FINE_CHECK)):
        for side, stiff in rounds:
            warp = refine(he, ihc, warp, side, stiff)[0]
        checks.append(weigh(he, ihc, warp, check))
    passed = [each for each in checks if each.convincing]
    if not passed:
        return None
    best = min(passed, key=lambda each: each.error)
    return replace(follow_flow(he, ihc, warp), error=best.error, matched=best.share, lost=best.lost)
