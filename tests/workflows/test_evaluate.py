import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from imagecodecs import jpeg_decode
from sklearn.metrics import roc_auc_score

import napari_msdamil as msd
from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import Cancelled
from napari_msdamil.core.progress import Note
from napari_msdamil.workflows.evaluate.runs import list_runs
from napari_msdamil.workflows.train.mistakes import most_attended

OTHER = {"plain": "dotted", "dotted": "plain"}


@pytest.fixture(scope="module")
def quick(tiny_encoder):
    return msd.Settings(encoder=tiny_encoder, folds=3, epochs=5, augment=0, normalise=False)


def flipped(cases):
    return [replace(case, label=OTHER[case.label]) for case in cases]


def test_the_files_agree_with_each_other_and_with_train(toy_cohort, toy_model, quick, tmp_path):
    (tmp_path / "broken.tiff").write_bytes(b"no slide")
    extra = [Case(tmp_path / "broken.tiff", "plain", "x"), Case(tmp_path / "unread.tiff")]
    evaluation = msd.evaluate(extra + toy_cohort, tmp_path / "out", quick)
    rows = pd.read_csv(tmp_path / "out/predictions.csv")
    assert "broken.tiff" in rows["status"][0] and evaluation.failures == [rows["status"][0]]
    assert rows["status"][1:].tolist() == ["no label"] + ["ok"] * 12
    assert rows[2:].groupby(["fold", "label"]).size().tolist() == [2] * 6
    (run,) = json.loads((tmp_path / "out/metrics.json").read_text())["runs"]
    assert run["internal"]["auc"]["value"] == roc_auc_score(rows["label"][2:] == "plain", rows["p_plain"][2:])
    assert run["internal"]["auc"]["value"] > 0.9
    assert run["internal"]["per_class"] == toy_model.held_out["per_class"]
    assert run["internal"]["unscored"] == {"dotted": 0, "plain": 1}
    assert "broken.tiff" in evaluation.report.read_text(encoding="utf-8")


def test_a_left_out_sites_labels_cannot_change_its_scores(toy_cohort, quick, tmp_path):
    cases = [replace(case, site="ABC"[at // 4]) for at, case in enumerate(toy_cohort)]
    true, false = (
        msd.evaluate(each, tmp_path, quick, by_site=True, alpha=(0.1, 1), epochs=2, overwrite=True)
        for each in (cases, flipped(cases[:4]) + cases[4:])
    )
    before, after = (each.predictions["internal"] for each in (true, false))
    assert before["fold"].tolist() == [1] * 4 + [2] * 4 + [3] * 4
    assert (before["p_plain"] == after["p_plain"]).tolist() == [True] * 4 + [False] * 8


def test_external_slides_get_the_trained_models_scores(toy_cohort, quick, tmp_path):
    cases, external = toy_cohort[:8], [replace(c, label=c.label.upper()) for c in flipped(toy_cohort[8:])]
    evaluation = msd.evaluate(cases, tmp_path, quick, external=external)
    model, rows = msd.train(cases, quick), pd.read_csv(tmp_path / "external_predictions.csv")
    expected = [msd.predict(model, case.slide).probabilities["plain"] for case in external]
    assert rows["p_plain"].tolist() == pytest.approx(expected)
    assert evaluation.metrics["runs"][0]["external"]["auc"]["value"] == 0
    page = evaluation.report.read_text(encoding="utf-8").partition("Worst errors, external")[2]
    coarse_patches = 4
    assert page.count("image/jpeg") == coarse_patches * (rows["label"] != rows["prediction"]).sum() > 0


def test_methods_share_folds_and_repeats_do_not(toy_cohort, quick, tmp_path):
    msd.evaluate(
        toy_cohort, tmp_path, quick, methods=["patch", "attention-mil"], scales="10x", repeats=2, epochs=1
    )
    rows = pd.read_csv(tmp_path / "predictions.csv")
    folds = rows.pivot(index="slide", columns=["method", "repeat"], values="fold")
    assert folds["patch"].equals(folds["attention-mil"])
    assert not folds["patch", 1].equals(folds["patch", 2])
    assert set(rows["scales"]) == {1.0}


def test_the_runs_of_table_1():
    runs = list_runs(msd.Settings(), ["patch", "attention-mil", "da-mil", "ms-da-mil", "direct"], [])
    assert list(runs) == [
        *(f"{method} {power}" for method in ("patch", "attention-mil", "da-mil") for power in ("10x", "20x")),
        *("ms-da-mil 10x, 20x", "direct 11x"),
    ]
    assert runs["da-mil 20x"].scales == (0.5,)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"patient": "PATIENT0"}, r"(?s)in both.*PATIENT0"),
        ({"slide": "copy.tiff", "name": "copy.tiff"}, r"(?s)identical.*s0\.tiff and copy\.tiff"),
        ({"label": "striped"}, "among dotted, plain, but it has striped"),
        ({"patient": None}, "one-slide-per-patient"),
    ],
)
def test_a_faulty_external_cohort_is_refused(toy_cohort, quick, tmp_path, monkeypatch, change, cause):
    monkeypatch.chdir(tmp_path)
    shutil.copy(toy_cohort[0].slide, "copy.tiff")
    with pytest.raises(msd.InputError, match=cause):
        msd.evaluate(toy_cohort[:8], "out", quick, external=[replace(toy_cohort[8], **change)])
    assert not (tmp_path / "out").exists()


def test_a_copy_under_another_patient_is_refused(toy_cohort, quick, tmp_path):
    copy = Case(shutil.copy(toy_cohort[0].slide, tmp_path / "copy.tiff"), "plain", "someone")
    with pytest.raises(msd.InputError, match="identical"):
        msd.evaluate([*toy_cohort, copy], tmp_path / "out", quick)


def test_an_earlier_evaluation_goes_only_when_asked_and_only_for_a_whole_one(toy_cohort, quick, tmp_path):
    def contents():
        return {path.name: path.read_bytes() for path in tmp_path.iterdir() if path.name != ".lock"}

    (tmp_path / "external_predictions.csv").write_text("earlier")
    (tmp_path / "notes.txt").write_text("mine")
    before = contents()
    with pytest.raises(msd.InputError, match="already exists"):
        msd.evaluate(toy_cohort, tmp_path, quick)
    progress = msd.Progress(lambda event: isinstance(event, Note) and progress.cancel())
    with pytest.raises(Cancelled):
        msd.evaluate(toy_cohort, tmp_path, quick, overwrite=True, progress=progress)
    assert contents() == before
    msd.evaluate(toy_cohort, tmp_path, quick, overwrite=True, epochs=1)
    assert set(contents()) == {
        "notes.txt",
        "metrics.json",
        "predictions.csv",
        "patients.csv",
        "folds.csv",
        "report.html",
    }


def test_the_most_attended_patches_come_first_across_scales(toy_cohort):
    slide = msd.open_slide(toy_cohort[1].slide)
    fine, coarse = msd.Map(np.array([[0, np.nan, 3], [1, -1, 0.5]]), 112), msd.Map(np.array([[2.0, -2]]), 224)
    patches = most_attended(slide, {0.5: fine, 1.0: coarse})
    assert [scale for scale, _ in patches] == [0.5, 1.0, 0.5]  # the others overlap these
    for at, (y, x) in {0: (0, 448), 2: (224, 448)}.items():
        pixels = np.asarray(slide.levels[0][y : y + 224, x : x + 224], float)
        assert np.abs(jpeg_decode(patches[at][1]) - pixels).mean() < 8
