"""How a metric varies between folds and between repeats."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from napari_msdamil.cohort.case import Case
from napari_msdamil.evaluation.metrics.classification import Key, measure
from napari_msdamil.evaluation.metrics.intervals import TAIL, Figure
from napari_msdamil.evaluation.metrics.patients import by_patient


def over_folds(
    cases: Sequence[Case], scores: np.ndarray, folds: np.ndarray, classes: Sequence[str]
) -> dict[Key, dict[str, float] | None]:
    """Return each metric's `mean` and `standard_error` over the folds that define it.

    Repeats reuse the patients, so their folds are not pooled: each repeat's two numbers are averaged.
    """
    repeats = [
        _values(cases, [np.where((fold == k)[:, None], each, np.nan) for k in np.unique(fold)], classes)
        for each, fold in zip(scores, folds, strict=True)
    ]
    found: dict[Key, dict[str, float] | None] = {}
    for key in repeats[0]:
        pairs = [(np.mean(each[key]), stats.sem(each[key])) for each in repeats if len(each[key]) > 1]
        mean, error = np.mean(pairs, axis=0).tolist() if pairs else (0, 0)
        found[key] = {"mean": mean, "standard_error": error} if pairs else None
    return found


def over_repeats(cases: Sequence[Case], scores: np.ndarray, classes: Sequence[str]) -> dict[Key, Figure]:
    """Return each metric's mean over the repeats, with Student's 95% interval for that mean."""
    return {key: _student(values) for key, values in _values(cases, list(scores), classes).items()}


def _values(cases: Sequence[Case], parts: list[np.ndarray], classes: Sequence[str]) -> dict[Key, list[float]]:
    found: dict[Key, list[float]] = {}
    for part in parts:
        for key, value in measure(by_patient(cases, part, classes)).items():
            found.setdefault(key, []).extend(value[np.isfinite(value)].tolist())
    return found


def _student(values: list[float]) -> Figure:
    if len(values) < 2:
        return None
    mean, reach = float(np.mean(values)), float(stats.t.ppf(1 - TAIL, len(values) - 1) * stats.sem(values))
    return {"value": mean, "low": max(0.0, mean - reach), "high": min(1.0, mean + reach)}
