"""The results, review and model of format 1, made to be about a slide that exists."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from project import predictions, small_slide, without_dots

import napari_msdamil as msd
from napari_msdamil.core import files
from napari_msdamil.core.arrays import write_array
from napari_msdamil.core.keys import digest
from napari_msdamil.segmentation.segmenter import Painted, Segmenter
from napari_msdamil.slides.corrections import Correction, own_corrections
from napari_msdamil.storage.results.alignment import aligned_sections, load_alignment
from napari_msdamil.storage.results.result import result_path

FORMAT_1 = Path(__file__).with_name("format1")
FINGERPRINT = "da7798fe9ba3bbf8d0b39243bff8ad70"
NAMED = {"description": "Patient: A. Name"}


@pytest.fixture
def old(tmp_path, monkeypatch):
    """A folder with a reviewed, aligned result and a failure. The slide's tissue is corrected."""
    monkeypatch.setenv("MSDAMIL_DATA", str(tmp_path / "data"))
    he, ihc = (msd.open_slide(small_slide(tmp_path / f"slides/{n}.tiff", n, **NAMED)) for n in (1, 2))
    former, folder = he.former_fingerprint, shutil.copytree(FORMAT_1 / "results", tmp_path / "old")
    for path in folder.rglob("*.json"):
        text = path.read_text().replace("/slides/synthetic", "synthetic").replace(FINGERPRINT, former)
        path.write_text(text.replace('"synthetic.tiff"', json.dumps(str(he.path))))
    next(folder.glob("reviews/*")).rename(folder / f"reviews/{digest(former)}.json")
    result = (folder / "synthetic.zarr").rename(result_path(folder, he.path))
    cases = json.loads((folder / "cases.json").read_text())
    cases["cases"].append(cases["cases"][0] | {"slide": str(tmp_path / "gone.tiff"), "name": "gone"})
    (folder / "cases.json").write_text(json.dumps(cases))
    (folder / "predictions.csv").write_text("slide,status,model\ngone,no tissue was found,m7c4ed24d\n")
    write_array(
        (alignment := result / f"alignment-{ihc.former_fingerprint}") / "bend", np.zeros((2, 2, 2)), ()
    )
    facts = {
        "format": 1,
        "marker": "CD20",
        "ihc": str(ihc.path),
        "he": former,
        "affine": np.eye(2, 3).tolist(),
    }
    facts |= {"corner": [0, 0], "spacing": 1, "error": 7, "matched": 1, "lost": [], "landmarks": []}
    (alignment / "zarr.json").write_text(
        json.dumps({"attributes": facts, "zarr_format": 3, "node_type": "group"})
    )
    Correction(own_corrections(), former).save(without_dots(he).values)
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def check_whole(results):
    entry, failed = results
    assert (entry.case.patient, entry.label, entry.agrees) == ("007", "dotted", True)
    assert (failed.status, len(entry.reviews)) == ("no tissue was found", 1)
    slide = results.load(entry.case).open_slide()
    assert entry.result.probabilities["dotted"] == pytest.approx(0.992637)
    assert not msd.tissue(slide).values[:, :28].any()
    assert (
        load_alignment(entry.folder, slide, msd.open_slide(aligned_sections(entry.folder)["CD20"])).error == 7
    )


def forget_the_former_fingerprints(folder, monkeypatch):
    monkeypatch.setenv("MSDAMIL_DATA", str(folder / "another data folder"))
    for seed in (1, 2):
        small_slide(folder / f"slides/{seed}.tiff", seed)


@pytest.mark.parametrize("into", ["itself", "a study"])
def test_it_opens_unchanged_and_once_migrated_outlives_a_blanked_header(old, into, monkeypatch):
    before = contents(old)
    check_whole(results := msd.ResultsFolder(old))
    if into == "a study":
        study = msd.open_study(old.parent / "study")
        results = study.results(study.add_results(old))
    assert contents(old) == before
    results.cohort.migrate()
    forget_the_former_fingerprints(old.parent, monkeypatch)
    check_whole(results)
    assert into == "a study" or (old / "format1/cases.json").read_bytes() == before[old / "cases.json"]


def test_slides_that_have_moved_are_migrated_when_they_are_located(old, tmp_path, monkeypatch):
    (tmp_path / "slides/1.tiff").rename(tmp_path / "slides/renamed.tiff")
    study = msd.open_study(tmp_path / "study")
    results = study.results(study.add_results(old))
    assert [case.name for case in study.locate(tmp_path / "slides")] == ["gone"]
    small_slide(tmp_path / "slides/renamed.tiff", 1)
    monkeypatch.setenv("MSDAMIL_DATA", str(tmp_path / "another data folder"))
    check_whole(results)


def test_a_migration_that_fails_at_any_write_leaves_all_to_be_read_and_can_be_repeated(old, monkeypatch):
    temporary_path, allowed = files.temporary_path, 0

    def failing(path):
        if next(writes) == allowed:
            raise OSError(28, "No space left on device")
        return temporary_path(path)

    while True:
        writes, folder = iter(range(99)), shutil.copytree(old, old.with_name(f"copy {allowed}"))
        with monkeypatch.context() as patch:
            patch.setattr(files, "temporary_path", failing)
            try:
                msd.ResultsFolder(folder).cohort.migrate()
                if next(writes) <= allowed:
                    break
            except OSError:
                pass
        assert [each.label for each in msd.ResultsFolder(folder)] == ["dotted", "plain"]
        msd.ResultsFolder(folder).cohort.migrate()
        check_whole(msd.ResultsFolder(folder))
        allowed += 1
    assert allowed >= 6


def test_a_result_whose_correction_stayed_behind_is_not_predicted_without_it(old, tiny_encoder, monkeypatch):
    path = next(old.glob("*.zarr/zarr.json"))
    path.write_text(
        path.read_text().replace('"notes": []', '"notes": ["The tissue mask was corrected by the user."]')
    )
    monkeypatch.setenv("MSDAMIL_DATA", str(old.parent / "a colleague's"))
    msd.predict_many(msd.load_model(FORMAT_1 / "model", tiny_encoder), old.parent / "slides/1.tiff", old)
    assert predictions(old).p_dotted[0].startswith("0.992637")


def test_a_model_knows_its_training_slides_and_a_segmenter_its_strokes(tiny_encoder, tmp_path):
    slide = msd.open_slide(small_slide(tmp_path / "a.tiff", 1))
    model = msd.load_model(FORMAT_1 / "model", tiny_encoder)
    model.training[slide.former_fingerprint] = model.training.popitem()[1]
    assert msd.predict(model, slide).trained_on
    assert msd.predict_many(model, slide.path, tmp_path / "out", out_of_fold=True).out_of_fold.item()
    painted = Painted.unlearnt(np.array([[2, 3, 1]]))
    segmenter = Segmenter({}, painted={digest(slide.former_fingerprint, 0.5, 0.5): painted})
    assert np.argwhere(segmenter.strokes(slide).values).tolist() == [[2, 3]]
