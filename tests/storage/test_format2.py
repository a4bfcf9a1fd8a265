"""format2.tar.xz is a study of synthetic slides from version 0.2.0. It must always open: never remake it.

The segmenter's weights are a short repeated pattern, so that the file is small.
"""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import napari_msdamil as msd
from napari_msdamil.storage.results.alignment import load_alignment


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format2")
    shutil.unpack_archive(Path(__file__).with_name("format2.tar.xz"), folder)
    return msd.open_study(folder / "study")


def test_its_cases_review_and_state_are_whole(study):
    first, second = study.cases
    assert (study.missing, study.models, study.state) == ([], ["dots", "risk"], {"case": first.key})
    assert (first.label, first.patient, first.columns["grade"]) == ("plain", "007", "=2")
    assert second.ihc["CD20"].is_file()
    review = study.results("dots").entry(first).review
    assert (review.corrected, review.note, review.reviewer) == ("dotted", "Dots at the top left.", "model")


def test_its_results_have_their_scores_and_maps(study):
    dots, risk = (study.results(name).load(study.cases[0]) for name in study.models)
    assert dots.probabilities == pytest.approx({"dotted": 0.874918, "plain": 0.125082}, abs=1e-6)
    np.testing.assert_allclose(dots.attention[0.5].values[2, :3], [-0.9463, -1.0757, np.nan], atol=1e-4)
    assert dots.fine_evidence()[0.5].at(50, 50) == pytest.approx(20.042, abs=1e-2)
    assert risk.scores == pytest.approx([4.50455], abs=1e-5)


@pytest.mark.parametrize("name", ["dots", "risk"])
def test_its_models_answer_as_they_did_within_its_regions_and_corrected_tissue(study, name, tiny_encoder):
    case = study.cases[0]
    slide = study.open_slide(case)
    model = msd.load_model(study.model_folder(name), tiny_encoder)
    again = msd.predict(model, slide, regions=msd.read_regions(case.roi, slide))
    stored = study.results(name).load(case)
    assert again.scores == pytest.approx(stored.scores, abs=2e-3)
    np.testing.assert_allclose(again.attention[0.5].values, stored.attention[0.5].values, atol=0.02)


def test_its_strokes_and_segmenter_give_the_mask_that_they_gave(study):
    """The mask was made in bfloat16. Another type moves some borders."""
    slide = study.open_slide(study.cases[0])
    segmenter = msd.load_segmenter(study.segmenter_path)
    assert segmenter.fingerprint == "c8cd3573ef29d487cdd23df385322676"
    assert study.strokes(slide)[[0, -1]].tolist() == [[10, 10, 1], [62, 29, 2]]
    stored = np.asarray(Image.open(study.path.with_name("mask.png")))
    assert (msd.segment(slide, segmenter=segmenter).values == stored).mean() > 0.95


def test_its_alignment_maps_a_point_as_it_did(study):
    case = study.cases[1]
    warp = load_alignment(study.alignments(case), study.open_slide(case), msd.open_slide(case.ihc["CD20"]))
    np.testing.assert_allclose(warp.map_points(np.array([[200.0, 150]])), [[291.6136, 350.2450]], atol=1e-3)


def test_the_first_edit_keeps_all_of_it_and_a_conflict_copy_counts_by_its_time(study, tmp_path):
    folder = shutil.copytree(study.path.parent, tmp_path / "copy") / "study"
    (real,) = (folder / "reviews").glob("*.json")
    older = real.read_text().replace("2027-01-04", "2026-01-04").replace('"dotted"', '"stale"')
    real.with_stem(f"{real.stem}.sync-conflict").write_text(older)
    listing = (folder / "cases.json").read_bytes()
    before = (opened := msd.open_study(folder)).corrected_cases
    assert before[0].label == "dotted" and not (folder / "edits").exists()
    opened.update([replace(before[1], site="Here")])
    again = msd.open_study(folder)
    assert again.corrected_cases == [before[0], replace(before[1], site="Here")]
    assert again.review(before[0]) == study.review(study.cases[0]) and again.models == study.models
    assert (folder / "format2/cases.json").read_bytes() == listing
    assert again.open_slide(before[0]).correction.exists
