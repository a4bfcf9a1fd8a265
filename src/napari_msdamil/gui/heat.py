"""Attention logits on the 0..1 of a colour bar."""

import math

import numpy as np

from napari_msdamil.core.maps import Map

BAG = 100


def scale_per_slide(attention: dict[float, Map]) -> dict[float, Map]:
    """Return the logits with the slide's lowest, over all scales, at 0 and its highest at 1."""
    return _with_values(attention, _stretch(_known_values(attention)))


def scale_per_bag(attention: dict[float, Map]) -> dict[float, Map]:
    """Return the paper's heatmap: the weights within random bags of 100 regions, each scaled to 0..1."""
    values = _known_values(attention)
    regions = max(np.isfinite(found.values).sum() for found in attention.values())
    if regions:
        order = np.random.default_rng(0).permutation(len(values))
        for bag in np.array_split(order, math.ceil(regions / BAG)):
            values[bag] = _stretch(np.exp(values[bag] - values[bag].max()))
    return _with_values(attention, values)


def _stretch(values: np.ndarray) -> np.ndarray:
    span = np.ptp(values) if values.size else 0
    return (values - values.min()) / span if span else np.full_like(values, 0.5)


def _known_values(attention: dict[float, Map]) -> np.ndarray:
    known = [found.values[np.isfinite(found.values)] for found in attention.values()]
    return np.concatenate([np.empty(0, np.float32), *known])


def _with_values(attention: dict[float, Map], values: np.ndarray) -> dict[float, Map]:
    """The reverse of `_known_values`."""
    maps = {}
    for scale, found in attention.items():
        known, filled = np.isfinite(found.values), np.full(found.values.shape, np.nan, np.float32)
        filled[known], values = np.split(values, [known.sum()])
        maps[scale] = Map(filled, found.cell, found.origin)
    return maps
