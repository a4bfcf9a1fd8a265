"""Patches that are cut from a slide's tissue."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from napari_msdamil.cache.arrays import remembered
from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.keys import digest
from napari_msdamil.core.maps import Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.methods.protocols import protocol_for
from napari_msdamil.methods.settings import Resolved
from napari_msdamil.slides.damage import damage_note, despite_damage, scan, tell_damage
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.results.result import Result
from napari_msdamil.tissues.detection import CELL
from napari_msdamil.tissues.grid import Grid, grid_over, untouched
from napari_msdamil.tissues.mask import cached_tissue, found_tissue, ink_and_blur, removed_tissue
from napari_msdamil.tissues.patches import VERSION, Patches, SlidePatches
from napari_msdamil.tissues.regions import within
from napari_msdamil.tissues.stain import ALIKE, colour_gap, colour_moments, normalising_map
from napari_msdamil.workflows.sources.base import PatchSource, Survey

T = TypeVar("T")
MOST_ENLARGED = 1.5
MUCH_BLUR = 0.25
CORRECTED = "The tissue mask was corrected by the user."
CLEAN = "Patches that show ink or removed tissue were left out."


class PixelSource(PatchSource):
    def __init__(self, slide: Slide) -> None:
        self.path = slide.path
        self._slide = slide

    @property
    def slide(self) -> Slide:
        return self._slide

    @property
    def fingerprints(self) -> list[str]:
        return [self.slide.fingerprint]

    @property
    def content_key(self) -> str:
        return self.slide.content_key

    def look_up(self, by_fingerprint: Mapping[str, T]) -> T | None:
        return self.slide.look_up(by_fingerprint)

    def blank(self, **fields: Any) -> Result:
        return Result.of(self.slide, **ink_and_blur(self.slide), **fields)

    @despite_damage
    def survey(self, regions: Map | None, settings: Resolved, progress: Progress) -> Survey:
        slide = self.slide
        _check_resolution(slide, settings.scales)
        if protocol_for(settings).slow and not slide.decoder.scanned:  # it cannot start again at damage
            scan(slide.decoder, progress)
        tissue = cached_tissue(slide)
        tell_damage(slide.decoder, progress)
        notes = _notes(slide) + [CLEAN] * bool(self._removed(settings))
        if not (plain := self.patches(tissue, settings)):
            if CLEAN in notes and tissue.values.any():
                raise SlideError(f"{slide.path}: at some scale, every patch shows ink or removed tissue.")
            raise SlideError(
                f"{slide.path}: no tissue was found{' clear of its damaged tiles' * bool(slide.damaged)}."
            )
        moments = _moments(slide, tissue)
        colour = self._normalising(moments, settings) if settings.normalise else None
        area = tissue if regions is None else within(tissue, regions)
        if not (scales := plain if regions is None else self.patches(area, settings)):
            raise SlideError(f"{slide.path}: no tissue was found in its regions.")
        overview = replace(min(plain, key=lambda each: each.grid.scale), colour=colour)
        views = {"whole": [replace(each, colour=colour) for each in scales]}
        treatment = {"regions": "all tissue" if regions is None else "drawn regions"}
        filled = _well_filled(overview, tissue)
        return Survey(self, area, moments, overview, filled, views, None, treatment, notes)

    def patches(self, area: Map, settings: Resolved, keep: Map | None = None) -> list[Patches]:
        area = area if keep is None else within(area, keep)
        cover = partial(grid_over, area, self.slide.extent, size=settings.patch_size, slivers=keep is None)
        removed = self._removed(settings)
        grids = protocol_for(settings).grids(cover, partial(self._usable, removed))
        scales: list[Patches] = [SlidePatches(grid, self.slide, removed, keep=keep) for grid in grids]
        return scales if all(map(len, scales)) else []

    def area(self, surveyed: Survey) -> float:
        return np.count_nonzero(surveyed.scored.values) * CELL**2 / 1e6

    def _normalising(self, moments: np.ndarray, settings: Resolved) -> np.ndarray:
        """A correction that hardly changes the tissue's colour keeps the map, and so the cached features.

        One that removes tissue does not, since that tissue shaped the map.
        """
        slide = self.slide
        may_keep = slide.correction.exists and not (
            settings.clean_patches and removed_tissue(slide, with_ink=False)
        )
        if may_keep and self.patches(found := found_tissue(slide), settings):
            before = _moments(slide, found)
            if colour_gap(moments, before) < ALIKE:
                return normalising_map(before)
        return normalising_map(moments)

    def _usable(self, removed: Map | None, grid: Grid) -> Grid:
        """A patch is left out whole, since a model could also learn from the hole that blanking leaves."""
        grid = untouched(grid, self.slide)
        if removed is None:
            return grid
        return grid.take(np.flatnonzero(~removed.touched_by(grid.centres(), grid.size * grid.scale)))

    def _removed(self, settings: Resolved) -> Map | None:
        return removed_tissue(self.slide) if settings.clean_patches else None


def _moments(slide: Slide, tissue: Map) -> np.ndarray:
    return remembered(
        digest("colour", VERSION, slide.pixels_key, tissue), partial(colour_moments, slide, tissue)
    )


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
