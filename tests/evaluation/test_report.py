import json
import re

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from napari_msdamil.cohort.case import Case
from napari_msdamil.evaluation.confounding import area_baseline
from napari_msdamil.evaluation.endpoints.classes import ClassEndpoint
from napari_msdamil.evaluation.experiment import AREA, Experiment, Mistake, Sample
from napari_msdamil.evaluation.figures import figures_of
from napari_msdamil.evaluation.report import papers
from napari_msdamil.evaluation.report.page import render

CLASSES = ["$x^$", "<b>pCR</b>"]
RUNS = {
    f"{method}, {encoder}": {"method": method, "scales": (1.0,), "encoder": encoder}
    for encoder in ("small", "large")
    for method in ("direct", "ts-ensemble")
}
TRUTH, FOLDS = np.arange(60) % 2, np.arange(60) // 12


def sample(seed, folds=None):
    """Synthetic scores in three repeats. The last run has none for slide 0."""
    random = np.random.default_rng(seed)
    cases = [Case(f"<i>{n}.svs", CLASSES[c], f"secret{n}", "AB"[n // 30]) for n, c in enumerate(TRUTH)]
    scores = {}
    for skill, name in enumerate([AREA, *RUNS]):
        p = stats.norm.cdf(random.normal(skill * (TRUTH - 0.5) / 2, size=(3, 60)))
        scores[name] = np.stack([1 - p, p], axis=-1)
    scores[name][:, 0] = np.nan
    return Sample(
        cases, scores, {name: [Mistake(cases[1], CLASSES[1], CLASSES[0], [])] for name in RUNS}, folds
    )


@pytest.fixture(scope="module")
def experiment():
    samples = {"internal": sample(0, np.tile(FOLDS + 1, (3, 1))), "external": sample(1)}
    return Experiment(
        ClassEndpoint(CLASSES, positive=CLASSES[1]), 0, False, RUNS, samples, ["<script>a note"]
    )


@pytest.fixture(scope="module")
def figures(experiment):
    return figures_of(experiment)


def aucs(experiment, where, name, chosen=slice(1, None)):
    return [roc_auc_score(TRUTH[chosen], each[chosen, 1]) for each in experiment.samples[where].answers[name]]


def test_methods_are_compared_on_the_slides_that_all_scored(experiment, figures):
    found = figures["runs"][0]["internal"]
    assert (found["patients"], found["unscored"][CLASSES[0]]) == (59, 1)
    assert found["auc"]["value"] == pytest.approx(np.mean(aucs(experiment, "internal", "direct, small")))
    assert found["own_slides"]["patients"] == 60
    assert found["sites"]["B"]["auc"]["value"] == pytest.approx(
        np.mean(aucs(experiment, "internal", "direct, small", slice(30, None)))
    )
    assert "secret" not in json.dumps(figures, allow_nan=False)


def test_differences_are_the_first_name_minus_the_second(experiment, figures):
    assert len(figures["differences"]) == 10
    for pair in figures["differences"]:
        first, second = (np.mean(aucs(experiment, "external", pair[key])) for key in ("name", "minus"))
        assert pair["external"]["auc"]["value"] == pytest.approx(first - second)


def test_table_1_has_the_mean_and_standard_error_of_the_folds(experiment, figures):
    right = experiment.samples["internal"].answers["direct, small"].argmax(axis=2) == TRUTH
    folds = np.array([right[:, (k == FOLDS) & (np.arange(60) > 0)].mean(axis=1) for k in range(5)])
    table = papers.folds(figures)
    assert table.header[:5] == ["Method", "Magnification", "Accuracy", "Precision", "Recall"]
    assert table.rows[0][1:3] == [
        "10x",
        f"{folds.mean():.3f}±{folds.std(axis=0, ddof=1).mean() / 5**0.5:.3f}",
    ]


def test_tables_2_and_3_have_each_encoder_and_their_union(experiment, figures):
    second, third = papers.ecdedl(figures)
    assert [row[1] for row in second.rows] == ["small", "large", "Union"] * 2
    assert [row[0] for row in third.rows[::3]] == ["Precision", "Recall", "F1", "Accuracy"]
    columns = [("internal", "direct"), ("external", "direct"), ("external", "ts-ensemble")]
    unions = {union["method"]: union for union in figures["unions"]}
    for cell, (where, method) in zip(second.rows[2][2:], columns, strict=True):
        values = np.ravel([aucs(experiment, where, f"{method}, {size}") for size in ("small", "large")])
        assert cell.startswith(f"{100 * values.mean():.2f} (")
        spread = unions[method][where]["over_repeats"]["auc"]
        assert (spread["low"], spread["high"]) == pytest.approx(
            stats.ttest_1samp(values, 0).confidence_interval()
        )


def test_the_report_stands_alone_and_keeps_names_as_text(experiment, figures):
    page = render(experiment, figures, ["<u>gone"])
    for text in ("<b>pCR", "<i>1.svs", "<script>", "<u>gone"):
        assert text not in page
        assert text.replace("<", "&lt;").replace(">", "&gt;") in page
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}
    assert page.count("image/svg+xml") == 2


def test_the_area_baseline_learns_which_class_is_larger():
    cases = [Case(f"{n}.svs", "ab"[n < 5]) for n in range(10)]
    areas = np.array([20, 25, 30, 35, np.nan, 1, 2, 3, 4, 5])
    small, large, unknown = area_baseline(cases, areas, np.array([2, 30, np.nan]))
    assert small[0] > 0.7 and large[1] > 0.7 and np.isnan(unknown).all()
