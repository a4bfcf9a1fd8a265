"""95% intervals from a bootstrap of patients."""

import numpy as np

from napari_msdamil.evaluation.metrics.classification import Key, measure
from napari_msdamil.evaluation.metrics.patients import Patients

TAIL = 0.025

Figure = dict[str, float] | None
"""`value`, `low` and `high`, or None where the patients do not define the metric."""


class Bootstrap:
    """Every metric of some patients, and of resamples that depend only on who they are and the seed."""

    def __init__(self, patients: Patients, seed: int) -> None:
        self._patients = patients
        self._values = {key: value[0] for key, value in measure(patients).items()}
        blocks = [measure(patients, weights) for weights in patients.resamples(seed)]
        self._draws = {key: np.concatenate([block[key] for block in blocks]) for key in self._values}

    def intervals(self) -> dict[Key, Figure]:
        return {
            key: _interval(value, self._draws[key], _evidence(self._patients, key), lowest=0)
            for key, value in self._values.items()
        }

    def minus(self, other: "Bootstrap") -> dict[Key, Figure]:
        """Return the paired differences from another scoring of the same patients, with the same seed."""
        return {
            key: _interval(
                value - other._values[key],
                self._draws[key] - other._draws[key],
                _evidence(self._patients, key),
                lowest=-1,
            )
            for key, value in self._values.items()
        }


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
