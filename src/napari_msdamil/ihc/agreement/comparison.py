"""`Comparison`: an aligned pair, and how each map of the H&E agrees with DAB."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.maps import GLASS, TUMOR, Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.ihc.agreement.marker import (
    THRESHOLD,
    THRESHOLDS,
    dab_level,
    measure_dab,
    measure_nuclei,
    unit_spacing,
)
from napari_msdamil.ihc.agreement.measures import Agreement, agree
from napari_msdamil.ihc.registration.aligned import Aligned
from napari_msdamil.ihc.registration.warp import Warp
from napari_msdamil.ihc.section import Section

MASK, BASELINE = "tumor mask", "nuclear density"
ERRORS_PER_CELL = 2
CELLS_ACROSS = 48
"""Without attention, which brings its own cells."""
LEAST_TISSUE = 0.25


@dataclass(frozen=True, eq=False)
class Comparison:
    """`dab` holds `dab_level`s. `maps` and `tissue`, the IHC's share of each cell, have the scored cells.

    `tissue` is NaN outside the shared tissue. `agreements` has each map's figures at `threshold`.
    """

    aligned: Aligned
    dab: Map
    tissue: Map
    maps: dict[str, Map]
    threshold: float = THRESHOLD
    seed: int = 0
    agreements: dict[str, Agreement] = field(default_factory=dict)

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
        return replace(
            self.tissue, values=pixels.resample(self.tissue, average=True).values / self.tissue.values
        )

    def scored(self, threshold: float, progress: Progress | None = None) -> "Comparison":
        """Return this comparison with its figures at a DAB threshold."""
        other = replace(self, threshold=check_threshold(threshold), agreements={})
        shares = other.positive()
        for name, _ in (progress or Progress()).parts("Scoring", list(self.maps)):
            other.agreements[name] = agree(self.maps[name], shares, 0.5 if name == MASK else None, self.seed)
        return other

    def describe(self) -> str:
        """Return one sentence each on the alignment and the cells."""
        warp, unit = self.aligned.warp, self.unit
        how = (
            f" from {len(warp.landmarks)} landmarks" * bool(len(warp.landmarks))
            + ", mirrored" * warp.mirrored
        )
        lost = f" Pieces of the H&E that were not found, and are left out: {len(warp.lost)}." * bool(
            len(warp.lost)
        )
        return (
            f"Aligned to about {max(self.error, 1):.0f} {unit}{how}.{lost} Scored on {self.cells:,} cells of "
            f"{self.tissue.cell:.0f} {unit}, with DAB positive from optical density {self.threshold:.2f}."
        )


def check_threshold(threshold: float) -> float:
    if not THRESHOLDS[0] <= threshold <= THRESHOLDS[1]:
        raise InputError(
            f"The DAB threshold must lie between {THRESHOLDS[0]} and {THRESHOLDS[1]}, not {threshold}."
        )
    return round(threshold, 2)


def attention_name(scale: float) -> str:
    return f"attention {scale:g} µm/px"


def gather_maps(
    he: Section,
    ihc: Section,
    warp: Warp,
    attention: Mapping[float, Map],
    mask: Map | None,
    progress: Progress,
) -> Comparison:
    """Return a comparison that is yet to be `scored`. All maps get the same cells, to be comparable."""
    dab, nuclei = measure_dab(he, ihc, warp, progress), measure_nuclei(he, warp)
    cells = _cells(dab, attention, warp.error * unit_spacing(he.slide)[1])

    def on_cells(found: Map, values: np.ndarray | None = None) -> Map:
        return (found if values is None else replace(found, values=values)).resample(cells, average=True)

    maps = {attention_name(scale): on_cells(found) for scale, found in sorted(attention.items())}
    if mask is not None:
        tumor, stained = (
            on_cells(mask, each).values for each in (mask.values == TUMOR, mask.values != GLASS)
        )
        maps[MASK] = replace(cells, values=(tumor / stained.clip(1e-6)).round(4))
    maps[BASELINE] = on_cells(nuclei)
    tissue = on_cells(dab, dab.values > 0)
    shared = np.minimum(tissue.values, on_cells(nuclei, np.isfinite(nuclei.values)).values) >= LEAST_TISSUE
    shared &= np.isfinite([found.values for found in maps.values()]).all(axis=0)
    tissue.values[~shared] = np.nan
    return Comparison(Aligned(he.slide, ihc.slide, warp), dab, tissue, maps)


def _cells(area: Map, attention: Mapping[float, Map], error: float) -> Map:
    """Return cells over `area`: whole numbers of the finest attention's, no finer than the error allows."""
    extent = np.multiply(area.values.shape, area.cell)
    default = Map(np.empty((0, 0)), extent.max() / CELLS_ACROSS, area.origin)
    finest = min(attention.values(), key=lambda found: found.cell, default=default)
    cell = finest.cell * max(1, math.ceil(ERRORS_PER_CELL * error / finest.cell))
    y, x = finest.origin + np.floor(np.subtract(area.origin, finest.origin) / cell) * cell
    shape = np.ceil((area.origin + extent - (y, x)) / cell - 1e-6).astype(int)
    return Map(np.zeros(shape, np.float32), float(cell), (float(y), float(x)))
