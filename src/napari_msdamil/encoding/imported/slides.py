"""A slide with imported features, as the slide, patches and encoder that all other code knows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import torch

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.table import FEATURE_SUFFIXES
from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.keys import digest, random_from
from napari_msdamil.core.maps import Map, blank_map
from napari_msdamil.encoding.encoder import Encoder
from napari_msdamil.encoding.imported.files import FeatureFile, read_features
from napari_msdamil.encoding.imported.folders import files_of
from napari_msdamil.encoding.imported.kinds import Kind, kinds_in
from napari_msdamil.slides.corrections import Correction
from napari_msdamil.slides.slide import Slide
from napari_msdamil.tissues.detection import CELL
from napari_msdamil.tissues.patches import Patches
from napari_msdamil.tissues.scattered import Scattered, scattered, unplaced

USUAL_PIXELS = 256
MOST_UM = 1e5
"""No slide is longer."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ImportedPatches(Patches):
    """The patches whose features are these `rows` of a file. Their pixels are never read."""

    file: FeatureFile
    rows: np.ndarray = field(repr=False)

    @cached_property
    def key(self) -> str:
        return digest(self.file.path, self.file.fingerprint, self.rows)

    def take(self, indices: np.ndarray) -> "ImportedPatches":
        return replace(self, grid=self.grid.take(indices), rows=self.rows[indices])

    def sample(self, count: int) -> np.ndarray:
        """The same patches are drawn whether or not the slide is here."""
        return np.sort(random_from(self.file.fingerprint).permutation(len(self))[:count])


class ImportedEncoder(Encoder):
    """Every feature is already stored, in the user's files."""

    def __init__(self) -> None:
        self.device = torch.device("cpu")
        self.batch = 1

    def stored(self, patches: Any) -> tuple[np.ndarray, np.ndarray]:
        return np.ones(len(patches), bool), patches.file.vectors[patches.rows]

    def as_it_is(self, pixels: np.ndarray) -> np.ndarray:
        return np.empty((len(pixels), 0), np.float16)


class ImportedSlide(Slide):
    """A slide with its `files` of features by scale. `why_unplaced` says why it can have no maps."""

    def __init__(self, slide: Slide, files: dict[float, FeatureFile]) -> None:
        vars(self).update(vars(slide))
        self.files = files

    @property
    def content_key(self) -> str:
        return digest(super().content_key, *(each.content_key for each in self.files.values()))

    @property
    def why_unplaced(self) -> str | None:
        for file in self.files.values():
            if file.corners is None:
                return f"{file.path.name} does not state where its patches lie"
            if file.side is None:
                return (
                    f"{file.path.name} does not state its patches' size. Keep CLAM's folder patches beside "
                    "h5_files, or give the side in the slide's pixels (--patch-side)"
                )
            if not file.in_um and not self.spacing:
                return "the slide's µm/px is not known. Give it as mpp (--mpp, or the mpp column)"
        return None

    @property
    def patches(self) -> list[ImportedPatches]:
        """All patches, at each scale. Kept here, they would form a cycle that holds on to the features."""
        return [
            ImportedPatches(self, self._grid(scale, file), file=file, rows=np.arange(file.count))
            for scale, file in self.files.items()
        ]

    @cached_property
    def covered(self) -> Map:
        """A boolean map of what the patches cover, as fine as one of tissue."""
        painted = [each.grid.paint(np.ones(len(each))) for each in self.patches]
        ends = [np.add(each.origin, np.multiply(each.values.shape, each.cell)) for each in painted]
        height, width = np.max(ends, axis=0)
        blank = blank_map((height, width), CELL)
        masks = (replace(each, values=each.values > 0).resample(blank).values for each in painted)
        return replace(blank, values=reduce(np.logical_or, masks))

    def patches_within(self, area: Map, keep: Map | None) -> list[Patches]:
        """Return each scale's patches in `area`, or none if a scale has none. `keep` is their compartment."""
        if self.why_unplaced:
            raise SlideError(f"{self.path}: regions and masks cannot be used, since {self.why_unplaced}.")
        scales = [each.take(each.grid.within(area, slivers=keep is None)) for each in self.patches]
        return [replace(each, keep=keep) for each in scales] if all(map(len, scales)) else []

    def _grid(self, scale: float, file: FeatureFile) -> Scattered:
        size = file.kind.pixels or USUAL_PIXELS
        if self.why_unplaced or file.corners is None or file.side is None:
            return unplaced(file.count, scale, size)
        corners, side = file.corners, file.side
        if not file.in_um:
            corners, side = corners * self.spacing, side * self.spacing[1]  # type: ignore[index]
        elif self.mpp:  # STAMP rounds a side up to whole pixels
            side = math.ceil(side / self.mpp - 1e-6) * self.mpp
        if not self._holds(file, corners, side):
            raise SlideError(f"{file.path}: its patches do not fit {self.path}. Is it that slide's file?")
        size = file.kind.pixels or round(file.side)
        return scattered(corners, side, file.kind.scale or round(side / size, 3), size)

    def _holds(self, file: FeatureFile, corners: np.ndarray, side: float) -> bool:
        reach = np.multiply(self.shape, self.spacing) if self.spacing else MOST_UM
        return file.slide_shape in (None, self.shape) and _inside(corners, side, reach)


class AbsentSlide(ImportedSlide):
    """Only the features are here. It is known by them, and whatever needs its pixels is refused."""

    def __init__(self, case: Case, files: dict[float, FeatureFile]) -> None:
        self.path = case.slide
        self.corrections = case.corrections
        self.spacing = (case.mpp, case.mpp) if case.mpp else None
        self.files = files

    def __repr__(self) -> str:
        return f"AbsentSlide({self.path.name!r})"

    @property
    def fingerprint(self) -> str:
        return next(iter(self.files.values())).fingerprint

    @property
    def former_fingerprint(self) -> str:
        return self.fingerprint

    @property
    def content_key(self) -> str:
        return digest(self.spacing, *(each.content_key for each in self.files.values()))

    @property
    def correction(self) -> Correction:
        """There is none."""
        return Correction(self.path, self.fingerprint)

    @property
    def damaged(self) -> frozenset[Any]:
        return frozenset()

    def __getattr__(self, name: str) -> Any:
        if name in ("source", "decoder", "pyramid", "for_viewing", "shape"):
            raise SlideError(
                f"{self.path}: regions and masks need the slide, and only its features are here."
            )
        raise AttributeError(name)

    def _holds(self, file: FeatureFile, corners: np.ndarray, side: float) -> bool:
        return _inside(corners, side, MOST_UM)


def with_files(slide: Slide | Case, files: dict[float, FeatureFile]) -> ImportedSlide:
    """Return a slide, which a case's need not be here, with these features."""
    if isinstance(slide, Case):
        if not has_slide(slide):
            return AbsentSlide(slide, files)
        slide = slide.open_slide()
    return ImportedSlide(slide, files)


def has_slide(case: Case) -> bool:
    return case.slide.suffix.lower() not in FEATURE_SUFFIXES and case.slide.exists()


def read_files(case: Case, folders: Sequence[str], patch_side: float | None = None) -> list[FeatureFile]:
    """Return a case's files, finest first. `patch_side` stands in where a file does not state it."""
    files = [read_features(path) for path in files_of(case, folders)]
    files = [replace(each, side=each.side or patch_side) for each in files]
    return sorted(files, key=lambda each: (each.kind.scale or 0, each.side or 0))


def fitting(files: list[FeatureFile], encoder: str, scales: Sequence[float]) -> dict[float, FeatureFile]:
    """Return the file for each of a model's `scales`, or refuse those that are of another kind."""
    kinds = kinds_in(encoder)
    fits = {}
    for scale in scales:
        kind: Kind = kinds[scale]
        offered = [files[list(kinds).index(scale)]] if len(files) == len(kinds) else files
        if len(files) < len(scales):
            raise SlideError(
                f"{files[0].path}: the model needs a folder of features for each of {len(scales)} scales "
                f"({encoder}). Give --features for each."
            )
        if len(matching := [each for each in offered if each.kind.fits(kind)]) != 1:
            other = offered[0]
            raise SlideError(f"{other.path}: its features ({other.kind}) are not like the model's ({kind}).")
        fits[scale] = matching[0]
    return fits


def _inside(corners: np.ndarray, side: float, reach: Any) -> bool:
    """A patch may overhang. One under 8 µm is a mistake, and would give a map of billions of cells."""
    return bool(side >= 8 and corners.min() > -side and (corners.max(axis=0) < reach).all())
