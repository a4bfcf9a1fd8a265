"""Regressions against lifelines, scikit-learn and SciPy, on simulated patients."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from scipy import special, stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from napari_msdamil import InputError
from napari_msdamil.cohort.case import Case
from napari_msdamil.evaluation.endpoints.classes import ClassEndpoint
from napari_msdamil.evaluation.regressions.added_value import MODEL, added_value
from napari_msdamil.evaluation.regressions.outcomes import Binary, Continuous, Times
from napari_msdamil.evaluation.regressions.variables import chosen_variables, clinical_headers
from napari_msdamil.evaluation.report import new_patients

RANDOM = np.random.default_rng(0)
X = np.column_stack([RANDOM.normal(size=120), RANDOM.normal(60, 10, 120), RANDOM.random(120) < 0.3])
SIGNAL = X @ [0.8, 0.05, 1] - 3.3
ILL = RANDOM.random(120) < special.expit(SIGNAL)
ENDPOINT = ClassEndpoint(["ill", "other"])


def test_cox_regression_equals_lifelines_with_tied_times():
    random = np.random.default_rng(1)
    time, event = np.ceil(random.exponential(5 * np.exp(-SIGNAL))), random.random(120) < 0.7
    frame = pd.DataFrame(X).assign(time=time, event=event)
    full, clinical = (CoxPHFitter().fit(each, "time", "event") for each in (frame, frame.drop(columns=0)))
    outcome = Times(np.column_stack([time, event]))
    fit = outcome.fit(X)
    expected = full.summary[["exp(coef)", "exp(coef) lower 95%", "exp(coef) upper 95%"]].to_numpy()
    assert np.allclose([[*fit.figure(at, ratio=True).values()] for at in range(3)], expected, rtol=1e-4)
    p = stats.chi2.sf(2 * (full.log_likelihood_ - clinical.log_likelihood_), 1)
    assert outcome.test(outcome.fit(X[:, 1:]), fit)[0] == pytest.approx(p, rel=1e-3)


def test_logistic_regression_equals_scikit_learn_and_the_odds_ratio_of_a_table():
    reference = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10).fit(X, ILL)
    fit = Binary(ILL).fit(X)
    assert fit.coefficients == pytest.approx(reference.coef_[0], rel=1e-4)
    assert fit.log_likelihood == pytest.approx(-log_loss(ILL, reference.predict_proba(X), normalize=False))
    counts = stats.contingency.crosstab(X[:, 2], ILL).count
    table = stats.contingency.odds_ratio(counts, kind="sample")
    found = Binary(ILL).fit(X[:, 2:]).figure(0, ratio=True)
    assert [*found.values()] == pytest.approx([table.statistic, *table.confidence_interval()], rel=1e-4)


def test_linear_regression_equals_scipy():
    outcome = Continuous(SIGNAL + np.random.default_rng(2).normal(0, 3, 120))
    line = stats.linregress(X[:, 0], outcome.values)
    fit = outcome.fit(X[:, :1])
    assert (fit.coefficients[0], fit.margins[0]) == pytest.approx(
        (line.slope, line.stderr * stats.t.isf(0.025, 118))
    )
    assert outcome.test(outcome.fit(X[:, :0]), fit)[0] == pytest.approx(line.pvalue)


@pytest.mark.parametrize(
    "outcome", [Binary(X[:, 0] > 0), Times(np.column_stack([9 - X[:, 0], np.ones(120)]))]
)
def test_a_column_that_separates_the_patients_has_a_test_but_no_effect(outcome):
    fit = outcome.fit(X)
    assert fit.figure(0, ratio=True) is None or fit.figure(0, ratio=True)["low"] > 100
    assert outcome.test(outcome.fit(X[:, 1:]), fit)[0] < 1e-20


def test_with_few_events_the_likelihood_ratio_is_scaled_down():
    outcome = Binary(ILL[:30])
    smaller, larger = outcome.fit(X[:30, 1:]), outcome.fit(X[:30])
    p, name = outcome.test(smaller, larger)
    assert stats.chi2.isf(p, 1) == pytest.approx(
        2 * (larger.log_likelihood - smaller.log_likelihood) * 26 / 30
    )
    assert "small-sample" in name and "small-sample" not in Binary(ILL).test(smaller, larger)[1]


def asked(score, cells, extra=()):
    cases = [
        Case(
            f"{n}.svs",
            "ill" if ILL[n] else "other",
            f"p{n}",
            columns={name: each[n] for name, each in cells.items()},
        )
        for n in range(len(score))
    ]
    cases += extra
    p = special.expit(np.append(score, np.zeros(len(extra))))
    patients = ENDPOINT.patients(cases, np.column_stack([p, 1 - p]))
    return added_value(ENDPOINT, patients, chosen_variables(cases, list(cells)), 0)


def test_a_model_that_only_reads_the_age_adds_nothing_to_it():
    age = {"age": [f"{each:.3f}" for each in 60 + 10 * SIGNAL]}
    (test,) = asked(SIGNAL + np.random.default_rng(3).normal(0, 0.3, 120), age)["tests"]
    assert test["model"]["low"] > 0.6 and test["p"] > 0.2 and test["gain"]["low"] < 0 < test["gain"]["high"]
    assert new_patients.verdict(test).startswith("These patients do not show")


def test_a_model_adds_to_the_columns_on_the_patients_who_have_them_once():
    cells = {
        "age": ["NA"] + [f"{each:.0f}" for each in X[1:, 1]],
        "stage": ["II" if s else "i" for s in X[:, 2]],
    }
    twice = Case("again.svs", "other" if ILL[1] else "ill", "p1")
    added = asked(2 * X[:, 0], cells, [twice])
    assert (added["patients"], added["incomplete"], added["several_labels"]) == (118, 1, 1)
    (test,) = added["tests"]
    assert list(test["terms"]) == [MODEL, "age, per unit", "stage: II against i"]
    x = np.column_stack([stats.zscore(X[2:, 0], ddof=1), X[2:, 1].round(), X[2:, 2]])
    reference = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10).fit(x, ILL[2:])
    assert [each["value"] for each in test["terms"].values()] == pytest.approx(
        np.exp(reference.coef_[0]), rel=1e-4
    )
    assert new_patients.verdict(test).startswith("Yes") and test["gain"]["value"] > 0
    assert "wrong way" in new_patients.verdict(asked(-X[:, 0], cells)["tests"][0])
    assert "cannot be tested" in new_patients.verdict(asked(X[:20, 0], cells)["tests"][0])


def test_only_numbers_and_a_few_categories_are_columns_to_ask_about():
    cases = [
        Case(
            f"{n}.svs",
            "a",
            f"p{n}",
            roles={"label": "dx"},
            columns={"dx": "a", "mrn": f"{n}", "grade": f"{n % 3}.0"}
            | {"age": f"{50 + n}" if n else ">89", "size": f"{n},5", "none": "[Not Available]"},
        )
        for n in range(20)
    ]
    assert clinical_headers(cases) == ["grade", "size"]
    columns = chosen_variables(cases, ["Grade", "size"])
    assert columns.loc["p4"].tolist() == ["1", 4.5]
    for name, reason in {
        "age": ">89",
        "dx": "what the model predicts",
        "none": "empty",
        "sex": "no column",
    }.items():
        with pytest.raises(InputError, match=reason):
            chosen_variables(cases, [name])
