"""A slide's tissue: as the user corrected it, or else found once and then taken from the cache."""

import numpy as np

from napari_msdamil.cache.arrays import remembered
from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.keys import digest
from napari_msdamil.core.maps import Map
from napari_msdamil.slides.damage import despite_damage, holes, without_damage
from napari_msdamil.slides.slide import Slide
from napari_msdamil.tissues.detection import CELL, blank_cells, find_tissue
from napari_msdamil.tissues.patches import VERSION


@despite_damage
def cached_tissue(slide: Slide) -> Map:
    """Damaged tiles are left out. A slide is refused if they may hide more tissue than is left."""
    values = slide.correction.load(blank_cells(slide, CELL, bool).values.shape)
    if values is None:
        values = remembered(
            digest("tissue mask", VERSION, slide.pixels_key), lambda: find_tissue(slide).values
        )
    tissue = without_damage(Map(values, CELL), slide)
    lost = sum((bottom - top) * (right - left) for top, left, bottom, right in holes(slide))
    if lost and lost > np.count_nonzero(tissue.values) * CELL**2:
        raise SlideError(
            f"{slide.path}: {len(slide.damaged)} of its tiles are damaged, and they cover more than the "
            "tissue that is left. Copy or scan it again."
        )
    return tissue
