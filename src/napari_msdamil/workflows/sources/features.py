"""Patches that another program cut and encoded. The slide need not be here."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any, TypeVar

import numpy as np

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.keys import digest
from napari_msdamil.core.maps import Map, blank_map
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.encoding.imported.folders import fitting, has_slide, read_files
from napari_msdamil.encoding.imported.kinds import kinds_in
from napari_msdamil.encoding.imported.patches import USUAL_PIXELS, ImportedPatches, placed, why_unplaced
from napari_msdamil.methods.settings import Resolved
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.results.result import Result
from napari_msdamil.tissues.detection import CELL
from napari_msdamil.tissues.mask import cached_tissue, removed_tissue
from napari_msdamil.tissues.patches import Patches
from napari_msdamil.tissues.regions import within
from napari_msdamil.tissues.scattered import unplaced
from napari_msdamil.workflows.sources.base import PatchSource, Survey

T = TypeVar("T")


class FeatureSource(PatchSource):
    """A case's `files` of features, by scale. `why_unplaced` says why they can have no maps."""

    def __init__(self, case: Case, settings: Resolved, slide: Slide | None = None) -> None:
        files = read_files(case, settings.features or (), settings.patch_side)
        self.files = fitting(files, settings.encoder, settings.scales)
        self._slide = slide or (case.open_slide() if has_slide(case) else None)
        self.path = self._slide.path if self._slide else case.slide
        self._corrections = case.corrections
        self._is_clean = settings.clean_patches
        given = (case.mpp, case.mpp) if case.mpp else None
        self._spacing = self._slide.spacing if self._slide else given
        reasons = (why_unplaced(file, self._spacing) for file in self.files.values())
        self.why_unplaced = next(filter(None, reasons), None)
        finest = min(settings.scales)
        self._nominal_side = finest * (kinds_in(settings.encoder)[finest].pixels or USUAL_PIXELS)

    @property
    def slide(self) -> Slide:
        if self._slide is None:
            raise SlideError(
                f"{self.path}: regions and masks need the slide, and only its features are here."
            )
        return self._slide

    @property
    def fingerprints(self) -> list[str]:
        own = [file.fingerprint for file in self.files.values()]
        return [self._slide.fingerprint, *own] if self._slide else own

    @property
    def content_key(self) -> str:
        of_slide = (self._slide.content_key, self._slide.canvas.corner) if self._slide else self._spacing
        return digest(of_slide, *(file.content_key for file in self.files.values()))

    def look_up(self, by_fingerprint: Mapping[str, T]) -> T | None:
        found = [self._slide.look_up(by_fingerprint)] if self._slide else []
        found += map(by_fingerprint.get, self.fingerprints)
        return next((each for each in found if each is not None), None)

    def blank(self, **fields: Any) -> Result:
        if self._slide:
            return Result.of(self._slide, **fields)
        return Result(
            slide=str(self.path.resolve()),
            fingerprint=self.fingerprint,
            mpp=self._spacing[1] if self._spacing else None,
            corrections=self._corrections,
            **fields,
        )

    def survey(self, regions: Map | None, settings: Resolved, progress: Progress) -> Survey:
        """The tissue is what the patches cover. Colour is not known, so it is alike for all slides."""
        overview = min(self._all, key=lambda each: each.grid.scale)
        area = self._covered if regions is None else within(self._covered, regions)
        if not (scales := self._all if regions is None else self.patches(area, settings)):
            raise SlideError(f"{self.path}: none of its patches lies in its regions.")
        notes = [f"There are no maps, since {self.why_unplaced}."] if self.why_unplaced else []
        treatment = {"regions": "all tissue" if regions is None else "drawn regions"}
        filled = np.arange(len(overview))
        return Survey(
            self, area, np.zeros((4, 3)), overview, filled, {"whole": scales}, None, treatment, notes
        )

    def patches(self, area: Map, settings: Resolved, keep: Map | None = None) -> list[Patches]:
        if self.why_unplaced:
            raise SlideError(f"{self.path}: regions and masks cannot be used, since {self.why_unplaced}.")
        area = area if keep is None else within(area, keep)
        scales = [each.take(each.grid.within(area, slivers=keep is None)) for each in self._all]
        return [replace(each, keep=keep) for each in scales] if all(map(len, scales)) else []

    def area(self, surveyed: Survey) -> float:
        """Each patch counts for its nominal area, which is the same with and without the slide."""
        patches = surveyed.overview
        return len(patches) * self._nominal_side**2 / 1e6 * float(patches.grid.share(surveyed.scored).mean())

    def drawable(self, result: Result, progress: Progress) -> Result:
        """Patches whose places are not known give only a score. If the slide is here, say what is missing."""
        if not self.why_unplaced:
            with suppress(SlideError):  # the slide may be absent, or its µm/px unknown
                return replace(result, detected_tissue=cached_tissue(self.slide))
            return result
        if self._slide:
            progress.emit(Note(f"{self.path} has no maps, since {self.why_unplaced}."))
        members = {view: replace(each, attention={}, outputs=None) for view, each in result.members.items()}
        return replace(result, attention={}, members=members)

    @cached_property
    def _all(self) -> list[Patches]:
        """All patches at each scale, but for those that show tissue which the user removed."""
        is_corrected = self._is_clean and self._slide and self._slide.correction.exists
        removed = (
            removed_tissue(self.slide, with_ink=False) if is_corrected and not self.why_unplaced else None
        )
        scales: list[Patches] = []
        for scale, file in self.files.items():
            if self.why_unplaced:
                grid = unplaced(file.count, scale, file.kind.pixels or USUAL_PIXELS)
            else:
                grid = placed(file, self._spacing, self._slide)
            patches = ImportedPatches(grid, file, np.arange(file.count))
            if removed:
                patches = patches.take(np.flatnonzero(~removed.touched_by(grid.centres(), grid.side)))
            if not len(patches):
                raise SlideError(f"{self.path}: at some scale, every patch shows removed tissue.")
            scales.append(patches)
        return scales

    @cached_property
    def _covered(self) -> Map:
        """A boolean map of what the patches cover, as fine as one of tissue."""
        if self.why_unplaced:
            return Map(np.zeros((1, 1), bool), CELL)
        painted = [each.grid.paint(np.ones(len(each))) for each in self._all]
        ends = [np.add(each.origin, np.multiply(each.values.shape, each.cell)) for each in painted]
        height, width = np.max(ends, axis=0)
        blank = blank_map((height, width), CELL)
        masks = (replace(each, values=each.values > 0).resample(blank).values for each in painted)
        return replace(blank, values=reduce(np.logical_or, masks))
