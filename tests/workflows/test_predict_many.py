import json
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest
from toys import toy_pixels, toy_slide

import napari_msdamil as msd
from napari_msdamil.core.maps import blank_map
from napari_msdamil.slides.writer import write_slide
from napari_msdamil.storage.results.result import result_path

pytestmark = pytest.mark.usefixtures("toy_masks")

QUICK = {"folds": 3, "epochs": 2, "augment": 0, "normalise": False}


def stored(model, case):
    return model.training[msd.open_slide(case.slide).fingerprint]


@pytest.fixture
def patient(toy_cohort, tmp_path):
    """A training slide, a later slide of the same patient, and a stranger's."""
    known = next(case for case in toy_cohort if case.label == "dotted")
    later = replace(known, slide=toy_slide(tmp_path / "later.tiff", 70, dotted=True), name="later")
    return [known, later, msd.Case(toy_slide(tmp_path / "new.tiff", 71), patient="new")]


def test_a_training_patient_is_scored_by_the_fold_that_never_saw_them(toy_model, patient, tmp_path):
    toy_model.save(tmp_path / "model")
    model, record = msd.load_model(tmp_path / "model"), stored(toy_model, patient[0])
    rows = msd.predict_many(model, patient, tmp_path / "out", out_of_fold=True)
    assert rows.out_of_fold.tolist() == [True, True, False] and not rows.trained_on.any()
    assert rows.p_dotted[0] == pytest.approx(record["probabilities"]["all"][0], abs=1e-6)
    fold = model.fold_models[record["fold"]]
    assert rows.p_dotted[1] == msd.predict(fold, patient[1].slide).probabilities["dotted"]
    plain = msd.predict_many(model, patient, tmp_path / "out", overwrite=True)
    assert plain.trained_on.tolist() == [True, True, False] and plain.p_dotted[0] != rows.p_dotted[0]
    assert plain.p_dotted[2] == rows.p_dotted[2]


def test_a_model_that_kept_one_fold_shows_what_the_others_answered(toy_cohort, tiny_encoder, tmp_path):
    model = msd.train(
        [replace(toy_cohort[0], corrected=True), *toy_cohort[1:]],
        encoder=tiny_encoder,
        ensemble=False,
        **QUICK,
    )
    assert "1 label was corrected in review" in model.summary()
    known = next(case for case in toy_cohort if stored(model, case)["fold"])
    later = replace(known, slide=toy_slide(tmp_path / "later.tiff", 70), name="later")
    rows = msd.predict_many(model, [known, later], tmp_path / "out", out_of_fold=True)
    assert rows.p_dotted[0] == stored(model, known)["probabilities"]["all"][0]
    assert (rows.out_of_fold.tolist(), rows.trained_on.tolist()) == ([True, False], [False, True])


def test_a_changed_scale_or_a_damaged_result_is_predicted_again(toy_model, patient, tmp_path):
    case, out = patient[1], tmp_path / "out"
    first = msd.predict_many(toy_model, [case], out)
    next(result_path(out, case.slide).glob("attention*/c/0/0")).unlink()
    pd.testing.assert_frame_equal(msd.predict_many(toy_model, [case], out), first)
    assert np.isfinite(msd.load_result(result_path(out, case.slide)).attention[0.5].values).sum() == 16
    assert msd.predict_many(toy_model, [replace(case, mpp=0.25)], out).p_dotted[0] != first.p_dotted[0]


def test_a_newer_result_and_the_users_mask_are_not_replaced_unasked(toy_model, patient, tmp_path):
    out, (newer, masked) = tmp_path / "out", patient[:2]
    for case in (newer, masked):
        slide = msd.open_slide(case.slide)
        msd.Result.of(slide, mask=blank_map(slide.extent, 4, np.uint8)).save(result_path(out, case.slide))
    facts = json.loads((path := result_path(out, newer.slide) / "zarr.json").read_bytes())
    facts["attributes"]["msdamil"]["format"] = 9
    path.write_text(json.dumps(facts))
    first, second = msd.predict_many(toy_model, patient[:2], out, with_mask=True).status
    assert "format version 9" in first and "holds another mask" in second
    assert json.loads(path.read_bytes()) == facts
    assert msd.predict_many(toy_model, patient[:2], out, overwrite=True).status.tolist() == ["ok", "ok"]


@pytest.mark.parametrize("column", ["model", "my notes"])
def test_another_models_table_or_one_with_the_users_column_is_not_added_to(
    toy_model, patient, tmp_path, column
):
    rows = msd.predict_many(toy_model, patient[:1], tmp_path)
    rows.assign(**{column: "other"}).to_csv(tmp_path / "predictions.csv", index=False)
    with pytest.raises(msd.InputError, match="holds other predictions"):
        msd.predict_many(toy_model, patient[1:], tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="it forks a process that has run torch")
def test_kills_and_full_disks_lose_nothing(request, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    options = ["--kills=4", "--full-disks=1", "--command=predict over"]
    command = [sys.executable, "-m", "benchmarks.robustness", "kills", *options]
    said = subprocess.check_output(command, cwd=request.config.rootpath, text=True)
    assert said.endswith("Nothing was lost in 4 kills and 1 full disks.\n")


def test_ink_and_blur_reach_the_stored_result_and_the_table(toy_model, tmp_path):
    pixels = toy_pixels(5, dotted=True)
    pixels[:448, :448] = cv2.GaussianBlur(pixels, (0, 0), 8)[:448, :448]
    pixels[:, 1100:1260] = 30, 130, 70
    slide = write_slide(tmp_path / "marked.tiff", pixels, 0.5)
    msd.predict_many(toy_model, [slide], tmp_path / "out")
    row = pd.read_csv(tmp_path / "out" / "predictions.csv").iloc[0]
    assert (row.ink, row.blur) == pytest.approx((160 / (896 + 160), 0.25), abs=0.03)
    result = msd.load_result(next((tmp_path / "out").glob("*.zarr")))
    assert (result.ink, result.blur) == (row.ink, row.blur)
    assert any("25% of the tissue is badly blurred" in note for note in result.notes)
