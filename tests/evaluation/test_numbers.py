"""The metrics of regression and survival against SciPy and lifelines, on data with ties and censoring."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import InputError
from napari_msdamil.evaluation.metrics.regression import number_metrics
from napari_msdamil.evaluation.metrics.summary import held_out
from napari_msdamil.evaluation.metrics.survival import concordance, log_rank, martingale_residuals
from napari_msdamil.methods.learning import cox_losses
from napari_msdamil.methods.settings import Settings
from napari_msdamil.methods.tasks import Regression, Survival, suggested_task

lifelines = pytest.importorskip("lifelines")


@pytest.fixture(scope="module")
def followed():
    """Synthetic times in whole months, a third of them censored, and risks to one decimal."""
    random = np.random.default_rng(0)
    risk = random.normal(size=300).round(1)
    time = np.ceil(random.exponential(8 * np.exp(-risk)))
    return pd.DataFrame({"time": time, "event": (random.random(300) < 2 / 3) * 1.0, "risk": risk})


def cases_of(labels, events=None):
    events = [None] * len(labels) if events is None else events
    return [Case(f"{n}.svs", str(label), f"p{n}", event=events[n]) for n, label in enumerate(labels)]


def test_the_c_index_equals_lifelines_also_for_a_resample(followed):
    weights = np.stack([np.ones(300), np.random.default_rng(1).integers(0, 3, 300)])
    ours = concordance(*followed.to_numpy().T, weights)
    for value, counts in zip(ours, weights, strict=True):
        rows = followed.loc[followed.index.repeat(counts.astype(int))]
        assert value == pytest.approx(lifelines.utils.concordance_index(rows.time, -rows.risk, rows.event))


def test_the_cox_loss_equals_lifelines_and_is_least_at_its_fit(followed):
    fitted = lifelines.CoxPHFitter().fit(followed, "time", "event")
    slope = torch.tensor(fitted.params_["risk"], requires_grad=True)
    time, event, risk = torch.tensor(followed.to_numpy().T)
    loss = cox_losses(slope * risk, time, event).sum()
    loss.backward()
    assert loss.item() == pytest.approx(-fitted.log_likelihood_)
    assert slope.grad.item() == pytest.approx(0, abs=1e-3)


def test_the_risk_groups_curves_and_test_equal_lifelines(followed):
    cases = cases_of(followed.time, (followed.event > 0).tolist())
    task = Survival.of(cases, Settings())
    high = 1 / (1 + np.exp(-followed.risk))
    answers = np.c_[1 - high, high, np.full(300, 0.25)]
    groups = [followed[followed.risk < 0.25], followed[followed.risk > 0.25]]
    curves = [
        line
        for line in task.endpoint.charts(task.endpoint.patients(cases, answers))[0].lines
        if line.style == "steps"
    ]
    for curve, rows in zip(curves, groups, strict=True):
        theirs = lifelines.KaplanMeierFitter().fit(rows.time, rows.event).survival_function_
        assert curve.x == theirs.index.tolist()
        assert curve.y == pytest.approx(theirs.iloc[:, 0].tolist())
    test = lifelines.statistics.logrank_test(
        *(rows.time for rows in groups), *(rows.event for rows in groups)
    )
    assert np.log(held_out(task.endpoint, cases, answers, 0)["log_rank_p"]) == pytest.approx(
        np.log(test.p_value)
    )


def test_cross_validated_risk_groups_of_noise_differ_one_time_in_twenty():
    random = np.random.default_rng(0)
    folds = np.arange(60) % 5
    found = {False: 0, True: 0}
    for _ in range(600):
        features = random.normal(size=(60, 30))
        time = random.exponential(size=60)
        event = np.ones(60)
        risk = (features @ features.T * (folds[:, None] != folds)) @ martingale_residuals(time, event)
        for crossed in found:
            found[crossed] += log_rank(time, event, risk > 0, crossed=crossed) < 0.05
    assert 0.03 < found[True] / 600 < 0.07 < found[False] / 600


def test_correlations_and_error_equal_scipys_for_a_resample(followed):
    counts = np.random.default_rng(2).integers(0, 3, 300)
    ours = number_metrics(followed.time.to_numpy(), followed.risk.to_numpy(), counts[None] * 1.0)
    x, y = np.repeat(followed.time, counts), np.repeat(followed.risk, counts)
    expected = [stats.spearmanr(x, y).statistic, stats.pearsonr(x, y).statistic, np.abs(x - y).mean()]
    assert [ours[name, None][0] for name in ("spearman", "pearson", "mae")] == pytest.approx(expected)
    assert np.isnan(number_metrics(np.arange(5.0), np.full(5, 0.1), np.ones((1, 5)))["pearson", None])


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (range(24), "regression"),
        ([*(f"{n}%" for n in range(5, 60, 5)), ">90"], "regression"),
        ([0.1, 0.25, 0.5, 0.7, 1], "regression"),
        (range(6, 11), "classification"),
        ([*"abcdefghijk", *range(9)], "classification"),
    ],
)
def test_many_numbers_suggest_regression(labels, expected):
    assert suggested_task(cases_of(list(labels))) == expected


@pytest.mark.parametrize(
    ("task", "labels", "events", "cause"),
    [
        (Regression, [1, 2, 3, 4, 5, ">90"], None, "5.svs: >90"),
        (Regression, [1, 2, 3, 4, 5, "1,250"], None, "5.svs: 1,250"),
        (Regression, [3] * 6, None, "Every label is 3"),
        (Regression, [1, 2, 3], None, "Too few patients"),
        (Survival, [1, 2, 3, 4, 5, -6], [True] * 6, "5.svs: -6"),
        (Survival, range(6), [True] + [False] * 5, "3 with the event"),
    ],
)
def test_labels_that_cannot_be_learnt_are_refused(task, labels, events, cause):
    with pytest.raises(InputError, match=cause):
        task.of(cases_of(list(labels), events), Settings())


@given(st.lists(st.integers(0, 5), min_size=6, max_size=40), st.integers(2, 5), st.integers(0, 9))
def test_folds_of_a_number_test_each_patient_once_and_keep_their_slides_together(labels, count, seed):
    cases = cases_of([*labels, 6]) + [Case(f"again{n}.svs", "3", f"p{n}") for n in range(3)]
    folds = Regression.of(cases, Settings()).folds(cases, count, seed)
    assert sorted(at for fold in folds for at in fold.test) == list(range(len(cases)))
    for fold in folds:
        parts = [{cases[at].patient for at in part} for part in (fold.train, fold.validation, fold.test)]
        assert sum(map(len, parts)) == len(labels) + 1
