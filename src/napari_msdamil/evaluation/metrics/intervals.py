"""95% intervals from a bootstrap of patients, or of sites."""

import numpy as np

from napari_msdamil.cohort.sites import ENOUGH_SITES
from napari_msdamil.evaluation.endpoints.base import Endpoint
from napari_msdamil.evaluation.metrics.patients import Patients
from napari_msdamil.evaluation.metrics.table import METRICS, Figure, Key

TAIL = 0.025
CROSSED = np.sqrt(2)
"""In cross-validation each patient is scored by the others and helps to score them. A chance likeness of two
thus counts twice, which doubles the variance where there is nothing to learn. Resampling cannot see that."""


class Bootstrap:
    """Every metric of some patients, and of resamples that depend only on who they are and the seed.

    If the answers are `crossed`, they come from a cross-validation of these patients. If they come from
    models that had not seen the site, whole sites are redrawn where there are enough, since sites differ.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        patients: Patients,
        seed: int,
        *,
        crossed: bool = False,
        new_sites: bool = False,
    ) -> None:
        self.of_sites = new_sites and len(set(patients.site.tolist())) >= ENOUGH_SITES
        self._values = {key: value[0] for key, value in endpoint.measure(patients).items()}
        self._support = {key: endpoint.support(patients, key) for key in self._values}
        blocks = [
            endpoint.measure(patients, weights)
            for weights in patients.resamples(seed, of_sites=self.of_sites)
        ]
        self._draws = {key: np.concatenate([block[key] for block in blocks]) for key in self._values}
        for key, value in self._values.items() if crossed else ():
            self._draws[key] = value + CROSSED * (self._draws[key] - value)

    def intervals(self) -> dict[Key, Figure]:
        figures = {}
        for key, value in self._values.items():
            metric = METRICS[key[0]]
            figures[key] = _interval(
                value, self._draws[key], self._support[key], metric.lowest, metric.highest
            )
        return figures

    def minus(self, other: "Bootstrap") -> dict[Key, Figure]:
        """Return the paired differences from another scoring of the same patients, with the same seed."""
        figures = {}
        for key, value in self._values.items():
            span = METRICS[key[0]].highest - METRICS[key[0]].lowest
            draws = self._draws[key] - other._draws[key]
            figures[key] = _interval(value - other._values[key], draws, self._support[key], -span, span)
        return figures


def _interval(value: float, draws: np.ndarray, patients: float, lowest: float, highest: float) -> Figure:
    """Return the percentile interval, widened for the kind of patient that the sample may have missed.

    A bootstrap only redraws what it saw, so it gives a perfect score no width. But n patients miss a
    kind with a share of 1 - 0.025^(1/n) one time in 40, and such patients could all go either way.
    For a perfect proportion this is the Clopper-Pearson bound. A metric without limits is not widened.
    """
    if np.isnan(value):
        return None
    low, high = np.nanquantile(np.append(draws, value), [TAIL, 1 - TAIL]).clip(lowest, highest)
    if np.isfinite(highest):
        unseen = 1 - TAIL ** (1 / patients)
        low = min(low, value - unseen * (value - lowest))
        high = max(high, value + unseen * (highest - value))
    return {"value": float(value), "low": float(low), "high": float(high)}
