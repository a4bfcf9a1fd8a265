"""What tables, files and readers may change in a study, and how that is taken back."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from feature_files import lattice, vectors_at, write_trident
from project import plain_half, small_slide, without_dots, write_table

import napari_msdamil as msd
from napari_msdamil.core.progress import Note
from napari_msdamil.storage.cases import journal
from napari_msdamil.storage.default import default_study

HEADER = "slide,label,diagnosis,patient,roi"


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Add a table of two slides, and return what the user is told."""
    monkeypatch.setenv("MSDAMIL_DATA", str(tmp_path / "data"))
    for seed, name in enumerate("ab"):
        small_slide(tmp_path / f"{name}.tiff", seed)
    plain_half(tmp_path / "half.json")

    def add(a="x,benign,p1,", b="y,benign,p2,half.json", **columns):
        notes = []
        table = write_table(tmp_path / "t.csv", HEADER, f"a.tiff,{a}", f"b.tiff,{b}")
        progress = msd.Progress(lambda event: isinstance(event, Note) and notes.append(event.text))
        msd.open_study(tmp_path / "study").add(msd.read_cohort(table, **columns), progress)
        return " ".join(notes)

    return add


@pytest.fixture
def study(load, tmp_path):
    assert load() == ""
    return msd.open_study(tmp_path / "study")


def labels(study):
    return [case.label for case in study.corrected_cases]


def correct(study, at, label):
    study.change_review(study.cases[at], lambda review: replace(review, corrected=label))


def test_only_the_cells_that_changed_in_a_table_are_edits(study, load, tmp_path):
    a, b = study.cases
    study.update([replace(a, label="typed")])
    study.set_regions(b, (tmp_path / "half.json").read_text() + " ")
    assert "Kept the label of a.tiff (typed)" in load(b="y,benign,p2,")
    assert labels(study) == ["typed", "y"] and study.cases[1].roi.read_text().endswith(" ")
    correct(study, 1, "z")
    told = load(a="NA,benign,p1,", b="w,benign,p3,")
    assert "a.tiff (typed → none), b.tiff (y → w)" in told and "patient of b.tiff (p2 → p3)" in told
    assert labels(study) == [None, "w"]
    assert "Kept the label of b.tiff (w)" in load(a="NA,benign,p1,", b=",benign,p3,")


def test_a_column_that_was_chosen_follows_its_cells_and_keeps_its_own_corrections(study, load):
    correct(study, 0, "z")
    load(label="diagnosis")
    assert labels(study) == ["benign", "benign"]
    correct(study, 1, "adenoma")
    load(a="x,malignant,p1,", label="diagnosis")
    assert labels(study) == ["malignant", "adenoma"]
    load(a="x,malignant,p1,", label="label")
    assert labels(study) == ["z", "y"]


def test_a_newer_clinical_table_wins_in_a_run_and_once_added(study, tmp_path):
    from napari_msdamil.cohort.columns import Choices
    from napari_msdamil.cohort.roles import assign_role
    from napari_msdamil.storage.cases.inputs import as_cases

    study.add_clinical(write_table(tmp_path / "c.csv", "patient,grade", "p1,G1", "p2,G2"))
    study.update(assign_role(study.cases, "label", "grade"))
    correct(study, 0, "G3")
    study.update([replace(study.cases[1], label="typed")])
    newer = write_table(tmp_path / "c.csv", "patient,grade", "p1,G4", "p2,G2")
    assert [case.label for case in as_cases([study], choices=Choices(newer))] == ["G4", "typed"]
    assert labels(study) == ["G3", "typed"]
    study.add_clinical(newer)
    assert labels(study) == ["G4", "typed"]
    study.add_clinical(write_table(newer, "patient,grade", "p1,NA", "p2,G2"))
    assert labels(study) == [None, "typed"]


def test_a_case_goes_with_its_image(study, toy_model, tmp_path):
    a, b = study.cases
    correct(study, 0, "z")
    msd.correct_tissue(slide := study.open_slide(a), without_dots(slide))
    aside = a.slide.rename(tmp_path / "aside.tiff")
    b.slide.rename(a.slide)
    aside.rename(b.slide)
    with pytest.raises(msd.InputError, match="another image"):
        a.open_slide()
    assert [(c.slide.name, c.label, bool(c.roi)) for c in msd.open_study(study).corrected_cases] == [
        ("b.tiff", "z", False),
        ("a.tiff", "y", True),
    ]
    small_slide(b.slide, 7)
    assert [case.key for case in msd.open_study(study).missing] == [a.key]
    assert "another image" in msd.predict_many(toy_model, study, tmp_path / "out").status[0]
    (new,) = study.add([msd.Case(b.slide)])
    assert (new.label, new.patient, study.reviews(new)) == (None, None, ())
    assert not study.open_slide(new).correction.exists and labels(study) == ["y", None]


def test_a_case_finds_its_image_in_the_file_of_a_removed_one(study):
    a, b = study.cases
    study.remove([b])
    b.slide.rename(aside := b.slide.with_stem("aside"))
    a.slide.rename(b.slide)
    aside.rename(a.slide)
    assert study.open_slide(a).path == b.slide


def test_a_second_encoder_s_features_keep_the_reviews(tmp_path):
    study = msd.open_study(tmp_path / "study")
    for encoder in ("uni", "conch"):
        write_trident(
            tmp_path / encoder / "a.h5", lattice(), vectors_at(lattice(), len(encoder), dotted=False)
        )
        table = write_table(tmp_path / encoder / "t.csv", "slide,features,patient", "a.svs,a.h5,p1")
        (case,) = study.add(msd.read_cohort(table))
        study.change_review(case, lambda review, more=encoder: replace(review, note=review.note + more))
    assert [(each.features.parent.name, study.review(each).note) for each in study.cases] == [
        ("conch", "uniconch")
    ]


def test_a_run_writes_no_edit_and_a_deleted_model_leaves_its_results_to_no_other(study, toy_model):
    def edits():
        return {path: path.read_bytes() for path in study.path.glob("edits/*")}

    study.add_model(toy_model, "m")
    before = edits()
    msd.predict_many(
        toy_model, [replace(case, mpp=0.25) for case in study.corrected_cases], study.results("m")
    )
    assert edits() == before
    shutil.rmtree(study.model_folder("m"))
    (other := toy_model.fold_models[0]).save(study.path / "models/m")
    assert [entry.result for entry in study.results("m")] == [None, None]
    msd.predict_many(other, study, study.results("m"))
    assert {name: study.results(name).models() for name in study.result_names} == {
        "m": {other.fingerprint},
        "m-earlier-1": {toy_model.fingerprint},
    }
    study.delete_model("m")
    assert study.add_model(toy_model.fold_models[1], "m") == "m" and not study.results("m").models()


def test_a_run_that_waits_with_a_table_brings_back_no_older_value(study, load, toy_model, tmp_path):
    load(label="diagnosis")
    results = study.results(study.add_model(toy_model))
    waiting = threading.Event()
    progress = msd.Progress(lambda event: "Waiting" in getattr(event, "text", "") and waiting.set())
    with ThreadPoolExecutor() as pool:
        with results.writing():
            run = pool.submit(
                msd.predict_many, toy_model, tmp_path / "t.csv", results.path, progress=progress
            )
            assert waiting.wait(60) and labels(study) == ["benign", "benign"]
            load(a="x,malignant,p1,", label="diagnosis")
            study.remove(study.cases[1:])
        assert run.result().status.tolist() == ["ok", "ok"]
    assert labels(study) == ["malignant"]


def test_a_history_says_who_did_what_and_a_step_can_be_undone(study, load):
    a, b = study.cases
    study.user = "AB"
    study.update([replace(b, roi=None)])
    for note in ("fo", "fold"):
        study.change_review(b, lambda review, note=note: replace(review, note=note), "CD")
    correct(study, 1, "z")
    load(a="v,benign,p1,", b="w,benign,p2,half.json")
    added, cleared, noted, corrected, table = study.history(b)
    assert (added.text, cleared.by, noted.by) == ("added with label y and patient p2", "AB", "CD")
    assert table.text == "by a table, label: y → w; corrected label: z → none"
    for step in (cleared, noted):
        study.undo(step)
    study.undo(table, everywhere=True)
    assert (labels(study), study.cases[1].roi, study.review(b, "CD").note) == (["x", "z"], b.roi, "")
    with pytest.raises(msd.InputError, match="changed again since"):
        study.undo(table)
    study.undo(corrected)
    study.remove([a])
    study.undo(study.last_step())
    assert labels(study) == ["x", "y"]
    load(a="v,benign,p1,")
    assert labels(study) == ["v", "y"]


def test_strokes_of_two_painters_add_up(study):
    slide = study.open_slide(study.cases[0])
    study.save_strokes(slide, seen := np.array([[1, 1, 1], [2, 2, 1]]))
    msd.open_study(study).save_strokes(slide, np.array([[1, 1, 1], [5, 5, 2]]), seen)
    study.save_strokes(slide, np.array([[1, 1, 2], [2, 2, 1], [7, 7, 1]]), seen)
    assert study.strokes(slide).tolist() == [[1, 1, 2], [5, 5, 2], [7, 7, 1]]
    study.undo(study.history(study.cases[0])[-2])
    assert study.strokes(slide).tolist() == [[1, 1, 2], [2, 2, 1], [7, 7, 1]]


def test_copies_that_were_edited_apart_merge_even_if_a_clock_is_ahead(study, tmp_path, monkeypatch):
    copy = msd.open_study(shutil.copytree(study.path, tmp_path / "copy"))
    with monkeypatch.context() as ahead:
        ahead.setattr(journal.time, "time_ns", lambda: 4 * 10**18)
        copy.update([replace(copy.cases[0], label="theirs", site="there")])
    copy.share({"pattern\t3": "mucin"})
    study.update([replace(study.cases[1], label="ours")])
    shutil.copytree(copy.path / "edits", study.path / "edits", dirs_exist_ok=True)
    assert (labels(study), study.shared) == (["theirs", "ours"], {"pattern\t3": "mucin"})
    study.update([replace(study.cases[0], label="later")])
    assert [(case.label, case.site) for case in msd.open_study(study).cases] == [
        ("later", "there"),
        ("ours", None),
    ]


def test_a_read_only_study_says_so_and_still_follows_its_files(study, monkeypatch, tmp_path):
    def refuse(*_, **__):
        raise PermissionError(13, "Permission denied")

    a, b = study.cases
    monkeypatch.setattr("tempfile.TemporaryFile", refuse)
    monkeypatch.setattr(journal.Journal, "_write", refuse)
    b.slide.replace(a.slide)
    study = msd.open_study(study)
    assert study.is_read_only and study.cases[1].slide == a.slide
    with pytest.raises(msd.InputError, match="is read-only"):
        correct(study, 0, "z")
    assert labels(study) == ["x", "y"]


def test_the_default_study_takes_in_the_models_and_strokes_of_version_0_2(load, tmp_path):
    from napari_msdamil.segmentation.segmenter import slide_key

    slide = msd.open_slide(tmp_path / "a.tiff")
    (unsaved := tmp_path / "data/unsaved").mkdir(parents=True)
    np.save(unsaved / f"strokes-{slide_key(slide)}.npy", [[3, 4, 1]])
    (tmp_path / "data/models.json").write_text(
        json.dumps([str(Path(__file__).with_name("format1") / "model")])
    )
    study = default_study()
    assert (study.models, study.strokes(slide).tolist()) == (["model"], [[3, 4, 1]])
