"""Metrics for many weightings of the patients at once, which makes a bootstrap a few array operations.

They equal scikit-learn's with `sample_weight`. An undefined value is NaN.
"""

import numpy as np

from napari_msdamil.evaluation.metrics.patients import Patients

OVERALL = ("auc", "average_precision", "balanced_accuracy", "accuracy")
PER_CLASS = ("precision", "recall", "f1", "auc", "average_precision")

Key = tuple[str, int | None]
"""A metric's name, and its class or None for all classes together."""


def measure(patients: Patients, weights: np.ndarray | None = None) -> dict[Key, np.ndarray]:
    """Return each metric's mean over the repeats, for each row of `weights`: by default one row of ones."""
    if not len(patients.truth):
        return {}
    weights = np.ones((1, len(patients.truth))) if weights is None else weights
    repeats = [_metrics(patients.truth, each, weights) for each in patients.probabilities]
    return {key: _mean([each[key] for each in repeats]) for key in repeats[0]}


def _metrics(truth: np.ndarray, probabilities: np.ndarray, weights: np.ndarray) -> dict[Key, np.ndarray]:
    predicted, classes = probabilities.argmax(axis=1), range(probabilities.shape[1])
    found: dict[Key, np.ndarray] = {("accuracy", None): weights @ (predicted == truth) / weights.sum(axis=1)}
    for c in classes:
        actual, called = weights @ (truth == c), weights @ (predicted == c)
        hits = weights @ ((truth == c) & (predicted == c))
        found["precision", c], found["recall", c] = _ratio(hits, called), _ratio(hits, actual)
        found["f1", c] = _ratio(2 * hits, actual + called)
        found["auc", c], found["average_precision", c] = _ranking(truth == c, probabilities[:, c], weights)
    for name, part in (("balanced_accuracy", "recall"), ("auc", "auc"), ("average_precision",) * 2):
        mean = _mean([found[part, c] for c in classes])
        found[name, None] = mean if len(set(truth)) > 1 else np.full_like(mean, np.nan)
    return found


def _ranking(positive: np.ndarray, score: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the AUC and the average precision of one class against the rest. Ties share a threshold."""
    order = np.argsort(-score)
    ends = np.flatnonzero(np.diff(score[order], append=-np.inf))
    true, false = (
        np.cumsum(weights[:, order] * side[order], axis=1)[:, ends] for side in (positive, ~positive)
    )
    new_true, new_false = np.diff(true, prepend=0), np.diff(false, prepend=0)
    auc = _ratio((new_false * (true - new_true / 2)).sum(axis=1), true[:, -1] * false[:, -1])
    precision = true / np.maximum(true + false, 1e-12)
    return auc, np.where(np.isnan(auc), np.nan, _ratio((new_true * precision).sum(axis=1), true[:, -1]))


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(len(top), np.nan), where=bottom > 0)


def _mean(rows: list[np.ndarray]) -> np.ndarray:
    """Return the mean of the rows that have a value."""
    return _ratio(np.nansum(rows, axis=0), np.isfinite(rows).sum(axis=0))
