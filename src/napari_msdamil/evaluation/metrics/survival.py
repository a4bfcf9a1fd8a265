"""Metrics of a predicted risk. A patient without the event is censored: known only to have lasted so long."""

from typing import Any

import numpy as np

from napari_msdamil.evaluation.metrics.patients import ratio

EVENTS_AT_ONCE = 256
CROSSED_GROUPS = np.sqrt(1 + 2 / np.pi)
"""As `intervals.CROSSED`. Cutting the risk at its median keeps 2 / π of the variance that is added."""


def concordance(time: np.ndarray, event: np.ndarray, risk: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return Harrell's C-index for each row of `weights`.

    A pair counts if one had the event while the other was known to go on. Equal risks count half.
    """
    right = np.zeros(len(weights))
    pairs = np.zeros(len(weights))
    events = np.flatnonzero(event)
    for start in range(0, len(events), EVENTS_AT_ONCE):
        first = events[start : start + EVENTS_AT_ONCE]
        outlasts = (time[:, None] > time[first]) | ((time[:, None] == time[first]) & (event[:, None] == 0))
        credit = (1 + np.sign(risk[first] - risk[:, None])) / 2
        right += (weights @ (outlasts * credit) * weights[:, first]).sum(axis=1)
        pairs += (weights @ outlasts * weights[:, first]).sum(axis=1)
    return ratio(right, pairs)


def kaplan_meier(time: np.ndarray, event: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each distinct time, and the share that is still without the event after it."""
    from scipy.stats import ecdf

    curve = ecdf(_censored(time, event)).sf
    return curve.quantiles, curve.probabilities


def log_rank(time: np.ndarray, event: np.ndarray, high: np.ndarray, *, crossed: bool) -> float | None:
    """Return the p-value of the log-rank test between the patients who are `high` and the others.

    The groups are `crossed` if they come from a cross-validation of these patients.
    """
    from scipy.stats import logrank, norm

    if high.all() or not high.any() or not event.any():
        return None
    with np.errstate(all="ignore"):
        z = logrank(_censored(time[high], event[high]), _censored(time[~high], event[~high])).statistic
    p = float(2 * norm.sf(abs(z) / (CROSSED_GROUPS if crossed else 1)))
    return p if np.isfinite(p) else None


def martingale_residuals(time: np.ndarray, event: np.ndarray) -> np.ndarray:
    """Return each patient's event less the events expected by their time, by Nelson and Aalen."""
    _, tie, leaving = np.unique(time, return_inverse=True, return_counts=True)
    at_risk = np.cumsum(leaving[::-1])[::-1]
    return event - np.cumsum(np.bincount(tie, event) / at_risk)[tie]


def _censored(time: np.ndarray, event: np.ndarray) -> Any:
    from scipy.stats import CensoredData

    return CensoredData.right_censored(time, event == 0)
