"""A slide's tissue: as the user corrected it, or else found once and then taken from the cache."""

import numpy as np

from napari_msdamil.cache.arrays import remembered
from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.keys import digest
from napari_msdamil.core.maps import Map
from napari_msdamil.slides.damage import despite_damage, holes, without_damage
from napari_msdamil.slides.slide import Slide
from napari_msdamil.tissues.blur import shows_focus
from napari_msdamil.tissues.detection import BLURRED, CELL, INK, SOFT, blank_cells, find_contents, is_tissue

VERSION = 3
"""Part of the key in the cache. Raise it with any change to what detection finds."""


@despite_damage
def cached_tissue(slide: Slide) -> Map:
    """Damaged tiles are left out. A slide is refused if they may hide more tissue than is left."""
    values = slide.correction.load(blank_cells(slide, CELL, bool).values.shape)
    tissue = found_tissue(slide) if values is None else without_damage(Map(values, CELL), slide)
    lost = sum((bottom - top) * (right - left) for top, left, bottom, right in holes(slide))
    if lost and lost > np.count_nonzero(tissue.values) * CELL**2:
        raise SlideError(
            f"{slide.path}: {len(slide.damaged)} of its tiles are damaged, and they cover more than the "
            "tissue that is left. Copy or scan it again."
        )
    return tissue


def found_tissue(slide: Slide) -> Map:
    """Return the tissue as it was before any correction."""
    return without_damage(Map(is_tissue(_contents(slide)), CELL), slide)


def removed_tissue(slide: Slide, *, with_ink: bool = True) -> Map | None:
    """Return what the user took out of the tissue and what was detected as ink, or None if there is none."""
    contents = _contents(slide)
    found = is_tissue(contents)
    kept = slide.correction.load(contents.shape)
    removed = (found | (with_ink & (contents == INK))) & ~(found if kept is None else kept)
    return Map(removed, CELL) if removed.any() else None


@despite_damage
def ink_and_blur(slide: Slide) -> dict[str, float | None]:
    """Return the share of ink in all that lies on the glass, and the share of the tissue that is blurred.

    They describe the scan, so a corrected mask does not change them. A coarse slide has no share of blur.
    """
    contents = _contents(slide)
    ink, soft, blurred = (int((contents == each).sum()) for each in (INK, SOFT, BLURRED))
    total = int(np.count_nonzero(contents))
    blur = round((soft + blurred) / max(total - ink, 1), 4)
    return {"ink": round(ink / max(total, 1), 4), "blur": blur if shows_focus(slide) else None}


def _contents(slide: Slide) -> np.ndarray:
    return remembered(digest("tissue mask", VERSION, slide.pixels_key), lambda: find_contents(slide))
