"""What follows from a tumor/stroma mask: areas, their ratio, and the tissue near tumor."""

from dataclasses import dataclass

import cv2
import numpy as np

from napari_msdamil.core.maps import GLASS, OTHER, STROMA, TUMOR, Map

NEAR = 250.0
LEAST_TUMOR = 0.005
"""In mm²: a square of about 70 µm. A segmenter's stray cells on benign tissue would else give any ratio."""
TOO_LITTLE = f"less than {LEAST_TUMOR} mm² of tumor"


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


def areas(mask: Map, regions: Map | None = None) -> Areas:
    """Return the area of each compartment, within `regions` if given."""
    values = mask.values if regions is None else mask.values[regions.resample(mask).values]
    cell = (mask.cell / 1000) ** 2
    return Areas(*(int(np.count_nonzero(values == each)) * cell for each in (TUMOR, STROMA, OTHER)))


def near_tumor(mask: Map, distance: float = NEAR) -> Map:
    """Return a boolean map of the tissue within `distance` µm of tumor; all False without tumor."""
    cells = cv2.distanceTransform((mask.values != TUMOR).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return Map((cells <= distance / mask.cell) & (mask.values != GLASS), mask.cell, mask.origin)
