"""Metrics of a predicted number, for many weightings of the patients at once. An undefined value is NaN."""

import numpy as np

from napari_msdamil.evaluation.metrics.patients import ratio
from napari_msdamil.evaluation.metrics.table import Key


def number_metrics(truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> dict[Key, np.ndarray]:
    """Return each metric for each row of `weights`."""
    shares = weights / weights.sum(axis=1, keepdims=True)
    spearman = _correlation(_ranks(truth, weights), _ranks(predicted, weights), shares)
    return {
        ("spearman", None): spearman,
        ("pearson", None): np.where(np.isnan(spearman), np.nan, _correlation(truth, predicted, shares)),
        ("mae", None): shares @ np.abs(predicted - truth),
    }


def _ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each value's rank about the middle one, in each weighting. Ties share their mean rank."""
    _, tie, sizes = np.unique(values, return_inverse=True, return_counts=True)
    through = np.cumsum(weights[:, np.argsort(values)], axis=1)[:, np.cumsum(sizes) - 1]
    return (through - np.diff(through, prepend=0) / 2 - through[:, -1:] / 2)[:, tie]


def _correlation(x: np.ndarray, y: np.ndarray, shares: np.ndarray) -> np.ndarray:
    x, y = (each - (shares * each).sum(axis=1, keepdims=True) for each in (x, y))
    spread = np.sqrt((shares * x * x).sum(axis=1) * (shares * y * y).sum(axis=1))
    return ratio((shares * x * y).sum(axis=1), spread).clip(-1, 1)
