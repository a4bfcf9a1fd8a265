"""The places where a slide's maps are highest, and what the slide looks like there."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from napari_msdamil.core.maps import Map
from napari_msdamil.slides.slide import Slide


@dataclass(frozen=True)
class Spot:
    """A patch of the map at `scale`: its middle as (y, x), and its side, in µm."""

    centre: tuple[float, float]
    side: float
    scale: float
    value: float


def top_spots(maps: Mapping[float, Map], count: int) -> list[Spot]:
    """Return the highest patches across the scales, leaving out those that overlap a higher one."""
    maps = {scale: by_patch(each) for scale, each in maps.items()}
    left = {scale: np.where(np.isfinite(each.values), each.values, -np.inf) for scale, each in maps.items()}
    spots: list[Spot] = []
    while left and len(spots) < count:
        scale = max(left, key=lambda scale: left[scale].max())
        row, column = np.unravel_index(left[scale].argmax(), left[scale].shape)
        if (value := float(left[scale][row, column])) == -np.inf:
            break
        ys, xs = maps[scale].centres()
        spots.append(spot := Spot((float(ys[row]), float(xs[column])), _side(maps[scale]), scale, value))
        for other, heatmap in maps.items():
            reach = 0.499 * (spot.side + _side(heatmap))
            near = (abs(each - at) < reach for each, at in zip(heatmap.centres(), spot.centre, strict=True))
            left[other][np.ix_(*near)] = -np.inf
    return spots


def by_patch(heatmap: Map) -> Map:
    """Return the mean over a patch at each place where one fits, if patches are longer than cells."""
    if (span := heatmap.span) == 1:
        return heatmap
    values = heatmap.values
    for axis in (0, 1):
        values = sliding_window_view(values, span, axis).mean(axis=-1)
    y, x = (corner + (span - 1) / 2 * heatmap.cell for corner in heatmap.origin)
    return Map(values, heatmap.cell, (y, x), span)


def _side(heatmap: Map) -> float:
    return heatmap.span * heatmap.cell


def spot_views(slide: Slide, spot: Spot, maps: Mapping[float, Map]) -> dict[float, np.ndarray]:
    """Return a patch of RGB pixels around the spot at each of the maps' scales, the finest first."""
    size = round(_side(maps[min(maps)]) / min(maps))
    y, x = spot.centre
    return {
        scale: slide.picture((y - size * scale / 2, x - size * scale / 2), (size, size), scale)
        for scale in sorted(maps)
    }


def magnification(scale: float) -> str:
    """Return µm/px as a pathologist says it."""
    return f"{10 / scale:.3g}x"
