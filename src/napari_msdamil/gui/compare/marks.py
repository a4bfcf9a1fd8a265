"""What can be marked on a compared section: DAB, disagreement and the counted regions."""

import cv2
import numpy as np

from napari_msdamil.core.maps import Map
from napari_msdamil.exports.drawing.overlay import Overlay, labels_overlay
from napari_msdamil.exports.drawing.sections import Outline
from napari_msdamil.ihc.agreement.comparison import Comparison
from napari_msdamil.ihc.agreement.marker import dab_level
from napari_msdamil.ihc.agreement.measures import DAB_ONLY, MAP_ONLY
from napari_msdamil.ihc.counting.shares import REGIONS, Count
from napari_msdamil.ihc.registration.aligned import Aligned

DAB, DISAGREEMENT = "DAB-positive", "Disagreement"
MARKS = "Nothing", DAB, DISAGREEMENT
DIFFERENCES = {
    MAP_ONLY: ("map high, DAB-negative", "#ff00ff"),
    DAB_ONLY: ("map low, DAB-positive", "#000000"),
}
REGION_COLOURS = {"drawn": "#00b000", "lasso": "#000000", "hottest": "#ff8c00"}


def mark_overlay(comparison: Comparison, mark: str, name: str, threshold: float) -> Overlay | None:
    """`name` is the map whose disagreement is meant."""
    if mark == DAB:
        return labels_overlay(mark, comparison.dab, {dab_level(threshold): (DAB, "#00e05a")})
    if mark == DISAGREEMENT:
        return labels_overlay(mark, comparison.agreements[name].disagreement, DIFFERENCES, 0.5)
    return None


def counted_outlines(count: Count, aligned: Aligned) -> list[Outline]:
    """Return the drawn regions and the hottest square, as they were counted on the section."""
    lines = {
        name: [aligned.warp.map_points(aligned.he_pixels(line)) for line in _edges(region)]
        for name, region in count.regions.items()
        if name in REGION_COLOURS
    }
    if count.hottest:
        top, left, bottom, right = count.hottest
        corners = np.array([(top, left), (top, right), (bottom, right), (bottom, left)])
        lines["hottest"] = [count.fields.pixels_of(corners)]
    return [Outline(REGIONS[name], REGION_COLOURS[name], own) for name, own in lines.items()]


def _edges(region: Map) -> list[np.ndarray]:
    contours = cv2.findContours(region.values.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    return [(each[:, 0, ::-1] + 0.5) * region.cell + region.origin for each in contours]
