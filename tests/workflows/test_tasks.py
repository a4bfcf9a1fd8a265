"""Regression, survival, thresholds, patients and comparisons, from tables to files, on synthetic slides."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from toys import PURPLE, toy_pixels

import napari_msdamil as msd
from napari_msdamil.cohort.case import Case
from napari_msdamil.slides.writer import write_slide
from napari_msdamil.workflows.review.corrections import with_earlier_folds

QUICK = {"folds": 3, "augment": 0, "normalise": False, "scales": 0.5, "epochs": 1}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Fifteen patients with ever more dots, who have the event ever sooner. Every fourth is censored."""
    folder = tmp_path_factory.mktemp("graded")
    rows = []
    for n in range(15):
        pixels = np.ascontiguousarray(toy_pixels(100 + n)[:448, 448:1120])
        for x, y in np.random.default_rng(n).integers(8, 440, (30 * n, 2)).tolist():
            cv2.circle(pixels, (x, y), 7, PURPLE, -1)
        write_slide(folder / f"g{n}.tiff", pixels, 0.5)
        grade = "high" if n > 6 else "low"
        rows.append([f"g{n}.tiff", f"p{n}", 5 * n, 60 - 4 * n, int(n % 4 != 1), grade])
    frame = pd.DataFrame(rows, columns=["slide", "patient", "ki67", "months", "died", "grade"])
    frame.to_csv(folder / "cohort.csv", index=False)
    return folder / "cohort.csv"


@pytest.fixture(scope="module")
def quick(tiny_encoder):
    return QUICK | {"encoder": tiny_encoder}


def test_many_numbers_are_never_silently_classes(table, quick):
    with pytest.raises(msd.InputError, match="ki67 holds 15 different numbers, which suggests regression"):
        msd.train(table, label="ki67", **quick)
    with pytest.raises(msd.InputError, match="--event"):
        msd.train(table, label="months", task="survival", **quick)
    with pytest.raises(msd.InputError, match="needs preset fast"):
        msd.train(table, label="ki67", task="regression", preset="paper")


def test_regression_from_the_command_line_to_exports(table, tiny_encoder, run, tmp_path):
    options = ["--encoder", tiny_encoder, "--folds", 3, "--augment", 0, "--no-normalise", "--scales", 0.5]
    status, said = run(
        "train", table, "--label", "ki67", "--task", "regression", "--out", tmp_path / "m", *options
    )
    assert status == 0 and "Mean absolute error" in said
    assert (tmp_path / "m.plots.png").read_bytes().startswith(b"\x89PNG")
    assert run("predict", tmp_path / "m", table, "--out", tmp_path / "r", "--out-of-fold")[0] == 0
    rows = pd.read_csv(tmp_path / "r" / "predictions.csv")
    assert rows.label.tolist() == list(range(0, 75, 5)) and not any(name.startswith("p_") for name in rows)
    figures = msd.load_model(tmp_path / "m").held_out
    assert figures["mae"]["value"] == pytest.approx((rows.prediction - rows.label).abs().mean(), abs=0.01)
    assert figures["mae"]["value"] < 7 and figures["spearman"]["value"] > 0.9

    least, most = (msd.load_result(next((tmp_path / "r").glob(f"g{n}-*.zarr"))) for n in (0, 14))
    assert most.prediction == pytest.approx(rows.prediction[14])
    assert np.nanmax(least.evidence()[0.5].values) < 0 < np.nanmin(most.evidence()[0.5].values)
    (folder,) = msd.export(most, tmp_path / "e").folders
    page = (folder / "report.html").read_text()
    assert "Contribution for high ki67" in page and "Spearman correlation" in page


@pytest.mark.parametrize("method", ["ms-da-mil", "patch", "direct"])
def test_survival_is_evaluated_with_a_cut_off_that_no_test_patient_chose(table, quick, method, tmp_path):
    cases = msd.read_cohort(table, label="months", event="died")
    if method == "direct":
        mask = tmp_path / "tumor.png"
        cv2.imwrite(str(mask), np.ones((448, 672), np.uint8))
        cases = [replace(case, mask=mask) for case in cases]
    done = msd.evaluate(cases, tmp_path / "e", task="survival", method=method, **quick)
    rows = pd.read_csv(tmp_path / "e" / "patients.csv")
    assert stats.spearmanr(rows.risk, rows.label).statistic < -0.8
    assert (rows.prediction == "high risk").tolist() == (rows.risk > rows.cut_off).tolist()
    assert rows.groupby("fold").cut_off.nunique().tolist() == [1, 1, 1] and rows.cut_off.nunique() == 3
    figures = json.loads((tmp_path / "e" / "metrics.json").read_text())["runs"][0]["internal"]
    assert figures["c_index"]["value"] > 0.8
    assert figures["patients_per_group"] == {"with the event": 11, "censored": 4}
    assert "C-index" in done.summary() and "image/svg+xml" in done.report.read_text()


def test_a_threshold_and_the_patient_rule_stay_with_the_model(table, quick, tmp_path):
    cases = [replace(case, split=str(n % 3)) for n, case in enumerate(msd.read_cohort(table, label="grade"))]
    wanted = {"positive": "high", "sensitivity": 0.5, "patient_rule": "any"}
    msd.train(cases, **quick, **wanted).save(tmp_path / "m")
    model = msd.load_model(tmp_path / "m")
    swapped = [replace(cases[0], label="high"), *cases[1:12], replace(cases[12], label="low"), *cases[13:]]
    cutoffs = msd.train(swapped, **quick, **wanted).cutoffs
    assert cutoffs[0] == model.cutoffs[0] and cutoffs[1] != model.cutoffs[1]

    pair = [replace(cases[n], patient="both") for n in (0, 14)]
    rows = msd.predict_many(model, [*pair, *cases[1:14]], tmp_path / "r")
    assert (rows.prediction == "high").tolist() == (rows.p_high >= model.task.cutoff).tolist()
    assert ((rows.p_high > 0.5) & (rows.prediction == "low")).any()
    both = pd.read_csv(tmp_path / "r" / "patients.csv").set_index("patient").loc["both"]
    assert (both.slides, both.label, both.prediction) == (2, "high", "high")
    assert both.p_high == pytest.approx(rows.p_high[1])


def test_a_users_own_patients_table_is_not_overwritten(toy_model, toy_cohort, tmp_path):
    (tmp_path / "patients.csv").write_text("patient,label\n1,a\n")
    with pytest.raises(msd.InputError, match="--overwrite"):
        msd.predict_many(toy_model, toy_cohort[:1], tmp_path)
    assert (tmp_path / "patients.csv").read_text() == "patient,label\n1,a\n"


def test_a_studys_models_are_compared_and_retraining_keeps_the_folds(table, quick, run, tmp_path):
    study = msd.open_study(tmp_path / "study")
    study.add(msd.read_cohort(table, label="grade"))
    study.add_model(msd.train(study.cases, label="ki67", task="regression", **quick), "number")
    study.add_model(first := msd.train(study.cases, seed=3, **quick), "first")
    for case in study.cases[10:13]:
        study.change_review(case, lambda review: replace(review, corrected="low"))
    study.add_model(second := msd.retrain(study.model_folder("first"), study.path), "second")
    folds = [{key: each["fold"] for key, each in model.training.items()} for model in (first, second)]
    assert folds[0] == folds[1]
    dealt = [first.task.folds(cases, 3, 0) for cases in (study.cases, study.corrected_cases)]
    assert [fold.test.tolist() for fold in dealt[0]] == [fold.test.tolist() for fold in dealt[1]]

    comparison = msd.compare_models(study)
    assert list(comparison.figures) == ["second", "first", "Tissue area alone"]
    aucs = {name: figures["auc"]["value"] for name, figures in comparison.figures.items()}
    assert aucs["second"] == second.held_out["auc"]["value"]
    assert comparison.differences["first", "second"]["auc"]["value"] == pytest.approx(
        aucs["first"] - aucs["second"]
    )
    differing = {
        case.name
        for case in study.cases
        if len(
            {np.argmax(each.training[case.fingerprint]["probabilities"]["all"]) for each in (first, second)}
        )
        > 1
    }
    assert set(comparison.disagreements("first", "second").slide) == differing != set()
    part = study.add_model(msd.train(study.corrected_cases[:-2], **quick), "part")
    assert len(msd.compare_models(study, [part, "second"]).cases) == 13
    msd.predict_many(study.model(part), study.cases[-3:], study.results(part))
    apart = msd.compare_models(study, [part])
    assert (len(apart.cases), len(apart.external.cases)) == (13, 2)
    status, said = run("models", study.path, "--disagree", "first", "second")
    assert status == 0 and min(differing) in said
    assert "number" in comparison.notes[0] and msd.compare_models(study, ["number"]).metrics[0] == "spearman"


def test_new_patients_join_the_smallest_fold_or_the_training_set():
    cases = [Case(f"{n}.svs", "a", patient) for n, patient in enumerate("ppqrst")]
    first, second = ({"fold": fold, "probabilities": {"all": [0, 1]}} for fold in (0, 1))
    numbered = [first, None, first, second, None, {"fold": 2, "probabilities": {}}]
    assert [case.split for case in with_earlier_folds(cases, numbered)] == list("111221")
    fixed = [{"split": "test"}, None, {"split": "val"}, {"split": "train"}, None, None]
    assert [case.split for case in with_earlier_folds(cases, fixed)] == [
        "test",
        "test",
        "val",
        *["train"] * 3,
    ]


@pytest.mark.parametrize("crop", [np.s_[:], np.s_[37:390, 61:]], ids=["saved again", "cropped"])
def test_a_copy_under_a_second_patient_is_refused(table, quick, crop, tmp_path):
    cases = msd.read_cohort(table, label="grade")
    pixels = cases[9].open_slide().read((0, 0), (448, 672), 0.5)[crop]
    pixels = cv2.imdecode(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 50])[1], cv2.IMREAD_COLOR)
    copy = Case(write_slide(tmp_path / "copy.tiff", pixels, 0.5), "high", "another")
    with pytest.raises(msd.InputError, match=r"same tissue.*:\n  g9.tiff and .*copy.tiff$"):
        msd.train([*cases, copy], **quick)
    with pytest.raises(msd.InputError, match="same tissue"):
        msd.evaluate(cases, tmp_path / "e", external=[copy], **quick)


def test_a_number_is_near_its_label_after_training_on_ten_patients(toy_cohort, tiny_encoder):
    cases = [
        replace(case, patient=f"p{n % 10}", label=str(n % 10 + 60 * (n % 2)))
        for n, case in enumerate(toy_cohort)
    ]
    quick = {"encoder": tiny_encoder, "folds": 3, "epochs": 3, "augment": 0, "normalise": False}
    model = msd.train(cases, task="regression", method="attention-mil", **quick)
    records = [case.open_slide().look_up(model.training) for case in cases if case.patient == "p1"]
    answers = model.task.scores(np.array([each["probabilities"]["all"] for each in records]))
    assert abs(answers.mean() - 61) < 15
