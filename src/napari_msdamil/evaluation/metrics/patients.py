"""The patients that metrics count, and resamples of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress

import numpy as np

RESAMPLES = 2000
WEIGHTS_AT_ONCE = 2**20


@dataclass(frozen=True, eq=False)
class Patients:
    """One entry for each patient and label: who it is, its target, and its slides' scores taken together.

    `scores` is (repeats, entries, n), and `cutoffs` (repeats, entries): that of the fold or model that
    answered, or NaN. `groups` has a small number for each entry, such as its class, and `site` its site.
    `keys` has each entry's `patient_key`.
    """

    patient: np.ndarray
    truth: np.ndarray
    groups: np.ndarray
    scores: np.ndarray
    cutoffs: np.ndarray
    site: np.ndarray
    keys: list[str]

    @property
    def count(self) -> int:
        return len(set(self.patient.tolist()))

    def take(self, chosen: np.ndarray) -> "Patients":
        """Return the entries that a mask chooses."""
        patient, site = (
            np.unique(each[chosen], return_inverse=True)[1] for each in (self.patient, self.site)
        )
        answers = self.scores[:, chosen], self.cutoffs[:, chosen]
        keys = list(compress(self.keys, chosen))
        return Patients(patient, self.truth[chosen], self.groups[chosen], *answers, site, keys)

    def resamples(self, seed: int, *, of_sites: bool = False) -> Iterator[np.ndarray]:
        """Yield blocks of bootstrap weights, (resamples, entries).

        Whole patients or sites are drawn, among those with the same groups, so no resample loses a class.
        """
        if not len(self.truth):
            return
        unit = self.site if of_sites else self.patient
        membership = np.zeros((unit.max() + 1, self.groups.max() + 1), bool)
        membership[unit, self.groups] = True
        strata = np.unique(membership, axis=0, return_inverse=True)[1].ravel()
        random = np.random.default_rng(seed)
        block = max(1, WEIGHTS_AT_ONCE // len(self.truth))
        for start in range(0, RESAMPLES, block):
            drawn = np.zeros((min(block, RESAMPLES - start), len(strata)))
            for stratum, size in enumerate(np.bincount(strata)):
                drawn[:, strata == stratum] = random.multinomial(size, np.full(size, 1 / size), len(drawn))
            yield drawn[:, unit]


def with_repeats(answers: np.ndarray) -> np.ndarray:
    """Return (slides, n) or (repeats, slides, n) as the latter."""
    return np.array(answers, dtype=float, ndmin=3)


def scored(answers: np.ndarray) -> np.ndarray:
    """Return which slides have a score in every repeat."""
    return np.isfinite(with_repeats(answers)[..., 0]).all(axis=0)


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """Divide, with NaN for what is undefined."""
    return np.divide(top, bottom, out=np.full(len(top), np.nan), where=bottom > 0)


def known_mean(rows: list[np.ndarray]) -> np.ndarray:
    """Return the mean of the rows that have a value."""
    return ratio(np.nansum(rows, axis=0), np.isfinite(rows).sum(axis=0))
