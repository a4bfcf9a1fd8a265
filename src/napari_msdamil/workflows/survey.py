"""From a case to the patches that each member sees: their source, regions and compartments."""

from dataclasses import replace
from pathlib import Path

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.maps import GLASS, TUMOR, Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.encoding.imported.kinds import is_imported
from napari_msdamil.methods.settings import Resolved
from napari_msdamil.segmentation.imported import read_mask
from napari_msdamil.segmentation.measures import near_tumor
from napari_msdamil.segmentation.segmenter import Segmenter
from napari_msdamil.slides.damage import despite_damage
from napari_msdamil.slides.slide import Slide, as_slide
from napari_msdamil.tissues.regions import read_regions, within
from napari_msdamil.workflows.segment.slide import segment
from napari_msdamil.workflows.sources.base import PatchSource, Survey
from napari_msdamil.workflows.sources.features import FeatureSource
from napari_msdamil.workflows.sources.pixels import PixelSource


def open_source(case: Case, settings: Resolved, slide: Slide | None = None) -> PatchSource:
    """Return the source of a case's patches. `slide` is its slide, if that is already open."""
    if is_imported(settings.encoder):
        return FeatureSource(case, settings, slide)
    return PixelSource(slide or case.open_slide())


def as_source(slide: PatchSource | Slide | PathLike, mpp: float | None, settings: Resolved) -> PatchSource:
    """As `open_source`, for an open slide or a path, which may be that of its features."""
    if isinstance(slide, PatchSource):
        return slide
    if isinstance(slide, Slide):
        return open_source(Case(slide.path), settings, as_slide(slide, mpp))
    return open_source(Case(Path(slide), mpp=mpp), settings)


def open_case(
    case: Case, settings: Resolved, progress: Progress | None = None
) -> tuple[PatchSource, Map | None, Map | None]:
    """Return a case's source, its regions and, if the method uses one, the mask that came with it."""
    source = open_source(case, settings)
    mask = read_mask(case.mask, source.slide, progress) if case.mask and settings.recipe.near_tumor else None
    return source, read_regions(case.roi, source.slide, progress) if case.roi else None, mask


def survey_case(settings: Resolved, case: Case, progress: Progress) -> Survey:
    """Return the patches of all tissue within the case's regions, whatever the method's views."""
    source, regions, _ = open_case(replace(case, mask=None), settings)
    return source.survey(regions, settings, progress)


@despite_damage
def survey(
    source: PatchSource,
    regions: Map | None,
    mask: Map | None,
    settings: Resolved,
    segmenter: Segmenter | None,
    progress: Progress,
) -> Survey:
    """Decide which patches to look at. A method that needs a mask and is given none segments the slide."""
    plain = replace(source.survey(regions, settings, progress), mask=mask)
    if not settings.recipe.near_tumor:
        return plain
    treatment = {
        "regions": "the tissue near tumor" if regions is None else "drawn regions",
        "masks": "the segmenter's mask" if mask is None else "an imported mask",
    }
    if mask is None:
        mask = segment(source.slide, segmenter=segmenter, device=settings.device, progress=progress)
    has_tumor = bool(source.patches(plain.scored, settings, _compartment(mask, "tumor")))
    area = within(plain.scored, near_tumor(mask)) if has_tumor and regions is None else plain.scored
    if not has_tumor:
        by_whom = ", by the stroma member." if "stroma" in settings.recipe.views else "."
        plain.notes.append("No tumor was found, so all the tissue was scored" + by_whom)
    views = {}
    for view in settings.recipe.views:
        sees_all = view == "whole" or (view == "stroma" and not has_tumor)
        if scales := source.patches(area, settings, None if sees_all else _compartment(mask, view)):
            views[view] = [replace(each, colour=plain.overview.colour) for each in scales]
    if not views:
        what = " or ".join(settings.recipe.views).replace("whole", "tissue")
        raise SlideError(f"{source.path}: no {what} was found{'' if regions is None else ' in its regions'}.")
    return replace(plain, scored=area, views=views, mask=mask, treatment=treatment)


def _compartment(mask: Map, view: str) -> Map:
    """As in ECDEDL, all tissue that is not tumor counts as stroma."""
    is_tumor = mask.values == TUMOR
    return replace(mask, values=is_tumor if view == "tumor" else ~is_tumor & (mask.values != GLASS))
