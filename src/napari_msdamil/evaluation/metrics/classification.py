"""Metrics of classes, for many weightings of the patients at once, which makes a bootstrap quick.

They equal scikit-learn's with `sample_weight`. An undefined value is NaN.
"""

import math

import numpy as np

from napari_msdamil.evaluation.metrics.patients import known_mean, ratio
from napari_msdamil.evaluation.metrics.table import Key

OVERALL = ("auc", "average_precision", "balanced_accuracy", "accuracy")
PER_CLASS = ("sensitivity", "specificity", "precision", "recall", "f1", "auc", "average_precision", "brier")
BINS = 5
MEANS = {"balanced_accuracy": "recall", "auc": "auc", "average_precision": "average_precision"}


def class_metrics(
    truth: np.ndarray, probabilities: np.ndarray, predicted: np.ndarray, weights: np.ndarray
) -> dict[Key, np.ndarray]:
    """Return each metric for each row of `weights`. A class's own are against all the other classes."""
    classes = range(probabilities.shape[1])
    everyone = weights.sum(axis=1)
    values: dict[Key, np.ndarray] = {("accuracy", None): weights @ (predicted == truth) / everyone}
    for c in classes:
        actual = weights @ (truth == c)
        called = weights @ (predicted == c)
        hits = weights @ ((truth == c) & (predicted == c))
        values["sensitivity", c] = values["recall", c] = ratio(hits, actual)
        values["specificity", c] = ratio(everyone - actual - called + hits, everyone - actual)
        values["precision", c] = ratio(hits, called)
        values["f1", c] = ratio(2 * hits, actual + called)
        values["brier", c] = weights @ np.square(probabilities[:, c] - (truth == c)) / everyone
        values["auc", c], values["average_precision", c] = _ranking(truth == c, probabilities[:, c], weights)
    for name, part in MEANS.items():
        mean = known_mean([values[part, c] for c in classes])
        values[name, None] = mean if len(set(truth)) > 1 else np.full_like(mean, np.nan)
    return values


def roc_curve(positive: np.ndarray, score: np.ndarray) -> tuple[list[float], list[float]]:
    """Return 1 - specificity and the sensitivity at each threshold."""
    true, false = (np.append(0, each) for each in _counts(positive, score, np.ones((1, len(score)))))
    return (false / false[-1]).round(4).tolist(), (true / true[-1]).round(4).tolist()


def precision_curve(positive: np.ndarray, score: np.ndarray) -> tuple[list[float], list[float]]:
    """Return the corners of the steps of recall and precision, whose area is the average precision."""
    true, false = (each[0] for each in _counts(positive, score, np.ones((1, len(score)))))
    recall = np.append(0, true / true[-1]).repeat(2)[1:-1]
    return recall.round(4).tolist(), (true / (true + false)).repeat(2).round(4).tolist()


def calibration_curve(positive: np.ndarray, score: np.ndarray) -> tuple[list[float], list[float], list[int]]:
    """Return, for each fifth of the range of probabilities, their mean, the positive share and the count."""
    fifths = np.searchsorted(np.arange(1, BINS) / BINS, score)
    _, bins, sizes = np.unique(fifths, return_inverse=True, return_counts=True)
    predicted, observed = ((np.bincount(bins, values) / sizes).tolist() for values in (score, positive))
    return predicted, observed, sizes.tolist()


def threshold_for(sensitivity: float, scores: np.ndarray) -> float:
    """Return the highest of positive patients' scores that a new one reaches with this probability.

    A new score is as likely to fall in any of the n + 1 gaps between n known ones. With too few of them to
    promise so much, this is the lowest.
    """
    rank = math.floor((1 - sensitivity) * (len(scores) + 1) + 1e-9)
    return float(np.sort(scores)[min(max(rank, 1), len(scores)) - 1])


def _counts(positive: np.ndarray, score: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """Return the true and the false positives at each threshold. Ties share one."""
    order = np.argsort(-score)
    ends = np.flatnonzero(np.diff(score[order], append=-np.inf))
    return [np.cumsum(weights[:, order] * side[order], axis=1)[:, ends] for side in (positive, ~positive)]


def _ranking(positive: np.ndarray, score: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the AUC and the average precision."""
    true, false = _counts(positive, score, weights)
    new_true = np.diff(true, prepend=0)
    new_false = np.diff(false, prepend=0)
    auc = ratio((new_false * (true - new_true / 2)).sum(axis=1), true[:, -1] * false[:, -1])
    precision = true / np.maximum(true + false, 1e-12)
    return auc, np.where(np.isnan(auc), np.nan, ratio((new_true * precision).sum(axis=1), true[:, -1]))
