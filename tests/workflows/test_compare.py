from dataclasses import replace

import numpy as np
import pytest
from sections import marker_result, tissue, write_pair

import napari_msdamil as msd
from napari_msdamil.exports.ihc_figure import draw_figure
from napari_msdamil.storage.results.alignment import aligned_sections, load_alignment, save_alignment


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    return write_pair(tmp_path_factory.mktemp("pair"))


@pytest.fixture(scope="module")
def found(pair):
    return msd.compare(pair.he, pair.ihc, marker_result(pair))


def test_attention_from_the_true_marker_scores_near_one_and_the_baseline_does_not(found):
    for name in ("attention 0.5 µm/px", "tumor mask"):
        each = found.agreements[name]
        assert min(each.spearman.value, each.auc.value, each.dice.value) > 0.93
    baseline = found.agreements["nuclear density"].spearman
    assert baseline.low < 0 < baseline.high


def test_the_threshold_decides_what_is_positive(found, pair):
    marked = np.where(tissue(0)[..., 0] < 243, pair.marker.values, np.nan)
    truth = msd.Map(marked, pair.marker.cell).resample(found.tissue, average=True).values
    assert np.nanmean(np.abs(found.positive().values - truth)) < 0.03
    assert "5 cells are DAB-positive" in found.scored(1.2).agreements["tumor mask"].note
    with pytest.raises(msd.InputError, match="threshold"):
        found.scored(float("nan"))


def test_cells_are_no_finer_than_the_error(found, pair):
    rough = msd.compare(pair.he, pair.ihc, marker_result(pair), warp=replace(found.aligned.warp, error=20))
    assert (found.tissue.cell, rough.error, rough.tissue.cell) == (64, 80, 192)


def test_another_slides_result_is_refused(pair):
    with pytest.raises(msd.InputError, match="another slide"):
        msd.compare(pair.ihc, pair.he, marker_result(pair))


def test_the_figure_has_each_panel_and_keeps_names_as_text(found, pair):
    figure = draw_figure({r"$\bad{$": found}, marker_result(pair).attention)
    figure.draw_without_rendering()
    assert [each.get_title() for each in figure.axes[:3]] == ["H&E", "Attention 0.5 µm/px", r"$\bad{$"]


def test_an_alignment_is_kept_with_the_result(found, pair, tmp_path):
    aligned, folder = found.aligned, tmp_path / "result.zarr"
    marker_result(pair).save(folder)
    assert load_alignment(folder, aligned.he, aligned.ihc) is None
    save_alignment(folder, aligned, "CD20")
    loaded = load_alignment(folder, aligned.he, aligned.ihc)
    np.testing.assert_array_equal(loaded.map_points(pair.points), aligned.warp.map_points(pair.points))
    assert loaded.error == aligned.warp.error and aligned_sections(folder) == {"CD20": pair.ihc}
    assert list(msd.load_result(folder).attention) == [0.5]
    next(folder.glob("alignment-*/bend/c/0/0/0")).write_bytes(b"")
    with pytest.raises(msd.InputError, match="damaged"):
        load_alignment(folder, aligned.he, aligned.ihc)
