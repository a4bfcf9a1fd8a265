"""What follows from a tumor/stroma mask: areas, the tumor bed, their ratios, and the tissue near tumor."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy import ndimage

from napari_msdamil.core.maps import GLASS, OTHER, STROMA, TUMOR, Map

NEAR = 250.0
LEAST_TUMOR = 0.005
"""In mm²: a square of about 70 µm. A segmenter's stray cells on benign tissue would else give any ratio."""
BED_CELL, BED_GAP = 32.0, 500.0
"""In µm: the grid of the tumor bed, and the widest gap between nests that belongs to it."""
LEAST_NEST_SHARE, LEAST_NEAR_SHARE = 0.25, 0.05
"""The tumor in a square of a nest, and within `NEAR` of it, as shares of those areas."""
FIELD_RADIUS = 1000.0
"""In µm. The field has 3.1 mm², as a 10x objective shows."""
RIM, SIDE_ANGLE = 0.75, np.radians(60)
"""Each of a field's four sides is an arc of this angle, from this share of the radius outwards."""
LEAST_FILLED = 0.75
"""The share of a field that must be tumor or stroma."""
TOO_LITTLE = f"less than {LEAST_TUMOR} mm² of tumor"
NO_BED = "too few or too scattered nests for a tumor bed"
NO_FIELD = "no field of 3.1 mm² has tumor on all sides"


@dataclass(frozen=True)
class Areas:
    """In mm²."""

    tumor: float
    stroma: float
    other: float

    @property
    def ratio(self) -> float | None:
        """The tumor-stroma ratio, tumor / (tumor + stroma); None with too little tumor."""
        return self.tumor / (self.tumor + self.stroma) if self.tumor >= LEAST_TUMOR else None


@dataclass(frozen=True, eq=False)
class Measures:
    """The areas in the `whole` mask and `in_bed`, and the stroma-richest field's (y, x) in µm and ratio."""

    whole: Areas
    bed: Map
    in_bed: Areas
    field: tuple[float, float] | None
    field_ratio: float | None

    @property
    def no_ratio(self) -> str:
        """Why some of the three ratios are missing, if any are."""
        if self.whole.ratio is None:
            return TOO_LITTLE
        return NO_BED if self.in_bed.ratio is None else NO_FIELD * (self.field is None)


def measure(mask: Map, regions: Map | None = None) -> Measures:
    """Measure a mask, within `regions` if given."""
    if regions is not None:
        mask = replace(mask, values=mask.values * regions.resample(mask).values)
    step = max(round(BED_CELL / mask.cell), 1)
    cell = step * mask.cell
    areas = _counts(mask.values, step) * np.float32((mask.cell / 1000) ** 2)
    nests = _nests(areas[0], cell)
    bed = _bed(nests, areas, cell)
    field = ratio = None
    if (ratios := _field_ratios(areas, areas[0] * nests, cell)).min() < np.inf:
        y, x = mask.origin + (np.array(np.unravel_index(ratios.argmin(), ratios.shape)) + 0.5) * cell
        field = float(y), float(x)
        ratio = float(ratios.min())
    whole, in_bed = (
        Areas(*(round(float(each.sum(dtype=float)), 6) for each in part)) for part in (areas, areas[:, bed])
    )
    return Measures(whole, Map(bed, cell, mask.origin), in_bed, field, ratio)


def near_tumor(mask: Map, distance: float = NEAR) -> Map:
    """Return a boolean map of the tissue within `distance` µm of tumor; all False without tumor."""
    near = _grown(mask.values == TUMOR, distance / mask.cell)
    return Map(near & (mask.values != GLASS), mask.cell, mask.origin)


def _counts(values: np.ndarray, step: int) -> np.ndarray:
    """Return how many cells of tumor, stroma and other tissue each square of `step` cells has, (3, h, w)."""
    padded = np.pad(values, [(0, -side % step) for side in values.shape])
    rows = padded.reshape(-1, step, padded.shape[1])
    columns = np.array([(rows == each).sum(axis=1, dtype=np.uint16) for each in (TUMOR, STROMA, OTHER)])
    return np.add.reduce([columns[..., first::step] for first in range(step)], dtype=np.float32)


def _nests(tumor: np.ndarray, cell: float) -> np.ndarray:
    """Return the squares of tumor, without the specks that have too little of it near them."""
    nearby = _summed(tumor, np.hypot(*_offsets(NEAR / cell)) <= 1)
    return (tumor >= LEAST_NEST_SHARE * (cell / 1000) ** 2) & (
        nearby >= LEAST_NEAR_SHARE * np.pi * (NEAR / 1000) ** 2
    )


def _bed(nests: np.ndarray, areas: np.ndarray, cell: float) -> np.ndarray:
    """Close the tissue between nests, fill the holes, and drop the pieces that hold too little tumor."""
    radius = BED_GAP / 2 / cell
    margin = int(radius) + 2
    closed = ~_grown(~_grown(np.pad(nests, margin), radius), radius)
    bed = closed[margin:-margin, margin:-margin] & areas.any(axis=0)
    pieces, _ = ndimage.label(ndimage.binary_fill_holes(bed))
    return (np.bincount(pieces.ravel(), areas[0].ravel()) >= LEAST_TUMOR)[pieces] & (pieces > 0)


def _field_ratios(areas: np.ndarray, nests: np.ndarray, cell: float) -> np.ndarray:
    """Return the ratio of the field around each square, or infinity where that field does not count."""
    y, x = _offsets(FIELD_RADIUS / cell)
    distance = np.hypot(y, x)
    tumor, stroma = (_summed(each, distance <= 1) for each in areas[:2])
    counts = tumor + stroma >= LEAST_FILLED * np.pi * (FIELD_RADIUS / 1000) ** 2
    for towards in (y, -y, x, -x):
        side = (distance >= RIM) & (distance <= 1) & (towards >= distance * np.cos(SIDE_ANGLE / 2))
        counts &= _summed(nests, side) >= LEAST_TUMOR
    return np.divide(tumor, tumor + stroma, out=np.full_like(tumor, np.inf), where=counts)


def _offsets(radius: float) -> np.ndarray:
    """Return the y and x of the squares around one, in units of `radius`."""
    return (np.indices((2 * int(radius) + 1,) * 2) - int(radius)) / radius


def _summed(values: np.ndarray, within: np.ndarray) -> np.ndarray:
    return cv2.filter2D(values, -1, within.astype(np.float32), borderType=cv2.BORDER_CONSTANT)


def _grown(cells: np.ndarray, radius: float) -> np.ndarray:
    return cv2.distanceTransform((~cells).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE) <= radius
