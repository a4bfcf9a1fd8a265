"""95% intervals from a bootstrap of patients."""

import numpy as np

from napari_msdamil.evaluation.metrics import Key, measure
from napari_msdamil.evaluation.patients import Patients

TAIL = 0.025

Figure = dict[str, float] | None
"""`value`, `low` and `high`, or None where the patients do not define the metric."""


def intervals(patients: Patients, seed: int) -> dict[Key, Figure]:
    """Return every metric with its interval."""
    draws = _bootstrap(patients, seed)
    return {
        key: _interval(value[0], draws[key], _evidence(patients, key), lowest=0)
        for key, value in measure(patients).items()
    }


def differences(first: Patients, second: Patients, seed: int) -> dict[Key, Figure]:
    """Return first minus second, for two scorings of the same patients, resampled together."""
    values, draws = (
        [measure(each) for each in (first, second)],
        [_bootstrap(each, seed) for each in (first, second)],
    )
    return {
        key: _interval(
            values[0][key][0] - values[1][key][0],
            draws[0][key] - draws[1][key],
            _evidence(first, key),
            lowest=-1,
        )
        for key in values[0]
    }


def _bootstrap(patients: Patients, seed: int) -> dict[Key, np.ndarray]:
    blocks = [measure(patients, weights) for weights in patients.resamples(seed)]
    return {key: np.concatenate([block[key] for block in blocks]) for key in blocks[0]}


def _interval(value: float, draws: np.ndarray, patients: float, lowest: float) -> Figure:
    """Return the percentile interval, widened for the kind of patient that the sample may have missed.

    A bootstrap only redraws what it saw, so it gives a perfect score no width. But n patients miss a
    kind with a share of 1 - 0.025^(1/n) one time in 40, and such patients could all go either way.
    For a perfect proportion this is the Clopper-Pearson bound.
    """
    if np.isnan(value):
        return None
    unseen = 1 - TAIL ** (1 / patients)
    low, high = np.nanquantile(np.append(draws, value), [TAIL, 1 - TAIL])
    return {
        "value": float(value),
        "low": float(min(low, value - unseen * (value - lowest))),
        "high": float(max(high, value + unseen * (1 - value))),
    }


def _evidence(patients: Patients, key: Key) -> float:
    """Return the number of patients that a metric rests on."""
    (name, c), counts = key, patients.per_class
    everyone = float(patients.patient.max() + 1)
    if name == "accuracy":
        return everyone
    if name == "precision":
        return max(1.0, (patients.probabilities.argmax(axis=2) == c).sum(axis=1).mean())
    if c is not None and name != "auc":
        return max(1.0, counts[c])
    sides = counts if c is None else np.array([counts[c], counts.sum() - counts[c]])
    sides = sides[sides > 0]
    return min(everyone, len(sides) ** 2 / (1 / sides).sum())  # classes weigh alike, so the small ones count
