"""From slides to the patients that metrics count, and resamples of those patients."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import patient_key

RESAMPLES = 2000
CELLS_AT_ONCE = 2**20


@dataclass(frozen=True, eq=False)
class Patients:
    """One entry for each patient and label: who it is, its class, and the mean of its slides' scores.

    `probabilities` is (repeats, entries, classes).
    """

    patient: np.ndarray
    truth: np.ndarray
    probabilities: np.ndarray

    @property
    def per_class(self) -> np.ndarray:
        return np.bincount(self.truth, minlength=self.probabilities.shape[-1])

    def resamples(self, seed: int) -> Iterator[np.ndarray]:
        """Yield blocks of bootstrap weights, (resamples, entries).

        Whole patients are drawn, among those with the same labels, so no resample loses a class.
        """
        if not len(self.truth):
            return
        labels = np.zeros((self.patient.max() + 1, self.probabilities.shape[-1]), bool)
        labels[self.patient, self.truth] = True
        strata = np.unique(labels, axis=0, return_inverse=True)[1].ravel()
        random, block = np.random.default_rng(seed), max(1, CELLS_AT_ONCE // len(self.truth))
        for start in range(0, RESAMPLES, block):
            drawn = np.zeros((min(block, RESAMPLES - start), len(strata)))
            for stratum, size in enumerate(np.bincount(strata)):
                drawn[:, strata == stratum] = random.multinomial(size, np.full(size, 1 / size), len(drawn))
            yield drawn[:, self.patient]


def with_repeats(probabilities: np.ndarray) -> np.ndarray:
    """Return (slides, classes) or (repeats, slides, classes) as the latter."""
    return np.array(probabilities, dtype=float, ndmin=3)


def scored(probabilities: np.ndarray) -> np.ndarray:
    """Return which slides have a score in every repeat."""
    return np.isfinite(with_repeats(probabilities)).all(axis=(0, 2))


def by_patient(cases: Sequence[Case], probabilities: np.ndarray, classes: Sequence[str]) -> Patients:
    """Pool the slides that have a score and one of the classes."""
    probabilities = with_repeats(probabilities)
    has_score = scored(probabilities)
    kept = [at for at, case in enumerate(cases) if has_score[at] and case.label in classes]
    number = {key: n for n, key in enumerate(sorted({patient_key(cases[at]) for at in kept}))}
    codes = [number[patient_key(cases[at])] * len(classes) + classes.index(cases[at].label) for at in kept]
    keys, entry, slides = np.unique(np.array(codes, np.intp), return_inverse=True, return_counts=True)
    sums = np.zeros((len(probabilities), len(keys), len(classes)))
    for total, repeat in zip(sums, probabilities, strict=True):
        np.add.at(total, entry, repeat[kept])
    return Patients(keys // len(classes), keys % len(classes), sums / slides[:, None])
