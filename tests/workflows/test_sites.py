"""Folds and figures of cohorts with sites, on generated features."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import napari_msdamil as msd
from napari_msdamil.cohort.sites import site_groups
from napari_msdamil.cohort.splits import keeps_sites_apart
from napari_msdamil.evaluation.metrics.summary import held_out
from napari_msdamil.methods.tasks import Classification

TASK = Classification(["a", "b"])


def write_cohort(folder, sites, *, mixed=False):
    """Only the site shows in the features. Unless `mixed`, each site has one class."""
    random = np.random.default_rng(0)
    rows = ["slide,label,patient,site"]
    for number, site in enumerate(sites):
        tint = random.normal(0, 2, 16)
        for patient in range(6):
            with h5py.File(folder / f"{number}-{patient}.h5", "w") as file:
                file["features"] = (random.normal(size=(8, 16)) + tint).astype(np.float32)
            rows.append(
                f"{number}-{patient}.svs,{'ab'[(patient if mixed else number) % 2]},{number}-{patient},{site}"
            )
    (folder / "cohort.csv").write_text("\n".join(rows))
    return folder / "cohort.csv"


def test_the_headline_is_for_unseen_hospitals_unless_patients_are_split(tmp_path):
    table = write_cohort(tmp_path, [*"ABCDEFGHIJKL", ""])
    model = msd.train(table, features=tmp_path, epochs=1)
    assert len({(case.site, case.split) for case in model.cohort}) == 13
    assert model.held_out["auc"]["low"] < 0.5
    assert "78 held-out patients of 12 unseen hospitals" in model.summary()
    assert "intervals over hospitals" in model.summary() and "one more hospital: 6" in model.summary()
    assert "hides the site" in model.summary()
    seen = msd.train(table, features=tmp_path, epochs=1, split="patient", alpha=0, domain="patient")
    assert seen.held_out["auc"]["low"] > 0.8 and "of the training hospitals" in seen.summary()
    figures = msd.evaluate(table, tmp_path / "out", features=tmp_path, epochs=1).metrics
    assert figures["split"] == "site" and figures["runs"][0]["internal"]["auc"] == model.held_out["auc"]
    assert figures["runs"][0]["trained"] == model.trained_text()


def test_with_few_sites_the_figure_for_left_out_ones_stands_beside_the_usual(tmp_path):
    table = write_cohort(tmp_path, "AB", mixed=True)
    model = msd.train(table, features=tmp_path, epochs=1)
    by_site = msd.train(table, features=tmp_path, epochs=1, split="site")
    assert (model.held_out["new_sites"], by_site.held_out["new_sites"]) == (False, True)
    assert model.held_out["left_out_sites"]["auc"] == by_site.held_out["auc"]
    model.save(tmp_path / "model")
    assert "AUC at unseen hospitals" in msd.load_model(tmp_path / "model").summary()


def test_a_site_that_holds_a_whole_class_cannot_be_left_out(tmp_path):
    table = write_cohort(tmp_path, "AB")
    assert "no figure for unseen hospitals" in msd.train(table, features=tmp_path, epochs=1).summary()
    with pytest.raises(msd.InputError, match="Too few patients to leave out site"):
        msd.train(table, features=tmp_path, split="site")


def test_both_heads_of_a_fold_are_saved_and_answer_alike(tmp_path, monkeypatch):
    monkeypatch.setattr("napari_msdamil.methods.heads.choice.FEWEST_FOR_NETWORK", 1)
    monkeypatch.setattr("napari_msdamil.methods.heads.inner.InnerFolds.best", lambda *_, **__: 0)
    model = msd.train(
        write_cohort(tmp_path, "AB", mixed=True), features=tmp_path, epochs=1, folds=2, split="patient"
    )
    model.save(tmp_path / "model")
    loaded = msd.load_model(tmp_path / "model")
    assert "ridge and network averaged" in loaded.summary() and loaded.summary() == model.summary()
    answers = [msd.predict(each, tmp_path / "0-0.h5").scores for each in (model, loaded, *loaded.fold_models)]
    assert answers[1] == pytest.approx(answers[0]) == np.mean(answers[2:], axis=0)


@given(st.lists(st.integers(1, 30), min_size=10, max_size=25), st.integers(0, 99))
def test_default_folds_test_everyone_once_and_never_learn_from_a_tested_site(sizes, seed):
    cases = [
        msd.Case(Path(f"{site}-{at}"), "ab"[site % 2], f"p{site}x{at}", f"site {site}")
        for site, size in enumerate(sizes)
        for at in range(size)
    ]
    folds = TASK.folds(cases, 5, seed)
    assert sorted(np.concatenate([each.test for each in folds])) == list(range(len(cases)))
    assert keeps_sites_apart(cases, folds) and all(len(each.test) for each in folds)
    backwards = TASK.folds(cases[::-1], 5, seed)
    assert [{cases[at].name for at in each.test} for each in folds] == [
        {cases[-1 - at].name for at in each.test} for each in backwards
    ]


def test_sites_that_share_a_patient_are_one():
    rows = [("1", "A"), ("1", "B"), ("2", "B"), ("2", "C"), ("3", "C"), ("4", "D"), ("4", None), ("5", None)]
    cases = [msd.Case(Path(str(at)), "a", patient, site) for at, (patient, site) in enumerate(rows)]
    assert site_groups(cases) == [*"AAAAADD", ""]


def test_an_interval_over_sites_is_wide_if_whole_sites_go_wrong():
    random = np.random.default_rng(0)
    cases = [msd.Case(Path(str(at)), "ab"[at // 50 % 2], str(at), str(at // 50)) for at in range(600)]
    odds = random.normal(np.arange(12) % 2, 1).repeat(50) + random.normal(0, 0.1, 600)
    answers = 1 / (1 + np.exp(np.outer(odds, [1, -1])))
    of_sites, of_patients = (
        held_out(TASK.endpoint, cases, answers, 0, new_sites=each)["auc"] for each in (True, False)
    )
    assert of_sites["value"] == of_patients["value"]
    assert of_sites["high"] - of_sites["low"] > 4 * (of_patients["high"] - of_patients["low"])
