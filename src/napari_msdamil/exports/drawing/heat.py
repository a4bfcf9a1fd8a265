"""The values that are drawn: attention on 0..1, clipped to the tissue and cut off."""

import math
from dataclasses import replace

import numpy as np

from napari_msdamil.core.maps import Map
from napari_msdamil.exports.drawing.window import Window
from napari_msdamil.methods.outputs import known_values
from napari_msdamil.methods.pooling.attention import random_bags

FINENESS = {1.0: 1e6, 8.0: 7e6}
"""A map is drawn in squares of as few µm as each key, as far as their number stays within its value."""
ROUGH = {8.0: 5e5}
"""The same for a map that is soon replaced."""


def scale_per_slide(attention: dict[float, Map]) -> dict[float, Map]:
    """Return the logits with the slide's lowest quarter, over all scales, at 0 and its highest at 1.

    A few very low values would otherwise leave nearly all the tissue coloured.
    """
    values = known_values(attention)
    if values.size and (least := np.percentile(values, 25, method="lower")) < values.max():
        values = values.clip(least)
    return _with_values(attention, _stretch(values))


def scale_per_bag(attention: dict[float, Map]) -> dict[float, Map]:
    """Return the paper's heatmap: the weights within random bags of 100 regions, each scaled to 0..1."""
    values = known_values(attention)
    if regions := max(np.isfinite(heat.values).sum() for heat in attention.values()):
        for bag in random_bags(len(values), regions):
            values[bag] = _stretch(np.exp(values[bag] - values[bag].max()))
    return _with_values(attention, values)


def clipped(heat: Map, tissue: Map | None, *, smooth: bool, rough: bool = False) -> Map:
    """Return a map in smaller squares, which end where the tissue does."""
    fineness = ROUGH if rough else FINENESS
    steps = (min(heat.cell / finest, math.sqrt(most / heat.values.size)) for finest, most in fineness.items())
    finer = max(1, int(max(steps)))
    rows, columns = heat.values.shape
    window = Window(heat.origin, (rows * finer, columns * finer), heat.cell / finer)
    values = heat.values.astype(np.float32).repeat(finer, axis=0).repeat(finer, axis=1)
    if smooth and finer > 1:
        total, share = (
            window.interpolate(replace(heat, values=each.astype(np.float32)))
            for each in (np.nan_to_num(heat.values), np.isfinite(heat.values))
        )
        np.divide(total, share, out=values, where=np.isfinite(values))
    if tissue is not None:
        top, left = (each - tissue.cell for each in tissue.origin)
        framed = Map(np.pad(tissue.values * np.uint8(255), 1), tissue.cell, (top, left))
        values[window.interpolate(framed) < 128] = np.nan
    return Map(values, window.step, heat.origin)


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
        maps[scale] = replace(heat, values=filled)
    return maps
