import numpy as np
import pytest
from scipy.stats import spearmanr
from sections import smooth_field
from sklearn.metrics import f1_score, roc_auc_score

from napari_msdamil.core.maps import Map
from napari_msdamil.ihc.agreement import bootstrap
from napari_msdamil.ihc.agreement.measures import DAB_ONLY, MAP_ONLY, agree, positive_share


def marker(rng, side=36):
    return Map((2 * smooth_field(rng, (side, side), 3)).clip(0, 1), 10.0)


def test_the_figures_are_those_of_scipy_and_scikit_learn():
    rng = np.random.default_rng(0)
    dab = marker(rng)
    values = (dab.values + rng.normal(0, 0.5, dab.values.shape)).round(1)
    values[:5] = np.nan
    found = agree(Map(values, 10.0), dab)
    known, shares = values[5:].ravel(), dab.values[5:].ravel()
    positive, high = shares >= positive_share(dab), known >= found.threshold
    assert found.spearman.value == pytest.approx(spearmanr(known, shares).statistic)
    assert found.auc.value == pytest.approx(roc_auc_score(positive, known))
    assert found.dice.value == pytest.approx(f1_score(positive, high))
    assert 0 < found.spearman.low < found.spearman.value < found.spearman.high < 1
    np.testing.assert_array_equal(found.disagreement.values[5:].ravel() == MAP_ONLY, high & ~positive)
    np.testing.assert_array_equal(found.disagreement.values[5:].ravel() == DAB_ONLY, positive & ~high)


@pytest.mark.parametrize("sigma", [1, 4])
def test_about_95_percent_of_unrelated_maps_cover_zero(sigma, monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLES", 60)
    rng = np.random.default_rng(sigma)
    found = [agree(Map(smooth_field(rng, (36, 36), sigma), 10.0), marker(rng)).spearman for _ in range(150)]
    assert 0.9 <= np.mean([each.low <= 0 <= each.high for each in found]) <= 0.99


@pytest.mark.parametrize(
    ("values", "shares", "words"),
    [
        (np.eye(3), np.eye(3), "share 9 squares"),
        (np.eye(9), np.zeros((9, 9)), "5 squares are DAB-positive"),
        (np.eye(9), np.ones((9, 9)), "DAB is the same"),
        (np.ones((9, 9)), np.eye(9), "map is the same"),
    ],
)
def test_what_cannot_be_scored_says_why(values, shares, words):
    found = agree(Map(values, 1.0), Map(shares, 1.0))
    assert words in found.note and np.isnan(found.spearman.value)
