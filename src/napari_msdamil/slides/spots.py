"""The places where a slide's maps are highest, and what the slide looks like there."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from napari_msdamil.core.maps import Map
from napari_msdamil.slides.slide import Slide


@dataclass(frozen=True)
class Spot:
    """A cell of the map at `scale`: its middle as (y, x), and its side, in µm."""

    centre: tuple[float, float]
    side: float
    scale: float
    value: float


def top_spots(maps: Mapping[float, Map], count: int) -> list[Spot]:
    """Return the highest cells across the scales, leaving out those that overlap a higher one."""
    left = {scale: np.where(np.isfinite(each.values), each.values, -np.inf) for scale, each in maps.items()}
    spots: list[Spot] = []
    while left and len(spots) < count:
        scale = max(left, key=lambda scale: left[scale].max())
        row, column = np.unravel_index(left[scale].argmax(), left[scale].shape)
        if (value := float(left[scale][row, column])) == -np.inf:
            break
        ys, xs = maps[scale].centres()
        spots.append(spot := Spot((float(ys[row]), float(xs[column])), maps[scale].cell, scale, value))
        for other, heatmap in maps.items():
            reach = 0.499 * (spot.side + heatmap.cell)
            near = (abs(each - at) < reach for each, at in zip(heatmap.centres(), spot.centre, strict=True))
            left[other][np.ix_(*near)] = -np.inf
    return spots


def spot_views(slide: Slide, spot: Spot, maps: Mapping[float, Map]) -> dict[float, np.ndarray]:
    """Return a patch of RGB pixels around the spot at each of the maps' scales, the finest first."""
    size = round(maps[min(maps)].cell / min(maps))
    y, x = spot.centre
    return {
        scale: slide.picture((y - size * scale / 2, x - size * scale / 2), (size, size), scale)
        for scale in sorted(maps)
    }


def magnification(scale: float) -> str:
    """Return µm/px as a pathologist says it."""
    return f"{10 / scale:.3g}x"
