"""format3.tar.xz is a study of synthetic slides from version 0.3.0. It must always open: never remake it.

The segmenter's weights are a short repeated pattern, so that the file is small.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import napari_msdamil as msd
from napari_msdamil.storage.patterns import kept_names, kept_rules
from napari_msdamil.storage.results.alignment import load_alignment

FIRST_SCORES = {"dots": 0.899845, "network": 0.859042, "risk": 1.987458, "ignoring": 0.348925}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format3")
    shutil.unpack_archive(Path(__file__).with_name("format3.tar.xz"), folder)
    return msd.open_study(folder / "study")


def test_its_cases_readers_and_rules_are_whole(study):
    first, second = study.cases
    assert (study.missing, study.models, study.state) == ([], [*FIRST_SCORES], {"case": first.key})
    assert (first.label, first.patient, first.site, first.columns["grade"]) == ("plain", "007", "Here", "=2")
    assert second.ihc["CD20"].is_file() and study.corrected_cases[0].label == "dotted"
    result = study.results("dots").load(first)
    assert [(each.reviewer, each.note, each.verdict_on(result)) for each in study.reviews(first)] == [
        ("model", "Dots at the top left.", True),
        ("second model", "", False),
    ]
    assert [*kept_rules(study).values()] == ["dots"]
    assert [each.name for each in kept_names(study).values()] == ["dark dots"]


def test_its_table_has_the_areas_and_counts(study):
    first, second = study.table().to_dict("records")
    assert (first["tumor_mm2"], first["bed_ratio"], first["within"]) == (0.0516, 0.8799, "roi")
    assert (second["CD20 all_counted"], second["dots: CD20 attended_counted"]) == (209, 74)
    assert second["dots: CD20 spearman"] == pytest.approx(-0.181888, abs=1e-5)


@pytest.mark.parametrize("name", FIRST_SCORES)
def test_its_models_answer_as_its_results_say(study, name, tiny_encoder):
    case = study.cases[0]
    stored = study.results(name).load(case)
    assert stored.scores[0] == pytest.approx(FIRST_SCORES[name], abs=1e-5)
    slide = study.open_slide(case)
    model = msd.load_model(study.model_folder(name), tiny_encoder)
    again = msd.predict(model, slide, regions=msd.read_regions(case.roi, slide))
    assert again.scores == pytest.approx(stored.scores, abs=2e-3)
    np.testing.assert_allclose(again.attention[0.5].values, stored.attention[0.5].values, atol=0.02)
    assert (again.ignored is not None) == (stored.ignored is not None) == (name == "ignoring")


def test_its_strokes_and_labels_give_the_mask_that_they_gave(study):
    """The mask was made in bfloat16. Another type moves some borders."""
    slide = study.open_slide(study.cases[0])
    segmenter = msd.load_segmenter(study.segmenter_path)
    assert (segmenter.fingerprint, segmenter.no_tumor) == ("2ee2392d88b840feab63e64659f8fc01", ("plain",))
    assert study.strokes(slide)[[0, -1]].tolist() == [[10, 10, 1], [72, 89, 2]]
    stored = np.asarray(Image.open(study.path.with_name("mask.png")))
    assert (msd.segment(slide, segmenter=segmenter).values == stored).mean() > 0.95


def test_its_alignment_maps_a_point_as_it_did(study):
    case = study.cases[1]
    warp = load_alignment(study.alignments(case), study.open_slide(case), msd.open_slide(case.ihc["CD20"]))
    np.testing.assert_allclose(warp.map_points(np.array([[200.0, 150]])), [[291.6154, 350.2533]], atol=1e-3)


def test_an_old_edit_can_be_undone(study, tmp_path):
    copy = msd.open_study(shutil.copytree(study.path.parent, tmp_path / "copy") / "study")
    steps = copy.history(copy.cases[0])
    assert (len(steps), steps[1].by, steps[1].text) == (8, "model", "site: none → Here")
    copy.undo(steps[1])
    assert not msd.open_study(copy.path).cases[0].site
