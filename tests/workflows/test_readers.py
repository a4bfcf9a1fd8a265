from dataclasses import replace

import numpy as np
import pytest
from project import predictions
from sklearn.metrics import cohen_kappa_score

import napari_msdamil as msd
from napari_msdamil.evaluation.metrics.kappa import kappa


def noisy_readers(random, count, slides_each=1):
    """Their true kappa is 0.64."""
    truth = random.integers(2, size=count)
    return [np.repeat(truth ^ (random.random(count) < 0.1), slides_each) for _ in range(2)]


def test_kappa_is_scikit_learn_s_and_its_interval_holds_the_truth_by_patient():
    random = np.random.default_rng(0)
    first, second = random.integers(4, size=(2, 50))
    assert kappa(first, second, list(map(str, range(50))))[0] == pytest.approx(
        cohen_kappa_score(first, second)
    )
    patients = [str(at // 3) for at in range(120)]
    intervals = [kappa(*noisy_readers(random, 40, 3), patients)[1:] for _ in range(200)]
    assert 0.9 <= np.mean([low <= 0.64 <= high for low, high in intervals]) <= 0.99
    same = np.arange(6) % 2
    value, low, high = kappa(same, same, list("abcdef"))
    assert (value, high) == (1, 1) and low < 0.5
    assert np.isnan(kappa(0 * same, 0 * same, list("abcdef"))).all()


def test_readers_are_compared_with_each_other_and_with_held_out_answers(toy_model, toy_cohort, tmp_path, run):
    study = msd.open_study(tmp_path / "study")
    cases = study.add(toy_cohort[:5])
    results = study.results(study.add_model(toy_model))
    msd.predict_many(toy_model, cases[:3], results, out_of_fold=True)
    msd.predict_many(toy_model, cases[3:4], results)
    for at, entry in enumerate(results):
        if entry.result:
            study.change_review(entry.case, lambda each, r=entry.result: each.with_verdict(r, True), "AB")
        label = "dotted" if at == 0 else entry.label
        study.change_review(
            entry.case, lambda each, own=label: replace(each, corrected=own, blind=True), "=CD"
        )
    comparison = msd.compare_readers(study)
    assert comparison.pairs[["reader", "other", "slides", "blind", "agreed"]].values.tolist() == [
        ["=CD", "AB", 4, 0, 3],
        ["=CD", "the model", 3, 3, 2],
        ["AB", "the model", 3, 0, 3],
    ]
    assert comparison.pairs.kappa.tolist() == pytest.approx([0.5, 0.4, 1])
    assert comparison.disagreements().fillna("").values.tolist() == [
        [cases[0].name, "plain", "dotted", "plain", ""]
    ]
    status, printed = run("readers", study.path)
    assert status == 0 and "0.50 (" in printed and "trained on their patients: 1 " in printed
    msd.export(results, tmp_path / "out", formats=["tables"])
    rows = predictions(tmp_path / "out", "readers.csv")
    assert rows[["reader", "own_label", "verdict"]].values[:2].tolist() == [
        ["AB", "", "agree"],
        ["'=CD", "dotted", ""],
    ]
