"""How a metric varies between folds and between repeats."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from napari_msdamil.cohort.case import Case
from napari_msdamil.evaluation.endpoints.base import Endpoint
from napari_msdamil.evaluation.metrics.intervals import TAIL
from napari_msdamil.evaluation.metrics.table import METRICS, Figure, Key, Metric


def over_folds(
    endpoint: Endpoint, cases: Sequence[Case], answers: np.ndarray, folds: np.ndarray
) -> dict[Key, dict[str, float] | None]:
    """Return each metric's `mean` and `standard_error` over the folds that define it.

    Repeats reuse the patients, so their folds are not pooled: each repeat's two numbers are averaged.
    """
    repeats = [
        _values(endpoint, cases, [np.where((fold == k)[:, None], each, np.nan) for k in np.unique(fold)])
        for each, fold in zip(answers, folds, strict=True)
    ]
    figures: dict[Key, dict[str, float] | None] = {}
    for key in repeats[0]:
        pairs = [(np.mean(each[key]), stats.sem(each[key])) for each in repeats if len(each[key]) > 1]
        mean, error = np.mean(pairs, axis=0).tolist() if pairs else (0, 0)
        figures[key] = {"mean": mean, "standard_error": error} if pairs else None
    return figures


def over_repeats(endpoint: Endpoint, cases: Sequence[Case], answers: np.ndarray) -> dict[Key, Figure]:
    """Return each metric's mean over the repeats, with Student's 95% interval for that mean."""
    repeats = _values(endpoint, cases, list(answers))
    return {key: _student(values, METRICS[key[0]]) for key, values in repeats.items()}


def _values(endpoint: Endpoint, cases: Sequence[Case], parts: list[np.ndarray]) -> dict[Key, list[float]]:
    values: dict[Key, list[float]] = {}
    for part in parts:
        for key, value in endpoint.measure(endpoint.patients(cases, part)).items():
            values.setdefault(key, []).extend(value[np.isfinite(value)].tolist())
    return values


def _student(values: list[float], metric: Metric) -> Figure:
    if len(values) < 2:
        return None
    mean = float(np.mean(values))
    reach = float(stats.t.ppf(1 - TAIL, len(values) - 1) * stats.sem(values))
    return {"value": mean, "low": max(metric.lowest, mean - reach), "high": min(metric.highest, mean + reach)}
