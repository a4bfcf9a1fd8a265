"""Ordinary steps with a plain folder of results neither change an answer nor destroy anything."""

import json
import shutil
import threading
from dataclasses import replace

import pytest
from project import halves_mask, plain_half, predictions, small_slide, without_dots, write_table

import napari_msdamil as msd
from napari_msdamil.core.progress import Note, Step
from napari_msdamil.storage.results.result import AGREEMENT
from napari_msdamil.workflows.segment.many import segment_many

pytestmark = pytest.mark.usefixtures("toy_masks")


@pytest.fixture
def work(tmp_path, monkeypatch):
    monkeypatch.setenv("MSDAMIL_DATA", str(tmp_path / "my data"))
    small_slide(tmp_path / "work/slides/scanner A/a.tiff", 1)
    small_slide(tmp_path / "work/slides/scanner B/b.tiff", 2)
    plain_half(tmp_path / "work/a.geojson")
    rows = "slide,label,patient,roi", "a.tiff,-ve,007,a.geojson", "b.tiff,dotted,008,"
    write_table(tmp_path / "work/cohort.csv", *rows)
    return tmp_path / "work"


@pytest.fixture
def b(work):
    return work / "slides/scanner B/b.tiff"


def test_recorded_facts_win_over_a_bare_path_until_a_table_says_otherwise(toy_model, work):
    out = work / "out"
    msd.predict_many(toy_model, [work / "slides", work / "cohort.csv"], out)
    first = predictions(out)
    assert first[["slide", "patient", "label", "prediction"]].values.tolist() == [
        ["a.tiff", "007", "'-ve", "plain"],
        ["b.tiff", "008", "dotted", "dotted"],
    ]
    msd.predict_many(toy_model, work / "slides", out)
    assert predictions(out).equals(first)
    msd.predict_many(toy_model, write_table(work / "2.csv", "slide,label", "a.tiff,other"), out)
    assert predictions(out).iloc[0, 1:4].tolist() == ["007", "other", "plain"]
    msd.predict_many(toy_model, write_table(work / "3.csv", "slide,roi", "a.tiff,"), out)
    assert predictions(out).iloc[0, 1:4].tolist() == ["007", "other", "dotted"]


def test_tables_keep_the_rows_of_other_runs(toy_model, tmp_path):
    for seed, site in enumerate("xy"):
        small_slide(tmp_path / site / "1.tiff", seed)
        halves_mask(tmp_path / site / "m.png")
        table = write_table(tmp_path / site / "t.csv", "slide,label,mask", "1.tiff,-ve,m.png")
        msd.predict_many(toy_model, table, tmp_path / "out")
        segment_many(table, tmp_path / "masks", overwrite=True)
    msd.predict_many(toy_model, tmp_path / "x/1.tiff", tmp_path / "out", overwrite=True)
    for rows in (predictions(tmp_path / "out"), predictions(tmp_path / "masks", "areas.csv")):
        assert rows.slide.tolist() == [str(tmp_path / site / "1.tiff") for site in "xy"]
        assert (rows.label.tolist(), rows.status.tolist()) == (["'-ve"] * 2, ["ok"] * 2)


def test_a_correction_of_the_tissue_travels_with_the_results(toy_model, work, b, monkeypatch):
    def answer(project):
        return msd.predict_many(toy_model, project / b.relative_to(work), project / "out").prediction.item()

    with monkeypatch.context() as colleague:
        colleague.setenv("MSDAMIL_DATA", str(work.parent / "their data"))
        msd.correct_tissue(b, msd.tissue(b))
    assert answer(work) == "dotted"
    msd.correct_tissue(b, without_dots(b))
    assert answer(work) == "plain"
    copy = shutil.copytree(work, work.parent / "copy")
    for home in ("empty data", "their data"):
        monkeypatch.setenv("MSDAMIL_DATA", str(work.parent / home))
        shutil.rmtree(next(copy.glob("out/*.zarr")))
        assert answer(copy) == "plain"
    msd.reset_tissue(b)
    assert answer(copy) == "dotted"
    assert len(list(copy.glob("out/tissue/replaced/*.png"))) == 1


@pytest.mark.parametrize("what", ["project", "slides"])
@pytest.mark.parametrize("how", [shutil.move, shutil.copytree])
def test_a_move_or_copy_doubles_nothing_and_keeps_all(toy_model, work, what, how, monkeypatch):
    msd.predict_many(toy_model, work / "cohort.csv", work / "out")
    before, folder = predictions(work / "out"), msd.ResultsFolder(work / "out")
    case = folder.cohort.cases[1]
    folder.cohort.change_review(case, lambda review: replace(review, corrected="plain"))
    (folder.path_of(case) / AGREEMENT).write_text(json.dumps({"CD20": 0.5}))
    new = work.parent / "new"
    how(work if what == "project" else work / "slides", new / "deeper")
    out, slides = (new / "deeper/out", new / "deeper/slides") if what == "project" else (work / "out", new)
    if what == "project":
        assert msd.ResultsFolder(out).cohort.cases[0].roi == new / "deeper/a.geojson"
        assert msd.load_result(next(out.glob("b-*.zarr"))).open_slide().fingerprint == case.fingerprint
    monkeypatch.delattr("napari_msdamil.workflows.predict.many.predict")
    msd.predict_many(toy_model, slides, out)
    assert predictions(out).equals(before)
    _, entry = msd.ResultsFolder(out)
    assert entry.case.slide.is_relative_to(new) and (entry.label, entry.ihc) == ("plain", {"CD20": 0.5})
    assert [each.corrected for each in msd.apply_reviews(slides, out)] == [False, True]


def test_a_blanked_header_keeps_its_review_and_a_replaced_file_gives_its_row_back(toy_model, work, b):
    small_slide(b, 2, description="Patient: A. Name")
    folder = msd.ResultsFolder(work / "out")
    _, case = folder.add(msd.read_cohort(work / "cohort.csv"))
    folder.cohort.change_review(case, lambda review: replace(review, note="seen"), "Dr. R")
    folder.add([msd.Case(small_slide(b, 2))])
    assert (folder.entries()[1].review.note, folder.entries()[1].review.reviewer) == ("seen", "Dr. R")
    folder.add([msd.Case(small_slide(b, 3), patient="009")])
    assert [(each.case.patient, each.review) for each in folder] == [("007", None), ("009", None)]
    folder.add([msd.Case(small_slide(work / "back.tiff", 2))])
    _, back, _ = folder
    assert (len(folder), back.case.patient, back.review.note) == (3, "008", "seen")


def test_a_failed_rerun_exports_no_score_until_one_succeeds(toy_model, work, b):
    def exported():
        done = msd.export(work / "out", work / "exported", formats=["tables"], overwrite=True)
        return predictions(work / "exported", "reviews.csv").iloc[0], len(done.failures)

    rows = msd.predict_many(toy_model, b, work / "out")
    assert exported()[0].model == rows.model[0]
    sound = b.read_bytes()
    b.write_bytes(sound[:100])
    msd.predict_many(toy_model, b, work / "out")
    row, failures = exported()
    assert ("cannot be read" in row.status, row.prediction, failures) == (True, "", 1)
    assert not list(work.glob("exported/*/patches.csv"))
    b.write_bytes(sound)
    msd.predict_many(toy_model, b, work / "out")
    assert (exported()[0].status, predictions(work / "out").status[0]) == ("ok", "ok")


def test_a_mask_from_segment_stays_protected_after_a_prediction(toy_model, work, b):
    segment_many([msd.Case(b, mask=halves_mask(work / "mine.png"))], work / "out")
    msd.predict_many(toy_model, b, work / "out")
    other = plain_half(work / "other.geojson")
    other.write_text(
        json.dumps(
            {
                "type": "Feature",
                "geometry": json.loads(other.read_text()),
                "properties": {"classification": {"name": "Tumor"}},
            }
        )
    )
    rows = msd.predict_many(toy_model, [msd.Case(b, mask=other)], work / "out", with_mask=True)
    assert "holds another mask" in rows.status[0]
    assert msd.load_result(next(work.glob("out/*.zarr"))).mask.at(100, [100, 300]).tolist() == [1, 2]


def test_a_training_patients_second_slide_alone_stays_out_of_fold(toy_model, toy_cohort, work, b):
    second = replace(toy_cohort[0], slide=b, name="")
    first = msd.predict_many(toy_model, [toy_cohort[0], second], work / "out", out_of_fold=True).iloc[1]
    for out_of_fold in (True, False):
        again = msd.predict_many(toy_model, b, work / "out", out_of_fold=out_of_fold).iloc[0]
        assert (again.p_dotted, again.out_of_fold) == (first.p_dotted, True)
    leaked = msd.predict_many(toy_model, b, work / "out", overwrite=True).iloc[0]
    assert (leaked.out_of_fold, leaked.trained_on) == (False, True)


def test_a_second_run_waits_for_the_first_and_both_keep_their_rows(toy_model, work, b):
    waiting = threading.Event()
    progress = msd.Progress(
        lambda event: isinstance(event, Note) and "Waiting" in event.text and waiting.set()
    )
    second = threading.Thread(target=lambda: msd.predict_many(toy_model, b, work / "out", progress=progress))

    def meanwhile(event):
        if isinstance(event, Step) and event.stage == "Predicting" and not second.ident:
            second.start()
            assert waiting.wait(60)

    msd.predict_many(toy_model, work / "slides/scanner A", work / "out", progress=msd.Progress(meanwhile))
    second.join()
    assert predictions(work / "out").status.tolist() == ["ok", "ok"]


def test_an_interrupted_export_goes_on(toy_model, work):
    def stop_after_one(event):
        if isinstance(event, Step) and event.stage == "Exporting" and event.done >= 1:
            raise msd.Cancelled

    msd.predict_many(toy_model, work / "cohort.csv", work / "out")
    arguments = work / "out", work / "exported"
    with pytest.raises(msd.Cancelled):
        msd.export(*arguments, formats=["tables"], progress=msd.Progress(stop_after_one))
    (first,) = work.glob("exported/*/patches.csv")
    inode = first.stat().st_ino
    assert len(msd.export(*arguments, formats=["tables"]).folders) == 2 and first.stat().st_ino == inode
    assert set(predictions(work / "exported", "hot_spots.csv").slide) == {"a.tiff", "b.tiff"}
    with pytest.raises(msd.InputError, match="already exists"):
        msd.export(*arguments, formats=["tables"])
