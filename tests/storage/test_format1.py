"""A model, result and review of format 1, from synthetic slides. They must always open: never remake them."""

from pathlib import Path

import numpy as np
import pytest

import napari_msdamil as msd

FOLDER = Path(__file__).with_name("format1")


@pytest.fixture(scope="module")
def result():
    return msd.load_result(FOLDER / "results" / "synthetic.zarr")


def test_the_model_gives_the_same_outputs(result):
    model = msd.load_model(FOLDER / "model")
    assert (model.classes, model.settings.scales) == (["dotted", "plain"], (0.5, 1.0))
    assert (len(model.fold_models), len(model.training), model.fingerprint) == (3, 12, result.model)
    assert "AUC 1.000 (0.735 to 1.000)" in model.summary()
    roots = np.linspace(0, 1, 192, dtype=np.float32).reshape(2, 96)  # its network reads features' roots
    outputs = model.members[0].outputs(1, roots**2)
    expected = [[16.8812, 2.1101, -2.0581], [16.8662, 2.1195, -2.0163]]
    np.testing.assert_allclose(outputs.mean(dim=0), expected, atol=1e-3)


def test_the_result_has_its_scores_maps_and_outputs(result):
    assert result.probabilities == pytest.approx({"dotted": 0.992637, "plain": 0.007363}, abs=1e-6)
    attention = [[15.5454, -1.1957, np.nan], [-1.2192, -1.1956, np.nan]]
    np.testing.assert_allclose(result.attention[1.0].values, attention, atol=1e-4)
    assert result.evidence("dotted")[1.0].at(100, 100) == pytest.approx(4.739, abs=1e-3)
    assert (result.mask.values.tolist(), result.mask.cell) == ([[1, 2, 0], [2, 3, 0]], 224)
    corner = msd.Map(np.array([[False, False], [False, True]]), 224)
    assert msd.predict_region(result, corner).probabilities["plain"] == pytest.approx(0.964348, abs=1e-5)


def test_the_review_and_its_case_are_whole(result):
    listed, stray = msd.ResultsFolder(FOLDER / "results")
    review = stray.review
    assert (review.label, review.corrected, review.note) == ("plain", "dotted", "Dots at the top left.")
    assert review.verdict_on(result) is True
    case = listed.case
    assert (case.slide.name, case.label, case.patient) == ("synthetic.tiff", "plain", "007")
