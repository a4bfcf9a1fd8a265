import shutil
from dataclasses import replace

import pytest

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import InputError
from napari_msdamil.storage.models.model import load_model
from napari_msdamil.storage.results.entry import review_table
from napari_msdamil.storage.results.folder import ResultsFolder
from napari_msdamil.workflows.predict.many import predict_many
from napari_msdamil.workflows.review.corrections import apply_reviews, retrain


@pytest.fixture
def reviewed(toy_model, toy_cohort, tmp_path):
    """A folder of results in which the first slide, a plain one, is corrected to dotted."""
    predict_many(toy_model, toy_cohort[:2], out := tmp_path / "results")
    entry, _ = folder = ResultsFolder(out)
    folder.cohort.change_review(
        entry.case,
        lambda review: replace(review.with_verdict(entry.result, False), corrected="Dotted", note="=1+1"),
    )
    return out


def test_reviews_outlive_overwriting_and_stand_beside_the_label(reviewed, toy_model, toy_cohort):
    (broken := reviewed.parent / "broken.tiff").write_bytes(b"II")
    cases = [*toy_cohort[:2], replace(toy_cohort[2], slide=broken, name="broken")]
    predict_many(toy_model, cases, reviewed, overwrite=True)
    entries = ResultsFolder(reviewed).entries()
    first = review_table(entries).iloc[0]
    columns = ["label", "corrected_label", "verdict", "note", "prediction"]
    assert list(first[columns]) == ["plain", "Dotted", "disagree", "=1+1", "plain"]
    assert [entry.wrong for entry in entries] == [True, False, False]
    assert entries[0].error == pytest.approx(first["p_plain"])
    assert "broken.tiff" in entries[2].status


def test_a_correction_follows_its_slide_to_a_new_name(reviewed, toy_cohort, tmp_path):
    moved = replace(toy_cohort[0], slide=shutil.copy(toy_cohort[0].slide, tmp_path / "renamed.tiff"))
    cases = apply_reviews([*toy_cohort[1:4], moved], reviewed)
    assert [(case.label, case.corrected) for case in cases] == [
        ("dotted", False),
        ("plain", False),
        ("dotted", False),
        ("dotted", True),
    ]


def test_a_moved_slide_takes_over_its_row_and_result(toy_model, toy_cohort, tmp_path):
    (old := tmp_path / "old").mkdir()
    case = replace(toy_cohort[1], slide=shutil.copy(toy_cohort[1].slide, old / "a.tiff"))
    predict_many(toy_model, [case], out := tmp_path / "results")
    (before,) = ResultsFolder(out)
    new = old.rename(tmp_path / "new").resolve() / "a.tiff"
    ResultsFolder(out).add([Case(new)])
    (after,) = ResultsFolder(out)
    assert (after.case.slide, after.label, after.confidence) == (new, "dotted", before.confidence)
    assert after.result.open_slide().path == new


def test_retraining_says_that_labels_were_corrected(reviewed, toy_model, toy_cohort, tmp_path, run):
    toy_model.save(first := tmp_path / "first")
    with pytest.raises(InputError, match="no correction"):
        retrain(first, reviewed, toy_cohort[1:])
    predict_many(toy_model, toy_cohort[2:11], reviewed)
    reviewed = shutil.move(reviewed, tmp_path / "moved" / "results")
    status, printed = run("retrain", first, reviewed, "--out", tmp_path / "second")
    assert status == 0 and "corrected" in printed and "1 of the earlier model's training slides" in printed
    second = load_model(tmp_path / "second")
    assert second.held_out["corrected"] == 1
    assert second.settings == replace(load_model(first).settings, task="classification")
    assert run("review", first)[0] == 2
