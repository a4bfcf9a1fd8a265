from collections import Counter

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.leaks import refuse_copies, refuse_shared_patients
from napari_msdamil.cohort.splits import (
    given_folds,
    patient_folds,
    patients_per_class,
    site_folds,
    with_splits,
)
from napari_msdamil.core.errors import InputError


def cohort(patients, sites="A"):
    """Make cases from a string for each patient, with a letter for each slide's label."""
    return [
        Case(f"{p}-{s}.svs", label, f"p{p}", sites[p % len(sites)])
        for p, labels in enumerate(patients)
        for s, label in enumerate(labels)
    ]


def parts(fold):
    return fold.train, fold.validation, fold.test


def names(cases, folds):
    return [[[cases[at].name for at in part] for part in parts(fold)] for fold in folds]


def test_five_folds_are_60_20_20_in_each_class():
    cases = cohort(["a"] * 10 + ["b"] * 40)
    folds = patient_folds(cases, 5, 0)
    for k, fold in enumerate(folds):
        counts = [Counter(cases[at].label for at in part) for part in parts(fold)]
        assert counts == [{"a": 6, "b": 24}, {"a": 2, "b": 8}, {"a": 2, "b": 8}]
        assert fold.validation.tolist() == folds[(k + 1) % 5].test.tolist()
    assert names(cases, folds) != names(cases, patient_folds(cases, 5, 1))


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(
    st.lists(st.text("abc", min_size=1, max_size=3), min_size=5, max_size=30),
    st.integers(2, 5),
    st.randoms(use_true_random=True),
)
def test_folds_keep_patients_apart_and_every_class_in_training(patients, count, random):
    cases = cohort(patients)
    assume(min(patients_per_class(cases).values()) >= count)
    folds = patient_folds(cases, count, 3)
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(len(cases)))
    for fold in folds:
        assert sum(len({cases[at].patient for at in part}) for part in parts(fold)) == len(patients)
        assert {cases[at].label for at in fold.train} == {case.label for case in cases}
        assert (len(fold.validation) == 0) == (count == 2)
    shuffled = random.sample(cases, len(cases))
    assert names(shuffled, patient_folds(shuffled, count, 3)) == names(cases, folds)


def test_a_patient_typed_in_two_ways_is_one_patient():
    cases = [Case(f"{p}{n}.svs", "ab"[n % 2], f"{p}{n}") for n in range(10) for p in "pP"]
    for fold in patient_folds(cases, 5, 0):
        assert set(Counter(cases[at].patient.lower() for at in fold.test).values()) == {2}


def test_too_few_patients_are_counted_in_the_message():
    with pytest.raises(InputError, match=r"a has 3, b has 9.*--folds 3"):
        patient_folds(cohort(["aaa"] * 3 + ["b"] * 9), 5, 0)


def test_each_site_is_left_out_once():
    cases = cohort(["a"] * 12 + ["b"] * 12, sites="ZXY")
    for site, fold in zip("XYZ", site_folds(cases, 0), strict=True):
        assert sorted(fold.test) == [at for at, case in enumerate(cases) if case.site == site]
        assert Counter(cases[at].label for at in fold.validation) == {"a": 2, "b": 2}
        assert len(fold.train) == 12


@pytest.mark.parametrize(
    ("cases", "cause"),
    [
        (cohort("aabb"), "at least 2 sites"),
        (cohort("ababab", sites="XY"), "site X.*a has 0, b has 3"),
        ([*cohort("aabb", sites="XY"), Case("more.svs", "a", "p0", "Y")], "patient p0: X and Y"),
        ([*cohort("aabb", sites="XY"), Case("more.svs", "a", "p9")], "more.svs"),
    ],
)
def test_sites_that_cannot_be_left_out(cases, cause):
    with pytest.raises(InputError, match=cause):
        site_folds(cases, 0)


def test_leaks_are_refused():
    cases = cohort(["aa", "a"])
    refuse_copies(cases, ["same", "same", "other"])
    with pytest.raises(InputError, match=r"0-0\.svs and 1-0\.svs"):
        refuse_copies(cases, ["same", "other", "same"])
    with pytest.raises(InputError, match="P1"):
        refuse_shared_patients(cases, [Case("x.svs", "a", "P1")])


def split_cohort(splits):
    """Four patients of each of two classes for every name, with two slides each."""
    return [
        Case(f"{name}-{n}-{copy}.svs", "ab"[n % 2], f"{name}.{n}p", split=name)
        for name in splits
        for n in range(8)
        for copy in range(2)
    ]


def sides(cases, fold):
    return [{cases[at].split for at in part} for part in (fold.train, fold.validation, fold.test)]


@pytest.mark.parametrize(
    ("splits", "expected"),
    [
        (("train", "val", "test"), [[{"train"}, {"val"}, {"test"}]]),
        (("train", "test"), [[{"train"}, {"train"}, {"test"}]]),
        (("train", "val"), [[{"train"}, {"train"}, {"val"}]]),
        (("10", "0", "2"), [[{"10"}, {"2"}, {"0"}], [{"0"}, {"10"}, {"2"}], [{"2"}, {"0"}, {"10"}]]),
    ],
)
def test_the_users_split_is_kept(splits, expected):
    cases = split_cohort(splits)
    folds = given_folds(cases, 0)
    assert [sides(cases, fold) for fold in folds] == expected
    assert {cases[at].patient for at in folds[0].train}.isdisjoint(
        cases[at].patient for at in folds[0].validation
    )


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        (
            Case("x.svs", "a", "TRAIN.0p", split="test"),
            "two sides:\n  patient train.0p or TRAIN.0p: train and test",
        ),
        (Case("x.svs", "a", "train.0-p", split="test"), "two sides:\n  patient train.0p or train.0-p"),
        (Case("x.svs", "a", "new"), "no split.*\n  x.svs"),
        (Case("x.svs", "a", "new", split="extern"), "has extern, test, train"),
    ],
)
def test_a_split_that_leaks_or_is_unclear_is_refused(extra, cause):
    with pytest.raises(InputError, match=cause):
        given_folds([*split_cohort(("train", "test")), extra], 0)


@pytest.mark.parametrize("seed", range(5))
def test_the_written_folds_give_the_same_folds_and_keep_similar_ids_together(seed):
    cases = [Case(f"{n}{gap}.svs", "ab"[n % 2], f"P{gap}{n}") for n in range(20) for gap in ("", "-")]
    folds = patient_folds(cases, 5, seed)
    written = with_splits(cases, folds)
    assert [case.split for case in written[::2]] == [case.split for case in written[1::2]]
    for again, fold in zip(given_folds(written, 99), folds, strict=True):
        assert [part.tolist() for part in vars(again).values()] == [
            part.tolist() for part in vars(fold).values()
        ]
