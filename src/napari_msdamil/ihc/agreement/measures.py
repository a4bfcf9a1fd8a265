"""Spearman correlation, AUC and Dice between a map and DAB, over the same cells."""

import math
from dataclasses import dataclass

import numpy as np

from napari_msdamil.core.maps import Map
from napari_msdamil.ihc.agreement.bootstrap import BlockBootstrap, Statistic

FEWEST_CELLS, FEWEST_POSITIVE = 20, 5
LEAST_SHARE, ONE_NUCLEUS = 0.01, 30.0
"""A positive cell has at least this share stained, or this many µm²."""
UNKNOWN = Statistic()
MAP_ONLY, DAB_ONLY = 1, 2
"""The values of a map of disagreement."""


@dataclass(frozen=True, eq=False)
class Agreement:
    """How one map agrees with DAB. Its cells count as high from `threshold`. Blocks are in the map's unit."""

    disagreement: Map
    spearman: Statistic = UNKNOWN
    auc: Statistic = UNKNOWN
    dice: Statistic = UNKNOWN
    threshold: float = math.nan
    block: float = math.nan
    note: str = ""


def positive_share(dab: Map) -> float:
    """Return the share of positive tissue that makes a cell positive: half of that in the hot spots.

    One fixed share would leave no cell positive for a sparse marker, or none negative for a diffuse one.
    """
    known = dab.values[np.isfinite(dab.values)]
    least = min(LEAST_SHARE, ONE_NUCLEUS / dab.cell**2)
    return max(least, float(np.percentile(known, 99)) / 2) if len(known) else math.nan


def agree(scores: Map, dab: Map, threshold: float | None = None, seed: int = 0) -> Agreement:
    """Score a map against the DAB-positive share of the same cells, where both have a value.

    Without a `threshold`, as many cells count as high as are DAB-positive.
    """
    used = np.isfinite(scores.values) & np.isfinite(dab.values)
    values, shares = scores.values[used], dab.values[used]
    positive = shares >= positive_share(dab)
    disagreement = Map(np.zeros(used.shape, np.uint8), dab.cell, dab.origin)
    if note := _obstacle(values, shares, positive):
        return Agreement(disagreement, note=note)
    threshold = _matching_threshold(values, positive.sum()) if threshold is None else threshold
    high = values >= threshold
    disagreement.values[used] = MAP_ONLY * (high & ~positive) + DAB_ONLY * (positive & ~high)
    orders = [np.unique(each, return_inverse=True)[1] for each in (values, shares)]
    bootstrap = BlockBootstrap(used, values, shares)
    observed = _figures(orders, high, positive, np.ones(len(values)))
    resampled = np.array([_figures(orders, high, positive, each) for each in bootstrap.weights(seed)])
    spearman, auc, dice = map(bootstrap.interval, observed, resampled.T, (-1, 0, 0))
    return Agreement(disagreement, spearman, auc, dice, threshold, bootstrap.side * dab.cell)


def _obstacle(values: np.ndarray, shares: np.ndarray, positive: np.ndarray) -> str:
    if len(values) < FEWEST_CELLS:
        return f"the sections share {len(values)} squares, and a score needs {FEWEST_CELLS}"
    if positive.sum() < FEWEST_POSITIVE:
        return f"fewer than {FEWEST_POSITIVE} squares are DAB-positive at this threshold"
    if np.ptp(shares) < 1e-4:
        return "DAB is the same in every square at this threshold"
    return "the map is the same in every square" if np.ptp(values) == 0 else ""


def _matching_threshold(values: np.ndarray, count: int) -> float:
    levels, sizes = np.unique(values, return_counts=True)
    return float(levels[np.abs(sizes[::-1].cumsum()[::-1] - count).argmin()])


def _figures(
    orders: list[np.ndarray], high: np.ndarray, positive: np.ndarray, weights: np.ndarray
) -> list[float]:
    """Return Spearman's correlation, AUC and Dice of cells that each count `weights` times."""
    first, second = (_centred_ranks(order, weights) for order in orders)
    weighted = weights * first
    positives = weights @ positive
    return [
        _ratio(weighted @ second, math.sqrt((weighted @ first) * (weights @ second**2))),
        0.5 + _ratio(weighted @ positive, positives * (weights.sum() - positives)),  # Mann and Whitney's U
        _ratio(2 * weights @ (high & positive), weights @ high + positives),
    ]


def _centred_ranks(order: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each cell's rank less the mean rank. Ties share theirs."""
    ties = np.bincount(order, weights)
    return (ties.cumsum() - ties / 2 - ties.sum() / 2)[order]


def _ratio(above: float, below: float) -> float:
    return float(above / below) if below > 0 else math.nan
