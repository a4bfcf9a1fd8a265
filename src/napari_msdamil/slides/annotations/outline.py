"""`Annotation`: one outline, whichever program drew it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import ArrayLike

IGNORE = "ignore*"
"""QuPath's class of what is to be left out."""


@dataclass(frozen=True)
class Annotation:
    """A polygon, and its class in lower case, without subclasses; "" if it has none.

    The polygon is empty for a point, a line or a stray click.
    """

    polygon: shapely.Polygon
    name: str = ""


def annotation(rings: Sequence[ArrayLike], name: str) -> Annotation:
    """Return the annotation of an outline and its holes, each as (x, y) corners. Rings need not be closed."""
    corners = [np.asarray(ring, float)[:, :2] if np.size(ring) else np.empty((0, 2)) for ring in rings]
    if not all((np.abs(ring) < 1e12).all() for ring in corners):
        raise ValueError("some of its coordinates are not numbers of pixels")
    name = name.split(":")[0].strip().lower()
    if not corners or not _encloses(corners[0]):
        return Annotation(shapely.Polygon(), name)
    return Annotation(shapely.Polygon(corners[0], list(filter(_encloses, corners[1:]))), name)


def _encloses(ring: np.ndarray) -> bool:
    return len(ring) >= 3 and shapely.LineString(ring).convex_hull.area > 0
