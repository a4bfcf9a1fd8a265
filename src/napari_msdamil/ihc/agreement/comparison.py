"""`Comparison`: an aligned pair, and how each map of the H&E agrees with DAB."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.maps import GLASS, TUMOR, Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.ihc.agreement.marker import (
    THRESHOLD,
    THRESHOLDS,
    dab_level,
    found_tissue,
    measure_dab,
    measure_nuclei,
    unit_spacing,
)
from napari_msdamil.ihc.agreement.measures import Agreement, agree
from napari_msdamil.ihc.registration.aligned import Aligned
from napari_msdamil.ihc.registration.warp import Warp
from napari_msdamil.ihc.section import Section

if TYPE_CHECKING:
    from napari_msdamil.ihc.counting.shares import Count

MASK, BASELINE = "tumor mask", "nuclear density"
ERRORS_PER_CELL = 2
CELLS_ACROSS = 48
"""Without a heatmap, which brings its own cells."""
ENOUGH_CELLS = 200
"""Tissue with fewer patches than this is scored in smaller cells, down to those of the fine map."""
LEAST_TISSUE = 0.25
COARSE = " The maps have one value a patch, since the features came from the cache."


@dataclass(frozen=True, eq=False)
class Comparison:
    """`dab` holds `dab_level`s. `maps` and `tissue`, the IHC's share of each cell, have the scored cells.

    `tissue` is NaN outside the shared tissue. `agreements` has each map's figures at `threshold`.
    The heatmaps are `coarse` if their result came from the cache, and so lacks the detail within patches.
    `warnings` are the reasons to distrust that result.

    `section` is the IHC at low power, and `shared` the H&E's tissue that was found on it. `count` has the
    marker's figures in all of that and in each of `regions`, if it was counted, and `uncounted` says why it
    could not be.
    """

    aligned: Aligned
    section: Section
    shared: Map
    dab: Map
    tissue: Map
    maps: dict[str, Map]
    threshold: float = THRESHOLD
    seed: int = 0
    coarse: bool = False
    agreements: dict[str, Agreement] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    regions: dict[str, Map] = field(default_factory=dict)
    count: "Count | None" = None
    uncounted: str = ""

    @property
    def unit(self) -> str:
        return "µm" if self.aligned.he.mpp else "px"

    @property
    def error(self) -> float:
        return self.aligned.warp.error * unit_spacing(self.aligned.he)[1]

    @property
    def cells(self) -> int:
        return int(np.isfinite(self.tissue.values).sum())

    def positive(self) -> Map:
        """Return the DAB-positive share of each cell's tissue."""
        pixels = replace(self.dab, values=self.dab.values >= dab_level(self.threshold))
        shares = pixels.resample(self.tissue, average=True).values
        return replace(self.tissue, values=shares / self.tissue.values)

    def scored(self, threshold: float, progress: Progress | None = None) -> "Comparison":
        """Return this comparison with its figures at a DAB threshold."""
        threshold = check_threshold(threshold)
        count = self.count and replace(self.count, threshold=threshold)
        other = replace(self, threshold=threshold, agreements={}, count=count)
        shares = other.positive()
        for name, _ in (progress or Progress()).parts("Scoring", list(self.maps)):
            other.agreements[name] = agree(self.maps[name], shares, 0.5 if name == MASK else None, self.seed)
        return other

    def describe(self) -> str:
        """Return one sentence each on the alignment and the squares."""
        warp = self.aligned.warp
        how = f" from {len(warp.landmarks)} landmarks" if len(warp.landmarks) else ""
        lost = f" Pieces of the H&E that were not found, and are left out: {len(warp.lost)}."
        return (
            f"Aligned to about {max(self.error, 1):.0f} {self.unit}{how}{', mirrored' * warp.mirrored}."
            f"{lost if len(warp.lost) else ''} Scored on {self.cells:,} squares of {self.tissue.cell:.0f} "
            f"{self.unit}, with DAB positive from optical density {self.threshold:.2f}.{COARSE * self.coarse}"
        )


def check_threshold(threshold: float) -> float:
    low, high = THRESHOLDS
    if not low <= threshold <= high:
        raise InputError(f"The DAB threshold must lie between {low} and {high}, not {threshold}.")
    return round(threshold, 2)


def gather_maps(
    he: Section,
    ihc: Section,
    warp: Warp,
    heatmaps: Mapping[str, Map],
    mask: Map | None,
    progress: Progress,
) -> Comparison:
    """Return a comparison that is yet to be `scored`. All maps get the same cells, to be comparable."""
    dab = measure_dab(he, ihc, warp, progress)
    nuclei = measure_nuclei(he, warp)
    cells = _cells(dab, heatmaps, warp.error * unit_spacing(he.slide)[1])

    def share(of: Map, where: np.ndarray) -> np.ndarray:
        return replace(of, values=where).resample(cells, average=True).values

    maps = {name: each.resample(cells, average=True) for name, each in heatmaps.items()}
    if mask is not None:
        tumor = share(mask, mask.values == TUMOR) / share(mask, mask.values != GLASS).clip(1e-6)
        maps[MASK] = replace(cells, values=tumor.round(4))
    maps[BASELINE] = nuclei.resample(cells, average=True)
    tissue = replace(cells, values=share(dab, dab.values > 0))
    shared = np.minimum(tissue.values, share(nuclei, np.isfinite(nuclei.values))) >= LEAST_TISSUE
    shared &= np.isfinite([each.values for each in maps.values()]).all(axis=0)
    tissue.values[~shared] = np.nan
    return Comparison(Aligned(he.slide, ihc.slide, warp), ihc, found_tissue(he, warp), dab, tissue, maps)


def _cells(area: Map, heatmaps: Mapping[str, Map], error: float) -> Map:
    """Return cells over `area`: whole numbers of the finest map's, no finer than the error allows."""
    extent = np.multiply(area.values.shape, area.cell)
    default = Map(np.empty((0, 0)), extent.max() / CELLS_ACROSS, area.origin)
    finest = min(heatmaps.values(), key=lambda each: each.cell, default=default)
    wanted = min(
        finest.span * finest.cell, area.cell * math.sqrt(np.count_nonzero(area.values) / ENOUGH_CELLS)
    )
    cell = finest.cell * max(
        1, math.ceil(ERRORS_PER_CELL * error / finest.cell), int(wanted / finest.cell + 1e-6)
    )
    y, x = finest.origin + np.floor(np.subtract(area.origin, finest.origin) / cell) * cell
    shape = np.ceil((area.origin + extent - (y, x)) / cell - 1e-6).astype(int)
    return Map(np.zeros(shape, np.float32), float(cell), (float(y), float(x)))
