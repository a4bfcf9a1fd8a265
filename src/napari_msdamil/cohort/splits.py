"""Folds that keep each patient on one side."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import patient_key
from napari_msdamil.cohort.table import listed
from napari_msdamil.core.errors import InputError

SITE_PARTS = 4
"""A quarter of the other sites' patients validate, as in 60/20/20."""


@dataclass(frozen=True, eq=False)
class Fold:
    """Indices of the cases that fit a model, that choose its settings, and that only score it."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def patients_per_class(cases: Iterable[Case]) -> dict[str, int]:
    pairs = {(case.label, patient_key(case)) for case in cases if case.label is not None}
    return dict(sorted(Counter(label for label, _ in pairs).items()))


def patient_folds(cases: Sequence[Case], folds: int, seed: int) -> list[Fold]:
    """Split labelled cases by patient, evenly by class: part k tests and part k + 1 validates.

    Five folds give 60/20/20. With two, nothing is left to validate. The order of the cases has no effect.
    """
    if folds < 2:
        raise InputError(f"Cross-validation needs at least 2 folds, not {folds}.")
    fewest = min(patients_per_class(cases).values(), default=0)
    if fewest < folds:
        advice = (
            f"Add patients, or use --folds {fewest}." if fewest > 1 else "Add patients, or check the labels."
        )
        raise InputError(
            f"Too few patients: {folds} folds need {folds} in each class, and {_counts(cases)}. {advice}"
        )
    part = _deal(cases, folds, seed)
    return [_fold(cases, part == k, (part == (k + 1) % folds) & (folds > 2)) for k in range(folds)]


def site_folds(cases: Sequence[Case], seed: int) -> list[Fold]:
    """Hold out each site in turn, in the order of their names."""
    _check_sites(cases)
    classes = patients_per_class(cases)
    folds = []
    for site in sorted({case.site or "" for case in cases}):
        test = np.array([case.site == site for case in cases])
        others = [case for case in cases if case.site != site]
        counts = patients_per_class(others)
        fewest = min(counts.get(name, 0) for name in classes)
        if fewest < 2:
            raise InputError(
                f"Too few patients to leave out site {site}: the other sites need 2 in each class, "
                f"and there {_counts(others, classes)}."
            )
        validation = np.zeros_like(test)
        validation[~test] = _deal(others, min(SITE_PARTS, fewest), seed) == 0
        folds.append(_fold(cases, test, validation))
    return folds


def _check_sites(cases: Sequence[Case]) -> None:
    if unknown := [case.name for case in cases if not case.site]:
        raise InputError(
            listed("Leaving out a site needs the column site, and these slides have none:", unknown)
        )
    if len({case.site for case in cases}) < 2:
        raise InputError("Leaving out a site needs at least 2 sites.")
    first = {patient_key(case): case for case in reversed(cases)}
    shared = {
        f"patient {case.patient}: {other.site} and {case.site}"
        for case in cases
        if (other := first[patient_key(case)]).site != case.site
    }
    if shared:
        raise InputError(listed("A patient at two sites would be in both training and test:", sorted(shared)))


def _deal(cases: Sequence[Case], parts: int, seed: int) -> np.ndarray:
    """Return each case's part, by iterative stratification of the patients, who may have several labels.

    Class by class, the rarest first, each patient joins the part that has least of that class.
    """
    counts = patients_per_class(cases)
    rank = {name: index for index, name in enumerate(sorted(counts, key=counts.__getitem__))}
    labels: dict[str, set[int]] = defaultdict(set)
    for case in cases:
        labels[patient_key(case)].add(rank[case.label or ""])
    patients = sorted(labels)
    shuffled = [patients[index] for index in np.random.default_rng(seed).permutation(len(patients))]
    held = np.zeros((parts, len(rank)), int)
    part = {}
    for patient in sorted(shuffled, key=lambda each: (min(labels[each]), -len(labels[each]))):
        own = sorted(labels[patient])
        part[patient] = np.lexsort((held.sum(axis=1), *held[:, own[::-1]].T))[0]
        held[part[patient], own] += 1
    return np.array([part[patient_key(case)] for case in cases])


def _fold(cases: Sequence[Case], test: np.ndarray, validation: np.ndarray) -> Fold:
    order = np.array(sorted(range(len(cases)), key=lambda at: (patient_key(cases[at]), cases[at].slide)))
    fold = Fold(*(order[chosen[order]] for chosen in (~test & ~validation, validation, test)))
    if absent := {case.label or "" for case in cases} - {cases[index].label for index in fold.train}:
        raise InputError(
            f"Too few patients: a fold would train without class {min(absent)}, as {_counts(cases)}. "
            "Add patients, or use another number of folds."
        )
    return fold


def _counts(cases: Sequence[Case], classes: Iterable[str] = ()) -> str:
    counts = dict.fromkeys(classes, 0) | patients_per_class(cases)
    return ", ".join(f"{name} has {count}" for name, count in counts.items()) or "none is labelled"
