"""From a slide to the patches that each member sees: tissue, regions, compartments and colour."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from napari_msdamil.cache.arrays import remembered
from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.keys import digest
from napari_msdamil.core.maps import GLASS, TUMOR, Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.encoding.imported.kinds import kinds_in
from napari_msdamil.encoding.imported.slides import USUAL_PIXELS, ImportedSlide
from napari_msdamil.methods.outputs import tissue_shares
from napari_msdamil.methods.protocols import protocol_for
from napari_msdamil.methods.settings import Resolved, Settings
from napari_msdamil.segmentation.imported import read_mask
from napari_msdamil.segmentation.measures import near_tumor
from napari_msdamil.segmentation.segmenter import Segmenter
from napari_msdamil.slides.damage import damage_note, despite_damage, scan, tell_damage
from napari_msdamil.slides.slide import Slide
from napari_msdamil.tissues.detection import CELL
from napari_msdamil.tissues.grid import Grid, grid_over, untouched
from napari_msdamil.tissues.mask import cached_tissue, found_tissue, ink_and_blur
from napari_msdamil.tissues.patches import VERSION, Patches
from napari_msdamil.tissues.regions import read_regions, within
from napari_msdamil.tissues.stain import ALIKE, colour_gap, colour_moments, normalising_map
from napari_msdamil.workflows.imported import open_for
from napari_msdamil.workflows.segment.slide import segment

MOST_ENLARGED = 1.5
MUCH_BLUR = 0.25
SIGNATURE_PATCHES = 64
CORRECTED = "The tissue mask was corrected by the user."
ATTENDED_PATCHES = 16


@dataclass(frozen=True, eq=False)
class Survey:
    """`views` has the patches at each scale, for each view that this slide has any of.

    `scored` is the tissue that they cover, whichever the view.
    `overview` is the plain tissue at the finest scale. Its rows `filled`, with little glass, show whether the
    slide is familiar, so that a specimen's outline does not count.
    """

    slide: Slide
    scored: Map
    moments: np.ndarray
    overview: Patches
    filled: np.ndarray
    views: dict[str, list[Patches]]
    mask: Map | None
    treatment: dict[str, str]
    notes: list[str]

    @property
    def area(self) -> float:
        """The mm² of tissue that the score is based on."""
        return np.count_nonzero(self.scored.values) * CELL**2 / 1e6

    @property
    def artefacts(self) -> dict[str, float | None]:
        """The slide's shares of ink and blur. Imported features have none."""
        return {} if isinstance(self.slide, ImportedSlide) else ink_and_blur(self.slide)

    @property
    def grids(self) -> dict[str, list[Grid]]:
        return {view: [each.grid for each in scales] for view, scales in self.views.items()}

    @cached_property
    def seen(self) -> dict[str, Map]:
        """The tissue that each view's patches show."""
        keeps = {view: scales[0].keep for view, scales in self.views.items()}
        return {
            view: self.scored if keep is None else within(self.scored, keep) for view, keep in keeps.items()
        }

    @cached_property
    def shares(self) -> dict[str, list[np.ndarray]]:
        """How much of each patch of `views` is that tissue."""
        return {view: tissue_shares(grids, self.seen[view]) for view, grids in self.grids.items()}

    @property
    def typical(self) -> np.ndarray:
        """A sample of the rows `filled`."""
        return self.filled[self.overview.take(self.filled).sample(SIGNATURE_PATCHES)]

    def attended(self, attention: Map) -> np.ndarray:
        """Return those of the rows `filled` on which this map is highest."""
        heat = attention.at(*self.overview.grid.centres()[self.filled].T)
        known = np.flatnonzero(np.isfinite(heat))
        return np.sort(self.filled[known[np.argsort(-heat[known], kind="stable")[:ATTENDED_PATCHES]]])


@dataclass(frozen=True, eq=False)
class _ImportedSurvey(Survey):
    patch_area: float

    @property
    def area(self) -> float:
        """Each patch counts for its nominal area, which is the same with and without the slide."""
        return len(self.overview) * self.patch_area * float(self.overview.grid.share(self.scored).mean())


def open_case(
    case: Case, settings: Settings, progress: Progress | None = None
) -> tuple[Slide, Map | None, Map | None]:
    """Return a case's slide, its regions and, if the method uses one, the mask that came with it."""
    slide = open_for(case, settings)
    mask = read_mask(case.mask, slide, progress) if case.mask and settings.recipe.near_tumor else None
    return slide, read_regions(case.roi, slide, progress) if case.roi else None, mask


def survey_case(settings: Resolved, case: Case, progress: Progress) -> Survey:
    """As `survey_tissue`, within the case's regions."""
    slide, regions, _ = open_case(replace(case, mask=None), settings)
    return survey_tissue(slide, regions, settings, progress)


@despite_damage
def survey_tissue(slide: Slide, regions: Map | None, settings: Resolved, progress: Progress) -> Survey:
    """Return the patches of all tissue, or of that within `regions`, whatever the method's views."""
    if isinstance(slide, ImportedSlide):
        return _survey_imported(slide, regions, settings)
    _check_resolution(slide, settings.scales)
    if protocol_for(settings).slow and not slide.decoder.scanned:  # it cannot start again at a damaged tile
        scan(slide.decoder, progress)
    tissue = cached_tissue(slide)
    tell_damage(slide.decoder, progress)
    if not (plain := _patches(slide, tissue, settings)):
        raise SlideError(
            f"{slide.path}: no tissue was found{' clear of its damaged tiles' * bool(slide.damaged)}."
        )
    moments = _moments(slide, tissue)
    colour = _normalising(slide, moments, settings) if settings.normalise else None
    area = tissue if regions is None else within(tissue, regions)
    if not (scales := plain if regions is None else _patches(slide, area, settings)):
        raise SlideError(f"{slide.path}: no tissue was found in its regions.")
    overview = replace(min(plain, key=lambda each: each.grid.scale), colour=colour)
    views = {"whole": [replace(each, colour=colour) for each in scales]}
    treatment = {"regions": "all tissue" if regions is None else "drawn regions"}
    return Survey(
        slide, area, moments, overview, _well_filled(overview, tissue), views, None, treatment, _notes(slide)
    )


@despite_damage
def survey(
    slide: Slide,
    regions: Map | None,
    mask: Map | None,
    settings: Resolved,
    segmenter: Segmenter | None,
    progress: Progress,
) -> Survey:
    """Decide which patches to look at. A method that needs a mask and is given none segments the slide."""
    plain = replace(survey_tissue(slide, regions, settings, progress), mask=mask)
    if not settings.recipe.near_tumor:
        return plain
    treatment = {
        "regions": "the tissue near tumor" if regions is None else "drawn regions",
        "masks": "the segmenter's mask" if mask is None else "an imported mask",
    }
    if mask is None:
        mask = segment(slide, segmenter=segmenter, device=settings.device, progress=progress)
    has_tumor = bool(_patches(slide, plain.scored, settings, _compartment(mask, "tumor")))
    area = within(plain.scored, near_tumor(mask)) if has_tumor and regions is None else plain.scored
    if not has_tumor:
        by_whom = ", by the stroma member." if "stroma" in settings.recipe.views else "."
        plain.notes.append("No tumor was found, so all the tissue was scored" + by_whom)
    views = {}
    for view in settings.recipe.views:
        sees_all = view == "whole" or (view == "stroma" and not has_tumor)
        if scales := _patches(slide, area, settings, None if sees_all else _compartment(mask, view)):
            views[view] = [replace(each, colour=plain.overview.colour) for each in scales]
    if not views:
        what = " or ".join(settings.recipe.views).replace("whole", "tissue")
        raise SlideError(f"{slide.path}: no {what} was found{'' if regions is None else ' in its regions'}.")
    return replace(plain, scored=area, views=views, mask=mask, treatment=treatment)


def _survey_imported(slide: ImportedSlide, regions: Map | None, settings: Resolved) -> Survey:
    """The tissue is what the other tool's patches cover. Colour is not known, so it is alike for all."""
    overview = min(slide.patches, key=lambda each: each.grid.scale)
    area = slide.covered if regions is None else within(slide.covered, regions)
    scales: list[Patches] = [*slide.patches] if regions is None else slide.patches_within(area, None)
    if not scales:
        raise SlideError(f"{slide.path}: none of its patches lies in its regions.")
    notes = [f"There are no maps, since {slide.why_unplaced}."] if slide.why_unplaced else []
    treatment = {"regions": "all tissue" if regions is None else "drawn regions"}
    scale = min(settings.scales)
    side = scale * (kinds_in(settings.encoder)[scale].pixels or USUAL_PIXELS)
    filled = np.arange(len(overview))
    views = {"whole": scales}
    return _ImportedSurvey(
        slide, area, np.zeros((4, 3)), overview, filled, views, None, treatment, notes, side**2 / 1e6
    )


def _moments(slide: Slide, tissue: Map) -> np.ndarray:
    return remembered(
        digest("colour", VERSION, slide.pixels_key, tissue), partial(colour_moments, slide, tissue)
    )


def _normalising(slide: Slide, moments: np.ndarray, settings: Resolved) -> np.ndarray:
    """A correction that hardly changes the tissue's colour keeps the map, and with it the cached features."""
    if slide.correction.exists and _patches(slide, found := found_tissue(slide), settings):
        before = _moments(slide, found)
        if colour_gap(moments, before) < ALIKE:
            return normalising_map(before)
    return normalising_map(moments)


def _notes(slide: Slide) -> list[str]:
    notes = [damage_note(len(slide.damaged))] if slide.damaged else []
    if slide.correction.exists:
        notes.append(CORRECTED)
    if (blur := ink_and_blur(slide)["blur"] or 0) >= MUCH_BLUR:
        notes.append(f"{blur:.0%} of the tissue is badly blurred. Consider scanning the slide again.")
    if slide.decoder.problem:
        notes.append(f"The slide's colours are as stored, since {slide.decoder.problem}.")
    return notes


def _well_filled(patches: Patches, tissue: Map) -> np.ndarray:
    share = patches.grid.share(tissue)
    return np.flatnonzero(share >= 0.8 * share.max())


def _check_resolution(slide: Slide, scales: tuple[float, ...]) -> None:
    mpp = max(slide.require_spacing())
    if mpp > MOST_ENLARGED * min(scales):
        raise SlideError(
            f"{slide.path}: at {mpp:.3g} µm/px it is too coarse for the scale {min(scales):g}. "
            f"It suits a model with scales such as {mpp:.3g},{2 * mpp:.3g}."
        )


def _patches(slide: Slide, area: Map, settings: Resolved, keep: Map | None = None) -> list[Patches]:
    """Return each scale's patches, or none if a scale has none."""
    area = area if keep is None else within(area, keep)
    if isinstance(slide, ImportedSlide):
        return slide.patches_within(area, keep)
    cover = partial(grid_over, area, slide.extent, size=settings.patch_size, slivers=keep is None)
    grids = protocol_for(settings).grids(cover, partial(untouched, slide=slide))
    return [Patches(slide, grid, keep=keep) for grid in grids] if all(map(len, grids)) else []


def _compartment(mask: Map, view: str) -> Map:
    """As in ECDEDL, all tissue that is not tumor counts as stroma."""
    is_tumor = mask.values == TUMOR
    return replace(mask, values=is_tumor if view == "tumor" else ~is_tumor & (mask.values != GLASS))
