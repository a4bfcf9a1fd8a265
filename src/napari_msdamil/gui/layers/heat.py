"""The values on screen: attention on 0..1, smoothed and cut off. Stored maps are never changed."""

from dataclasses import replace

import cv2
import numpy as np

from napari_msdamil.core.maps import Map
from napari_msdamil.methods.outputs import known_values
from napari_msdamil.methods.pooling.attention import random_bags

SMOOTH_SIDE, MOST_FINER, BLUR = 1024, 8, 0.35
"""A smoothed map has up to 8 times finer cells while it fits 1,024. The blur's sigma is in the old cells."""


def scale_per_slide(attention: dict[float, Map]) -> dict[float, Map]:
    """Return the logits with the slide's lowest, over all scales, at 0 and its highest at 1."""
    return _with_values(attention, _stretch(known_values(attention)))


def scale_per_bag(attention: dict[float, Map]) -> dict[float, Map]:
    """Return the paper's heatmap: the weights within random bags of 100 regions, each scaled to 0..1."""
    values = known_values(attention)
    if regions := max(np.isfinite(heat.values).sum() for heat in attention.values()):
        for bag in random_bags(len(values), regions):
            values[bag] = _stretch(np.exp(values[bag] - values[bag].max()))
    return _with_values(attention, values)


def smoothed(heat: Map) -> Map:
    """Blur a map within its known cells, so that glass neither takes nor gives any value."""
    finer = int(np.clip(SMOOTH_SIDE // max(heat.values.shape), 1, MOST_FINER))
    values = heat.values.astype(np.float32).repeat(finer, axis=0).repeat(finer, axis=1)
    known = np.isfinite(values)
    total, share = (
        cv2.GaussianBlur(each, (0, 0), BLUR * finer) for each in (np.nan_to_num(values), np.float32(known))
    )
    return Map(np.divide(total, share, out=values, where=known), heat.cell / finer, heat.origin)


def strongest(heat: Map, percent: float) -> Map:
    """Keep the given share of a map's known cells: those farthest from 0."""
    size = np.abs(heat.values)
    if percent >= 100 or np.isnan(size).all():
        return heat
    least = -np.percentile(-size[np.isfinite(size)], percent, method="inverted_cdf")
    return replace(heat, values=np.where(size >= least, heat.values, np.nan))


def _stretch(values: np.ndarray) -> np.ndarray:
    span = np.ptp(values) if values.size else 0
    return (values - values.min()) / span if span else np.full_like(values, 0.5)


def _with_values(attention: dict[float, Map], values: np.ndarray) -> dict[float, Map]:
    """The reverse of `known_values`."""
    maps = {}
    for scale, heat in attention.items():
        known = np.isfinite(heat.values)
        filled = np.full(heat.values.shape, np.nan, np.float32)
        filled[known], values = np.split(values, [known.sum()])
        maps[scale] = Map(filled, heat.cell, heat.origin)
    return maps
