"""Pictures of the patches that a model attended to most."""

from collections.abc import Mapping

import numpy as np
from imagecodecs import jpeg_encode

from napari_msdamil.core.maps import Map
from napari_msdamil.slides.slide import Slide

SHOWN = 6


def most_attended(slide: Slide, attention: Mapping[float, Map], size: int) -> list[tuple[float, bytes]]:
    """Return (µm/px, JPEG) of the patches of `size` px with the highest values, across the scales."""
    best = []
    for scale, found in attention.items():
        y, x = found.centres()
        cells = np.argwhere(np.isfinite(found.values))
        for row, column in cells[np.argsort(-found.values[*cells.T])[:SHOWN]]:
            corner = y[row] - size * scale / 2, x[column] - size * scale / 2
            best.append((found.values[row, column], scale, corner))
    return [
        (scale, bytes(jpeg_encode(np.ascontiguousarray(slide.read(corner, (size, size), scale)), level=85)))
        for _, scale, corner in sorted(best, reverse=True)[:SHOWN]
    ]
