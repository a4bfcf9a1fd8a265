import json

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from napari_msdamil.cohort.case import Case
from napari_msdamil.evaluation.confounding import area_warning, site_warning
from napari_msdamil.evaluation.endpoints.classes import ClassEndpoint
from napari_msdamil.evaluation.metrics import summary
from napari_msdamil.evaluation.metrics.classification import class_metrics, threshold_for
from napari_msdamil.evaluation.metrics.intervals import Bootstrap
from napari_msdamil.evaluation.metrics.summary import describe

AB = ClassEndpoint(["a", "b"])


def held_out(cases, answers, **fields):
    return summary.held_out(ClassEndpoint(["a", "b"], **fields), cases, answers, 0)


def cohort(labels, patients=None):
    return [
        Case(f"{at}.svs", label, f"id{patients[at] if patients else at}") for at, label in enumerate(labels)
    ]


def two(p):
    return np.c_[1 - np.array(p), p]


def noisy(labels, seed, shift=1.0):
    return two(
        stats.norm.cdf(np.random.default_rng(seed).normal([shift * (each == "b") - 0.5 for each in labels]))
    )


@pytest.mark.parametrize("classes", [2, 4])
def test_metrics_equal_scikit_learns_with_ties_and_weights(classes):
    random = np.random.default_rng(classes)
    truth, weights = np.arange(60) % classes, random.integers(0, 4, (1, 60)).astype(float)
    p = (random.dirichlet(np.ones(classes), 60) + 0.3 * np.eye(classes)[truth]).round(1)
    found, given = class_metrics(truth, p, p.argmax(axis=1), weights), {"sample_weight": weights[0]}
    called, hot = p.argmax(axis=1), np.eye(classes)[truth]
    expected = {
        ("accuracy", None): metrics.accuracy_score(truth, called, **given),
        ("balanced_accuracy", None): metrics.balanced_accuracy_score(truth, called, **given),
        ("auc", None): metrics.roc_auc_score(hot, p, **given),
        ("average_precision", None): metrics.average_precision_score(hot, p, **given),
    }
    each = metrics.precision_recall_fscore_support(truth, called, **given)
    expected |= {(name, 1): each[at][1] for at, name in enumerate(["precision", "recall", "f1"])}
    expected["specificity", 1] = metrics.recall_score(truth != 1, called != 1, **given)
    assert {key: found[key][0] for key in expected} == pytest.approx(expected)


def test_a_patient_counts_once_per_label_by_the_mean_of_the_slides():
    cases = cohort("aaabbab", [0, 0, 0, 0, 1, 2, 3])
    figures = held_out(cases, two([0.9, 0.1, 0.2, 0.8, 0.3, 0.1, np.nan]), positive="b")
    assert (figures["patients"], figures["slides"]) == (3, 6)
    assert figures["patients_per_class"] == {"a": 2, "b": 2}
    assert figures["confusion"] == [[2, 0], [1, 1]]
    assert [figures[name]["value"] for name in ("auc", "precision", "recall")] == [0.75, 1, 0.5]
    assert "Slides without a score (b: 1)" in describe(figures)
    assert "id0" not in json.dumps(figures, allow_nan=False)


def test_by_the_rule_any_one_positive_slide_makes_a_positive_patient():
    cases = cohort("aabaaab", [0, 0, 0, 1, 1, 2, 3])
    answers = two([0.1, 0.1, 0.7, 0.1, 0.6, 0.2, 0.4])
    figures = held_out(cases, answers, positive="b", patient_rule="any")
    assert figures["confusion"] == [[1, 1], [1, 1]]
    assert figures["auc"]["value"] == 0.75
    assert "counts as b if any" in describe(figures)
    assert held_out(cases, answers, positive="b")["confusion"] == [[3, 0], [1, 1]]


def test_each_answer_is_judged_by_its_own_threshold():
    answers = np.c_[two([0.3, 0.3, 0.3, 0.6]), [0.4, 0.2, 0.3, 0.7]]
    figures = held_out(cohort("aabb"), answers, positive="b")
    assert figures["confusion"] == [[1, 1], [1, 1]]
    assert (figures["sensitivity"]["value"], figures["specificity"]["value"]) == (0.5, 0.5)


@pytest.mark.parametrize(("wanted", "count"), [(0.9, 19), (0.9, 45), (0.75, 12)])
def test_a_threshold_gives_new_patients_the_wanted_sensitivity(wanted, count):
    draws = np.random.default_rng(0).random((2000, count))
    reached = np.mean([1 - threshold_for(wanted, scores) for scores in draws])
    assert wanted - 0.005 < reached < wanted + 1 / (count + 1)


def test_a_perfect_score_has_the_exact_binomial_bound():
    figures = held_out(cohort("aaabbb"), two([0, 0.1, 0.2, 0.8, 0.9, 1]))
    exact = stats.binomtest(6, 6).proportion_ci().low
    for name in ("auc", "accuracy", "balanced_accuracy"):
        assert figures[name] == pytest.approx({"value": 1, "low": exact, "high": 1})
    assert "precision" not in figures


def test_the_interval_has_the_width_of_theory_and_ignores_copies_of_slides():
    labels = "ab" * 100
    p = noisy(labels, 0, shift=0)
    auc = held_out(cohort(labels), p)["auc"]
    assert auc["high"] - auc["low"] == pytest.approx(2 * 1.96 * np.sqrt(201 / 12e4), rel=0.08)
    copies = held_out(cohort(labels * 3, list(range(200)) * 3), np.tile(p, (3, 1)))
    assert copies["auc"] == pytest.approx(auc)


def test_intervals_cover_the_true_auc_on_few_patients():
    labels, truth = "a" * 12 + "b" * 8, stats.norm.cdf(2.3 / np.sqrt(2))
    found = [held_out(cohort(labels), noisy(labels, seed, 2.3))["auc"] for seed in range(100)]
    assert sum(auc["low"] <= truth <= auc["high"] for auc in found) >= 92


def test_repeats_average_the_metric_and_not_the_probabilities():
    repeats = np.stack([two([0.0, 1.0]), two([0.6, 0.4])])
    assert held_out(cohort("ab"), repeats)["accuracy"]["value"] == 0.5


def test_what_one_class_cannot_define_is_none():
    figures = held_out(cohort("aaa"), two([0.1, 0.2, 0.7]))
    assert (figures["auc"], figures["balanced_accuracy"]) == (None, None)
    assert figures["accuracy"]["value"] == pytest.approx(2 / 3)
    assert "AUC undefined" in describe(held_out(cohort("ab"), two([np.nan] * 2)))


def test_pairing_finds_a_gain_that_the_separate_intervals_hide():
    labels = "ab" * 100
    worse, better = (AB.patients(cohort(labels), noisy(labels, 0, shift)) for shift in (1.0, 1.2))
    gain = Bootstrap(AB, better, 0).minus(Bootstrap(AB, worse, 0))["auc", None]
    assert gain["value"] == pytest.approx(
        AB.measure(better)["auc", None][0] - AB.measure(worse)["auc", None][0]
    )
    assert 0 < gain["low"] < gain["value"] < gain["high"] < 0.08


@pytest.mark.parametrize(
    ("sites", "expected"),
    [
        (["a" * 18 + "b" * 2, "a" * 2 + "b" * 18], "0.90"),
        (["a" * 11 + "b" * 9, "a" * 9 + "b" * 11], None),
        (["a" * 550 + "b" * 450, "a" * 450 + "b" * 550], None),
        (list("ab" * 10), None),
        (["ab" * 10], None),
    ],
    ids=["confounded", "mixed", "slight", "a site each", "one site"],
)
def test_site_warning(sites, expected):
    cases = [
        Case(f"{s}-{n}", label, site=str(s)) for s, site in enumerate(sites) for n, label in enumerate(site)
    ]
    warning = site_warning(cases)
    assert expected in warning if expected else warning is None


def test_cross_validation_widens_an_interval_by_the_root_of_two():
    cases = cohort("ab" * 50)
    answers = two(np.random.default_rng(0).random(100))
    plain, crossed = (summary.held_out(AB, cases, answers, 0, crossed=each)["auc"] for each in (False, True))
    assert crossed["value"] == plain["value"]
    assert crossed["high"] - crossed["low"] == pytest.approx(2**0.5 * (plain["high"] - plain["low"]))


def test_a_blank_site_counts_as_a_site():
    cases = [Case(f"{i}.svs", "ab"[i % 2], f"id{i}", site=None if i % 2 else "north") for i in range(20)]
    assert "balanced accuracy 1.00" in site_warning(cases)


def test_a_class_with_more_tissue_is_warned_of():
    cases = cohort("ab" * 15)
    assert area_warning(cases, np.arange(30.0)) is None
    warning = area_warning(cases, np.arange(30.0) + np.tile([100, 0], 15))
    assert "AUC 1.00: slides of class a have more tissue" in warning
