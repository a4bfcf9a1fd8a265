"""Aligning an IHC section to its H&E, measuring how attention agrees with the marker, and counting it."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.maps import STROMA, TUMOR, Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.exports.drawing.views import views_of
from napari_msdamil.exports.wording import warnings_of
from napari_msdamil.ihc.agreement.comparison import ENOUGH_CELLS, Comparison, check_threshold, gather_maps
from napari_msdamil.ihc.agreement.marker import THRESHOLD, check_stain
from napari_msdamil.ihc.counting.sampling import count_marker, fields_of
from napari_msdamil.ihc.registration.align import align
from napari_msdamil.ihc.registration.landmarks import align_by_landmarks
from napari_msdamil.ihc.registration.warp import Warp
from napari_msdamil.ihc.section import Section
from napari_msdamil.slides.damage import despite_damage
from napari_msdamil.slides.slide import Slide, as_slide
from napari_msdamil.storage.results.result import Result

MOST_ATTENDED = 0.1
"""The share of the scored tissue that counts as what the model relied on most."""


@despite_damage
def register(
    he: Slide | PathLike,
    ihc: Slide | PathLike,
    *,
    landmarks: ArrayLike | None = None,
    progress: Progress | None = None,
) -> Warp:
    """Return the map from the H&E's level-0 (x, y) to the IHC's. Neither slide needs a µm/px.

    Raises `AlignmentError`, an `InputError`, if no fit can be trusted. `landmarks` then rescue it:
    four or more pairs as (n, 2, 2), each the (x, y) on the H&E and on the IHC.
    """
    progress = progress or Progress()
    return _align(*_sections(as_slide(he), as_slide(ihc), progress), landmarks, progress)


@despite_damage
def compare(
    he: Slide | PathLike,
    ihc: Slide | PathLike,
    result: Result | None = None,
    *,
    mask: Map | None = None,
    warp: Warp | None = None,
    landmarks: ArrayLike | None = None,
    threshold: float = THRESHOLD,
    kind: str | None = None,
    regions: Map | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Comparison:
    """Score the result's fine maps, the tumor mask and nuclear density against the IHC's DAB.

    `mask` replaces the result's. The slides are registered, unless `warp` is given and no `landmarks` are.
    With a `kind` of marker, "nuclear" or "area", it is also counted: in all the tissue, in tumor and stroma,
    where the model attended most, and in `regions`, a boolean map of the H&E.
    """
    progress, threshold, he = progress or Progress(), check_threshold(threshold), as_slide(he)
    if result is not None:
        if not he.is_known_as(result.fingerprint):
            raise InputError(f"{he.path}: the result belongs to another slide, {result.slide}.")
        he = he if result.mpp == he.mpp else as_slide(he, result.mpp)
        mask = result.mask if mask is None else mask
    if mask is not None:
        he.require_spacing()
    sections = _sections(he, as_slide(ihc), progress)
    check_stain(sections[1])
    if warp is None or landmarks is not None:
        warp = _align(*sections, landmarks, progress)
    maps = gather_maps(
        *sections, warp, _heatmaps(result) if result and result.attention else {}, mask, progress
    )
    comparison = replace(
        maps,
        seed=seed,
        coarse=bool(result and result.lacks_detail()),
        warnings=tuple(warnings_of(result)) if result else (),
        regions=_regions(result, mask) | ({"drawn": regions} if regions else {}),
    ).scored(threshold, progress)
    if kind is None:
        return comparison
    return replace(comparison, count=count_marker(comparison, fields_of(comparison, kind), progress))


def _regions(result: Result | None, mask: Map | None) -> dict[str, Map]:
    compartments = {"tumor": TUMOR, "stroma": STROMA}.items()
    regions = (
        {name: replace(mask, values=mask.values == value) for name, value in compartments} if mask else {}
    )
    if not (result and result.attention):
        return regions
    # A place's weight is that of its patch at each scale, spread over the patch's area.
    finest = min(result.attention.values(), key=lambda each: each.cell)
    maps = result.weights if result.attends else _exponentials(result.attention)
    layers = [each.resample(finest).values / (each.cell * each.span) ** 2 for each in maps.values()]
    weights = np.where(np.isnan(layers).all(axis=0), np.nan, np.nansum(layers, axis=0))
    scored = np.isfinite(weights)
    most = weights >= np.quantile(weights[scored], 1 - MOST_ATTENDED, method="higher")
    if (rest := scored & ~most).any():
        regions |= {"attended": replace(finest, values=most), "rest": replace(finest, values=rest)}
    return regions


def _exponentials(maps: dict[float, Map]) -> dict[float, Map]:
    return {scale: replace(each, values=np.exp(each.values, dtype=float)) for scale, each in maps.items()}


def _heatmaps(result: Result) -> dict[str, Map]:
    """Fine maps that are only interpolated would blur a slide that has enough patches, and add nothing."""
    has_detail = any(each.detail for each in result.all_outputs) and not result.lacks_detail()
    is_small = np.isfinite(result.attention[min(result.attention)].values).sum() < ENOUGH_CELLS
    return {
        view.role: view.maps(result, fine=bool(has_detail or is_small))[view.scale]
        for view in views_of(result)
    }


def _sections(he: Slide, ihc: Slide, progress: Progress) -> tuple[Section, Section]:
    first, second = (Section(slide) for slide, _ in progress.parts("Finding tissue", (he, ihc)))
    return first, second


def _align(he: Section, ihc: Section, landmarks: ArrayLike | None, progress: Progress) -> Warp:
    return align(he, ihc, progress) if landmarks is None else align_by_landmarks(he, ihc, landmarks)
