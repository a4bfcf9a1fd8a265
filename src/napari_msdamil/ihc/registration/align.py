"""Alignment of an IHC section to its H&E: search, affine fit, spline, check, and dense flow."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.maps import Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.ihc.registration.evidence import check_warp
from napari_msdamil.ihc.registration.flow import follow_flow
from napari_msdamil.ihc.registration.matching import refine
from napari_msdamil.ihc.registration.search import FAR_SCALES, NEAR_SCALES, first_guesses, scales_around
from napari_msdamil.ihc.registration.warp import Warp
from napari_msdamil.ihc.section import Section

GUESSES = 6
AFFINE = (64, 64, 96, 96, 128)
"""Each round's image side. The outlines alone can put a first guess further off than one round reaches."""
COARSE = ((128, 10.0), (128, 10.0), (192, 3.0))
FINE = ((256, 0.5), (256, 0.5), (384, 0.5))
"""Each round's image side and bending penalty."""
COARSE_CHECK, FINE_CHECK = 192, 512
PIECES_TO_START_FROM = 2
WELL_MATCHED = 0.9
"""If this share of the whole is found, and no piece is lost, the pieces need no fits of their own."""
OWNER_STRIDE = 4

Scale = float | Sequence[int]
"""IHC pixels per H&E pixel or, where that is unknown, the steps of `scales_around` to try."""


class AlignmentError(SlideError):
    """No alignment of two sections can be trusted."""


def align(he: Section, ihc: Section, progress: Progress) -> Warp:
    """Return the first alignment that passes the check, with a fit of its own for each separate piece."""
    stated: list[Scale] = [he.slide.mpp / ihc.slide.mpp] if he.slide.mpp and ihc.slide.mpp else []
    pieces = he.parts()
    views = [ihc, ihc.without_dab()]
    attempts = [*product([*stated, NEAR_SCALES], [he, *pieces[:PIECES_TO_START_FROM]]), (FAR_SCALES, he)]
    for (scale, part), _ in progress.parts("Aligning", attempts):
        others = views[1].parts(grouped=part is he)
        if warp := _search(part, views, others, scale):
            progress.advance(len(attempts))
            if not pieces or (part is he and _suits_all(warp, pieces, ihc)):
                return warp
            return _piece_by_piece(he, pieces, views, (part, warp), progress)
    raise AlignmentError(
        f"{ihc.slide.path}: no trustworthy alignment to {he.slide.path.name} was found, so there is no "
        "score. The tissue may be unrelated, or cut too far away. If it is the same, give landmark pairs."
    )


def _search(he: Section, views: Sequence[Section], parts: Sequence[Section], scale: Scale) -> Warp | None:
    """Look for the H&E in each of the IHC's `parts`, which leaves out control tissue, and in all of it.

    Strong DAB can outshine the structure or hide the counterstain, so `views` has the IHC with it and
    without. Tissue with little structure is found by its shape.
    """
    ihc, counterstain = views

    def guesses(pairs: Iterable[tuple[Section, Section]], count: int) -> list[Warp]:
        return [
            guess
            for pair in pairs
            for guess in first_guesses(
                *pair, [scale] if isinstance(scale, float) else scales_around(*pair, scale), count
            )
        ]

    if warp := polish(he, views, guesses(product([he], parts), GUESSES // 2)):
        return warp
    whole = (he, counterstain), (he.as_shape(), ihc.as_shape()), (he, ihc)
    return next(filter(None, (polish(he, views, guesses([pair], GUESSES)) for pair in whole)), None)


def _suits_all(warp: Warp, pieces: Sequence[Section], ihc: Section) -> bool:
    """A piece that the warp puts on glass has no blocks to miss, so `matched` alone cannot tell."""
    places = (warp.map_points(piece.points())[None] for piece in pieces)
    on_tissue = (np.mean(ihc.sample(each, ihc.step, "solid") * ihc.covers(each)) for each in places)
    return bool(min(warp.matched, *on_tissue) >= WELL_MATCHED) and not len(warp.lost)


def _piece_by_piece(
    he: Section,
    pieces: Sequence[Section],
    views: Sequence[Section],
    first: tuple[Section, Warp],
    progress: Progress,
) -> Warp:
    """`first` is the whole H&E or one piece, with its fit. Each piece starts there, or else is searched for.

    A piece that is too small to pass the check alone keeps the fit of the whole, if there is one.
    """
    fitted, start = first
    warps = [start]
    kept = ~np.isin(he.pieces, he.pieces_at(start.lost)) & (fitted is he)
    owners = (he.solid & kept).astype(np.uint8)
    free = views[1].parts()
    near = [
        start if piece is fitted else polish(piece, views, [start])
        for piece, _ in progress.parts("Aligning the pieces", pieces)
    ]
    lost_last = sorted(zip(pieces, near, strict=True), key=lambda each: each[1] is None)
    for (piece, warp), _ in progress.parts("Finding pieces that moved", lost_last):
        if warp := warp or _search(piece, views, free, start.scale):
            warps += [warp] * (warp is not start)
            owners[he.mask_of(piece)] = warps.index(warp) + 1
            # Two levels of a block match each other too, so the next one first tries those that are left.
            under = views[1].pieces_at(warp.map_points(piece.points()))
            taken = np.bincount(under, minlength=2)[1:].argmax() + 1
            free = [each for each in free if taken not in each.pieces]
    areas = np.bincount(owners.ravel(), minlength=len(warps) + 1)[1:]
    order = np.argsort(-areas)[: np.count_nonzero(areas)]
    numbers = np.zeros(len(warps) + 1, np.uint8)
    numbers[order + 1] = np.arange(len(order)) + 1
    main, *others = (warps[index] for index in order)
    cells = numbers[owners[::OWNER_STRIDE, ::OWNER_STRIDE]]
    return replace(
        main,
        pieces=tuple(others),
        owners=Map(cells, OWNER_STRIDE * he.step, (he.box[1], he.box[0])) if others else None,
        error=max(each.error for each in (main, *others)),
        matched=float(np.average([each.matched for each in warps], weights=areas)),
        lost=he.point_in_each(he.solid & (owners == 0)),
    )


def polish(he: Section, views: Sequence[Section], guesses: Sequence[Warp]) -> Warp | None:
    """Refine the best guess, with the best view of the IHC. Return None if it fails the check."""
    if not guesses:
        return None
    tried = [
        (*refine(he, ihc, refine(he, ihc, guess, 96)[0], 128), ihc) for guess, ihc in product(guesses, views)
    ]
    warp, _, ihc = max(tried, key=lambda each: each[1])
    for side in AFFINE:
        warp = refine(he, ihc, warp, side)[0]
    passed = []
    for rounds, check in ((COARSE, COARSE_CHECK), (FINE, FINE_CHECK)):
        for side, bending in rounds:
            warp = refine(he, ihc, warp, side, bending)[0]
        if evidence := check_warp(he, ihc, warp, check):
            passed.append(evidence)
    if not passed:
        return None
    best = min(passed, key=lambda each: each.error)
    warp = follow_flow(he, ihc, follow_flow(he, ihc, warp))
    return replace(warp, error=best.error, matched=best.share, lost=best.lost)
