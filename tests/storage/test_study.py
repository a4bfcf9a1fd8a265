import shutil
from dataclasses import replace

import numpy as np
import pytest
from project import plain_half, predictions, small_slide, without_dots, write_table

import napari_msdamil as msd


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.setenv("MSDAMIL_DATA", str(tmp_path / "data"))
    for seed, name in enumerate(("a", "b", "b CD20")):
        small_slide(tmp_path / f"project/slides/{name}.tiff", seed)
    plain_half(tmp_path / "a.geojson")
    rows = "a.tiff,plain,007,61,G1,../a.geojson,", "b.tiff,dotted,008,NA,G2,,b CD20.tiff"
    table = write_table(tmp_path / "project/t.csv", "slide,label,patient,age,grade,roi,ihc_CD20", *rows)
    (study := msd.open_study(tmp_path / "project/study")).add(msd.read_cohort(table))
    return study


def test_all_is_there_after_a_move_with_an_empty_data_folder(study, toy_model, tmp_path, monkeypatch):
    assert [study.add_model(toy_model, "Dots") for _ in range(2)] == ["Dots", "Dots 2"]
    b = study.cases[1]
    msd.correct_tissue(slide := study.open_slide(b), without_dots(slide))
    study.change_review(b, lambda review: replace(review, corrected="plain"))
    study.save_strokes(slide, np.array([[3, 4, 1]]))
    before = msd.predict_many(toy_model, study.cases, study.results("Dots"))
    assert before.prediction.tolist() == ["plain", "plain"]
    study.rename_model("Dots", "First: dots?")
    study.remember(case=b.key)
    (tmp_path / "a.geojson").unlink()
    moved = shutil.move(tmp_path / "project", tmp_path / "elsewhere/project")
    for name in ("MSDAMIL_DATA", "MSDAMIL_CACHE"):
        monkeypatch.setenv(name, str(tmp_path / f"their {name}"))
    msd.correct_tissue(theirs := moved / "slides/b.tiff", msd.tissue(theirs))
    study = msd.open_study(moved / "study")
    assert (study.models, study.state, study.missing) == (["First: dots?", "Dots 2"], {"case": b.key}, [])
    assert [case.columns["age"] for case in study.cases] == ["61", "NA"]
    assert [(each.label, each.status) for each in study.results("First: dots?")] == [("plain", "ok")] * 2
    assert study.strokes(study.open_slide(study.cases[1])).tolist() == [[3, 4, 1]]
    again = msd.predict_many(study.model("Dots 2"), study, study.results("Dots 2"))
    assert again.p_dotted.tolist() == pytest.approx(before.p_dotted.tolist(), abs=1e-6)
    assert [each.name for each in msd.export(study, tmp_path / "out", formats=["tables"]).folders[::2]] == [
        study.cases[0].key
    ] * 2


def test_slides_and_sections_are_located_by_their_content(study, tmp_path):
    archive = shutil.move(tmp_path / "project/slides", tmp_path / "archive/2024")
    (archive / "a.tiff").rename(archive / "x.tiff")
    (archive / "b CD20.tiff").rename(archive / "y.tiff")
    (archive / "b.tiff").rename(tmp_path / "z.tiff")
    small_slide(archive / "b.tiff", 9)
    assert [case.patient for case in study.locate(tmp_path / "archive")] == ["008"]
    assert study.locate(tmp_path) == []
    a, b = study.cases
    assert (a.slide.name, a.name, b.slide.name, b.ihc["CD20"].name) == (
        "x.tiff",
        "a.tiff",
        "z.tiff",
        "y.tiff",
    )


def test_a_study_that_moves_alone_does_not_take_another_projects_slides(study, tmp_path):
    small_slide(tmp_path / "other/slides/a.tiff", 7)
    before = study.cases
    assert msd.open_study(shutil.move(study.path, tmp_path / "other")).cases[0].slide == before[0].slide


def test_mpp_for_a_folder_of_slides_leaves_a_tables_alone(study):
    study.add(msd.read_cohort(write_table(study.path.parent / "2.csv", "slide,mpp", "a.tiff,0.25")))
    assert [case.mpp for case in study.add(msd.Case(each.slide, mpp=1) for each in study.cases)] == [0.25, 1]


def test_edits_and_removals_lose_nothing(study):
    a, b = study.cases
    study.update([replace(a, label="other", roi=None)])
    study.remove([b])
    assert [(case.label, case.roi) for case in msd.open_study(study).cases] == [("other", None)]
    assert study.add([msd.Case(b.slide)]) == [b] and study.cases[1].key == b.key


def test_a_corrected_label_belongs_to_its_endpoint(study):
    def labels(column):
        study.add(msd.read_cohort(study.path.parent / "t.csv", label=column))
        return [case.label for case in study.corrected_cases]

    study.change_review(study.cases[0], lambda review: replace(review, corrected="dotted"))
    assert labels("grade") == ["G1", "G2"]
    study.change_review(study.cases[0], lambda review: replace(review, corrected="G3"))
    assert (labels("label"), labels("grade")) == (["dotted", "dotted"], ["G3", "G2"])


def test_a_folder_of_results_and_its_model_can_be_added(study, toy_model, tmp_path):
    a, b = (msd.Case(case.slide, "old label", site="Here") for case in study.cases)
    msd.correct_tissue(c := small_slide(tmp_path / "c.tiff", 5), without_dots(c))
    rows = msd.predict_many(toy_model, [b, c], tmp_path / "earlier")
    msd.reset_tissue(c)
    folder = msd.ResultsFolder(tmp_path / "earlier").cohort
    folder.change_review(folder.cases[0], lambda review: replace(review, note="theirs", corrected="x"))
    study.change_review(study.cases[1], lambda review: replace(review, note="ours"))
    assert (study.add_results(tmp_path / "earlier"), study.models) == ("earlier", [])
    toy_model.save(tmp_path / "model")
    assert [study.add_model(tmp_path / "model")] == study.models == study.result_names == ["model"]
    waiting, second, third = results = study.results(toy_model)
    assert (waiting.case.slide, waiting.result) == (a.slide, None)
    assert (second.case.label, second.case.site, second.label) == ("dotted", "Here", "x")
    assert second.review.note == "ours\ntheirs" and study.open_slide(third.case).correction.exists
    assert predictions(results.path).prediction.tolist() == rows.prediction.tolist() == ["dotted", "plain"]


def test_what_is_no_study_or_leads_out_of_one_is_refused(study, tmp_path):
    msd.ResultsFolder(tmp_path / "plain").add(study.cases)
    with pytest.raises(msd.InputError, match="is not a study"):
        msd.open_study(tmp_path / "plain")
    with pytest.raises(msd.InputError, match="is a study"):
        msd.ResultsFolder(study)
    with pytest.raises(msd.InputError, match="no model none"):
        study.results("none")
    (path,) = (study.path / "edits").iterdir()
    path.write_text(path.read_text().replace(study.cases[0].key, "a/../../outside"))
    with pytest.raises(msd.InputError, match="edits: the record of edits is damaged"):
        msd.open_study(study)
    (study.path / "study.json").write_text('{"format": 9}')
    with pytest.raises(msd.InputError, match="format version 9"):
        msd.open_study(study)
