"""Folds that keep each patient on one side."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.leaks import refuse_two_sides
from napari_msdamil.cohort.names import look_alike, patient_key, without_gaps
from napari_msdamil.cohort.sites import count_sites, deal_groups, site_groups
from napari_msdamil.core.errors import InputError, listed

SITE_PARTS = 4
"""A quarter of the other sites' patients validate, as in 60/20/20."""
MOST_GIVEN_FOLDS = 100
TRAIN, VALIDATION, TEST, UNUSED = "train", "val", "test", "unused"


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
    folds = []
    for site in sorted({case.site or "" for case in cases}):
        test = np.array([case.site == site for case in cases])
        folds.append(_fold(cases, test, _validation(cases, test, f"site {site}", seed)))
    return folds


def folds_of_sites(cases: Sequence[Case], folds: int, seed: int) -> list[Fold]:
    """Split labelled cases so that each site stays together, into at most so many folds."""
    if count_sites(cases) < 2:
        raise InputError("Splitting by site needs the column site, with 2 or more that share no patient.")
    patients = owners(cases)
    sites = site_groups([replace(case, patient=owner) for case, owner in zip(cases, patients, strict=True)])
    count = min(folds, len(set(sites)))
    slides = Counter(patients)
    labels = np.unique([case.label or "" for case in cases], return_inverse=True)[1]
    part = deal_groups(sites, labels, np.array([1 / slides[each] for each in patients]), count, seed)
    if count > 3:
        return [_fold(cases, part == k, part == (k + 1) % count) for k in range(count)]
    tests = [part == k for k in range(count)]
    return [
        _fold(cases, test, _validation(cases, test, f"site {sites[test.argmax()]}", seed)) for test in tests
    ]


def keeps_sites_apart(cases: Sequence[Case], folds: Sequence[Fold]) -> bool:
    """Whether there are sites, and no fold learns from one that it tests."""
    sites = np.array(site_groups(cases))
    learnt = (
        np.isin(sites[fold.test], sites[np.concatenate([fold.train, fold.validation])]) for fold in folds
    )
    return count_sites(cases) > 1 and not any(each.any() for each in learnt)


def given_folds(cases: Sequence[Case], seed: int) -> list[Fold]:
    """Return the user's own split: one fold of train, val and test, or a fold for each number.

    From a folder of CLAM's files each case has several sides, parted by spaces, and each makes a fold.
    Numbered folds test and validate as in `patient_folds`. Where only val or only test is given, it is the
    test set, and some of the training patients validate, since held-out figures must have chosen nothing.
    """
    if blank := [case.name for case in cases if case.split is None]:
        raise InputError(
            listed("These labelled slides have no split. Give each one, or use --split none:", blank)
        )
    refuse_two_sides(cases, lambda case: case.split, "The split puts these patients on two sides:")
    splits = np.array([case.split for case in cases])
    names = set(splits.tolist())
    if 1 < len(names) <= MOST_GIVEN_FOLDS and all(name.isdecimal() for name in names):
        parts = [splits == name for name in sorted(names, key=int)]
        return [
            _fold(cases, test, parts[(k + 1) % len(parts)] & (len(parts) > 2)) for k, test in enumerate(parts)
        ]
    sides = [name.split() for name in splits]
    columns = np.array(sides).T if len(set(map(len, sides))) == 1 else [splits]
    return _tested_once(cases, [_fixed_fold(cases, column, seed) for column in columns])


def _fixed_fold(cases: Sequence[Case], sides: np.ndarray, seed: int) -> Fold:
    used = np.flatnonzero(sides != UNUSED)
    own = [cases[at] for at in used.tolist()]
    sides = sides[used]
    names = set(sides.tolist())
    if names == {TRAIN, VALIDATION, TEST}:
        fold = _fold(own, sides == TEST, sides == VALIDATION)
    elif names in ({TRAIN, TEST}, {TRAIN, VALIDATION}):
        test = sides != TRAIN
        fold = _fold(own, test, _validation(own, test, "the test set", seed))
    else:
        raise InputError(
            f"The split has {', '.join(sorted(names)[:10])}, but it must have train with val or test, or "
            f"else 2 to {MOST_GIVEN_FOLDS} fold numbers. To have the folds made for you, use --split none."
        )
    return Fold(used[fold.train], used[fold.validation], used[fold.test])


def _tested_once(cases: Sequence[Case], folds: list[Fold]) -> list[Fold]:
    """CLAM draws each test set anew, so they overlap. A patient stays in the one that has fewest so far."""
    patients = owners(cases)
    testing: dict[str, set[int]] = defaultdict(set)
    for number, fold in enumerate(folds):
        for at in fold.test:
            testing[patients[at]].add(number)
    sizes = [0] * len(folds)
    chosen = {}
    for patient in sorted(testing, key=lambda each: (len(testing[each]), each)):
        chosen[patient] = min(sorted(testing[patient]), key=sizes.__getitem__)
        sizes[chosen[patient]] += 1
    return [
        replace(fold, test=np.array([at for at in fold.test if chosen[patients[at]] == number], int))
        for number, fold in enumerate(folds)
    ]


def has_split(cases: Iterable[Case]) -> bool:
    return any(case.split is not None for case in cases)


def split_note(cases: Sequence[Case]) -> str | None:
    """Return how the user's own split is used, if there is one."""
    names = {case.split for case in cases if case.label is not None} - {None}
    if names and all(case.roles.get("split") == "" for case in cases):
        return "The patients are split as they were for the earlier model."
    if (files := max((len(name.split()) for name in filter(None, names)), default=0)) > 1:
        return f"The {files} folds are those of the files. A patient whom several of them test counts in one."
    if TRAIN not in names:
        return f"The {len(names)} folds are those of the table." if names else None
    note = f"The figures are those of the table's {TEST if TEST in names else VALIDATION} set alone."
    return note if len(names) == 3 else f"{note} Part of its train set served for validation."


def reported(cases: Sequence[Case], tested: Iterable[Case]) -> np.ndarray:
    """Return which cases the held-out figures are about: all but a fixed split's training cases."""
    splits = {None, *(case.split for case in tested)}
    return np.array([case.split in splits for case in cases], bool)


def split_names(cases: Sequence[Case], folds: Sequence[Fold]) -> dict[int, str]:
    """Return, by a case's index, the `split` that says where it is in these folds."""
    if any(" " in (case.split or "") for case in cases):
        return {index: case.split for index, case in enumerate(cases) if case.split}
    parts = {str(number): fold.test for number, fold in enumerate(folds, 1)}
    if len(folds) == 1:
        parts = {TRAIN: folds[0].train, VALIDATION: folds[0].validation, TEST: folds[0].test}
    return {index: name for name, part in parts.items() for index in part.tolist()}


def with_splits(cases: Sequence[Case], folds: Sequence[Fold]) -> list[Case]:
    """Return the cases that the folds use, each with its `split`."""
    return [replace(cases[index], split=name) for index, name in sorted(split_names(cases, folds).items())]


def _validation(cases: Sequence[Case], test: np.ndarray, left_out: str, seed: int) -> np.ndarray:
    """Return which cases validate, among those that do not test."""
    others = [case for case, tests in zip(cases, test, strict=True) if not tests]
    classes, counts = patients_per_class(cases), patients_per_class(others)
    fewest = min(counts.get(name, 0) for name in classes)
    if fewest < 2:
        raise InputError(
            f"Too few patients to leave out {left_out}: the rest need 2 in each class, "
            f"and there {_counts(others, classes)}."
        )
    validation = np.zeros_like(test)
    validation[~test] = _deal(others, min(SITE_PARTS, fewest), seed) == 0
    return validation


def _check_sites(cases: Sequence[Case]) -> None:
    if unknown := [case.name for case in cases if not case.site]:
        raise InputError(
            listed("Leaving out a site needs the column site, and these slides have none:", unknown)
        )
    if len({case.site for case in cases}) < 2:
        raise InputError("Leaving out a site needs at least 2 sites.")
    refuse_two_sides(
        cases, lambda case: case.site, "A patient at two sites would be in both training and test:"
    )


def _deal(cases: Sequence[Case], parts: int, seed: int) -> np.ndarray:
    """Return each case's part, by iterative stratification of the patients, who may have several labels.

    Class by class, the rarest first, each patient joins the part that has least of that class.
    """
    counts = patients_per_class(cases)
    rank = {name: index for index, name in enumerate(sorted(counts, key=counts.__getitem__))}
    labels: dict[str, set[int]] = defaultdict(set)
    patients_of = owners(cases)
    for case, owner in zip(cases, patients_of, strict=True):
        labels[owner].add(rank[case.label or ""])
    patients = sorted(labels)
    shuffled = [patients[index] for index in np.random.default_rng(seed).permutation(len(patients))]
    held = np.zeros((parts, len(rank)), int)
    part = {}
    for patient in sorted(shuffled, key=lambda each: (min(labels[each]), -len(labels[each]))):
        own = sorted(labels[patient])
        part[patient] = np.lexsort((held.sum(axis=1), *held[:, own[::-1]].T))[0]
        held[part[patient], own] += 1
    return np.array([part[owner] for owner in patients_of])


def owners(cases: Sequence[Case]) -> list[str]:
    """Return each case's patient, with IDs that look alike taken as one."""
    alike = {patient_key(case) for pair in look_alike(cases) for case in pair}
    return [without_gaps(key) if key in alike else key for key in map(patient_key, cases)]


def _fold(cases: Sequence[Case], test: np.ndarray, validation: np.ndarray) -> Fold:
    order = np.array(sorted(range(len(cases)), key=lambda at: (patient_key(cases[at]), cases[at].slide)))
    fold = Fold(*(order[chosen[order]] for chosen in (~test & ~validation, validation, test)))
    if absent := {case.label or "" for case in cases} - {cases[index].label for index in fold.train}:
        raise InputError(
            f"Too few patients: a fold would train without class {min(absent)}, as {_counts(cases)}. "
            "Add patients, or use other folds."
        )
    return fold


def _counts(cases: Sequence[Case], classes: Iterable[str] = ()) -> str:
    counts = dict.fromkeys(classes, 0) | patients_per_class(cases)
    return ", ".join(f"{name} has {count}" for name, count in counts.items()) or "none is labelled"
