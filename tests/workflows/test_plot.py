"""The plot's tests equal SciPy's and lifelines', and each patient counts once."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from lifelines.statistics import multivariate_logrank_test
from scipy import stats
from sklearn.metrics import roc_auc_score

import napari_msdamil as msd
from napari_msdamil.evaluation.plots import findings
from napari_msdamil.storage.results.entry import Entry
from napari_msdamil.storage.table.table import read_table
from napari_msdamil.workflows.plot.plot import plot_of

N = 60
RANDOM = np.random.default_rng(0)
PATIENTS = pd.DataFrame(
    {
        "kind": ["a", "b"] * (N // 2),
        "grade": RANDOM.integers(1, 4, N),
        "sex": RANDOM.choice(["F", "M"], N),
        "age": RANDOM.integers(40, 80, N),
        "size": RANDOM.normal(size=N).round(2) + [0, 1] * (N // 2),
        "months": RANDOM.integers(1, 30, N),
        "censorship": RANDOM.integers(0, 2, N),
    }
)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The first ten patients have three slides each."""
    study = msd.open_study(tmp_path_factory.mktemp("plot") / "study")
    rows = PATIENTS.astype(str).to_dict("records")
    study.add(
        msd.Case(Path(f"{at}.svs"), rows[own]["kind"], f"p{own}", columns=rows[own])
        for at, own in enumerate([*range(N), *range(10), *range(10)])
    )
    return study


def effect(plot):
    return list(plot.effects.values())[-1]


def test_groups_and_numbers(study):
    sizes = [own for _, own in PATIENTS.groupby("kind")["size"]]
    plot = msd.plot(study, "size", "label")
    assert plot.p == pytest.approx(stats.mannwhitneyu(*sizes, use_continuity=False).pvalue)
    assert effect(plot)["value"] == pytest.approx(roc_auc_score(PATIENTS["kind"], PATIENTS["size"]))
    assert plot.summary().startswith("60 patients. Mann-Whitney p") and "b lies above a" in plot.summary()
    assert [line.y for line in plot.chart.lines if line.style == "dots"] == [own.tolist() for own in sizes]
    by_grade = stats.kruskal(*(own for _, own in PATIENTS.groupby("grade")["age"]))
    assert msd.plot(study, "grade", "age").p == pytest.approx(by_grade.pvalue)
    plot = msd.plot(study, "age", "size")
    assert (effect(plot)["value"], plot.p) == pytest.approx(
        stats.spearmanr(PATIENTS["age"], PATIENTS["size"])
    )
    counts = pd.crosstab(PATIENTS["sex"], PATIENTS["kind"])
    plot = msd.plot(study, "kind", "sex")
    assert plot.chart.counts == counts.to_numpy().tolist()
    assert plot.p == pytest.approx(stats.chi2_contingency(counts, correction=False).pvalue, abs=0.01)
    assert effect(plot)["value"] == pytest.approx(stats.fisher_exact(counts).statistic)


@pytest.mark.parametrize("by", ["grade", "age"])
def test_survival_curves(study, by):
    groups = PATIENTS[by] if by == "grade" else PATIENTS[by] > PATIENTS[by].median()
    event = 1 - PATIENTS["censorship"]
    plot = msd.plot(study, by, "months", event="censorship")
    assert plot.p == pytest.approx(multivariate_logrank_test(PATIENTS["months"], groups, event).p_value)
    frame = pd.get_dummies(groups.astype(str), drop_first=True).assign(time=PATIENTS["months"], event=event)
    cox = CoxPHFitter().fit(frame, "time", "event").summary.iloc[-1]
    expected = cox[["exp(coef)", "exp(coef) lower 95%", "exp(coef) upper 95%"]].tolist()
    assert list(effect(plot).values()) == pytest.approx(expected, rel=1e-3)
    assert by == "grade" or f"of age > {PATIENTS[by].median():.3g} against age ≤" in plot.summary()


def with_answers(study, scores, *, in_folds, seen=()):
    """Return the table with a model's answer for each patient."""

    def entry(case):
        own = int(case.patient[1:])
        result = msd.Result(
            slide="", fingerprint="", mpp=1, probabilities={"a": 1 - scores[own], "b": scores[own]}
        )
        return Entry(case, Path(), replace(result, out_of_fold=own < in_folds, trained_on=own in seen))

    return read_table(study, {}, {"m": {case.key: entry(case) for case in study.cases}}, {})


def test_only_held_out_answers_of_one_kind_enter_and_those_of_folds_count_for_less(study):
    scores = stats.norm.cdf(PATIENTS["size"])
    plot = plot_of(with_answers(study, scores, in_folds=40, seen=range(55, 60)), "label", "m: p_b", None)
    assert plot.points["patient"].tolist() == [f"p{at}" for at in range(40)]
    assert (
        "m was trained on them: 5 patients (b: 3, a: 2)" in plot.summary() and "not pooled" in plot.summary()
    )
    new, crossed = (with_answers(study, scores, in_folds=count) for count in (0, N))
    for other, factor in (("label", 2), ("sex", 1)):
        one, two = (stats.chi2.isf(plot_of(each, other, "m: p_b", None).p, 1) for each in (new, crossed))
        assert one / two == pytest.approx(factor, abs=0.05)
    with pytest.raises(msd.InputError, match=r"No patient is left.*trained on them: 60"):
        plot_of(with_answers(study, scores, in_folds=0, seen=range(N)), "m: prediction", "age", None)


def test_a_patient_whose_slides_differ_is_left_out_and_bad_columns_are_explained(study, run, tmp_path):
    table = study.full_table()
    table.columns["label"].values.iloc[0] = "b"
    plot = plot_of(table, "label", "age", None)
    assert len(plot.points) == N - 1 and "their slides differ in label: 1 patient" in plot.notes[0]
    for columns, reason in (
        (["patient", "age"], "only names the rows"),
        (["sex", "typo"], "no column typo"),
        (["sex", "months", "--event", "age"], "must be 1 or 0"),
        (["sex", "size", "--event", "censorship"], "negative"),
        (["sex", "age", "--out", tmp_path / "p.doc"], "must end in"),
    ):
        status, printed = run("plot", study.path, *columns)
        assert status and reason in printed
    assert "Mann-Whitney" in run("plot", study.path, "sex", "age", "--out", tmp_path / "p.csv")[1]
    assert pd.read_csv(tmp_path / "p.csv")["age"].tolist() == PATIENTS["age"].tolist()


def test_groups_that_do_not_overlap_still_have_an_interval():
    found = findings.compare_groups(np.repeat([0, 1], 6), "ab", np.arange(12.0), 1)
    (auc,) = found.effects.values()
    assert (auc["value"], auc["high"]) == (1, 1) and 0.6 < auc["low"] < 0.75
