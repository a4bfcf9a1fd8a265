from dataclasses import replace

import numpy as np
import pytest
from results import outputs_of
from sections import marker_result, tissue, write_pair

import napari_msdamil as msd
from napari_msdamil.core.maps import blank_map
from napari_msdamil.exports.drawing.overlay import Style
from napari_msdamil.exports.figure import comparison_panes, draw_figure
from napari_msdamil.methods.tasks.classification import Classification
from napari_msdamil.storage.results.agreement_table import comparison_rows
from napari_msdamil.storage.results.alignment import aligned_sections, load_alignment, save_alignment
from napari_msdamil.workflows.region import scores_from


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
    assert "5 squares are DAB-positive" in found.scored(1.2).agreements["tumor mask"].note
    with pytest.raises(msd.InputError, match="threshold"):
        found.scored(float("nan"))


def test_cells_are_no_finer_than_the_error(found, pair):
    rough = msd.compare(pair.he, pair.ihc, marker_result(pair), warp=replace(found.aligned.warp, error=20))
    assert (found.tissue.cell, rough.error, rough.tissue.cell) == (64, 80, 192)


def test_a_small_biopsy_is_scored_in_the_fine_map_s_squares_and_evidence_is_called_so(found, pair):
    coarse = pair.marker.resample(blank_map(found.aligned.he.extent, 896), average=True)
    result = replace(
        marker_result(pair), attention={4.0: coarse}, attends=False, probabilities={"a": 1, "b": 0}
    )
    small = msd.compare(pair.he, pair.ihc, result, warp=found.aligned.warp)
    assert np.isfinite(coarse.values).sum() < 20 and small.tissue.cell == 128
    assert small.agreements["evidence for a 4 µm/px"].spearman.value > 0
    assert "squares" in small.describe() and "cell" not in small.describe()


def test_another_slides_result_is_refused(pair):
    with pytest.raises(msd.InputError, match="another slide"):
        msd.compare(pair.ihc, pair.he, marker_result(pair))


def test_the_figure_has_each_panel_and_keeps_names_as_text(found, pair):
    panes = comparison_panes({r"$\bad{$": found}, marker_result(pair), Style())
    figure = draw_figure(found.aligned.he, panes, (0, 0, 500, 500))
    figure.draw_without_rendering()
    assert [each.get_title() for each in figure.axes[::2]] == [
        "H&E",
        "Attention at 20x (0.5 µm/px)",
        r"$\bad{$",
    ]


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


def test_maps_from_the_cache_are_said_to_be_coarse(found, pair):
    outputs = outputs_of({4.0: [[1, 2], [3, 4]]}, {4.0: [[1, 2], [3, 4]]})
    outputs = replace(outputs, detail=[np.full((4, 7, 7, 3), np.nan)])
    result = scores_from(marker_result(pair), Classification(["a", "b"]), {"whole": outputs})
    cached = msd.compare(pair.he, pair.ihc, result, warp=found.aligned.warp)
    assert "one value a patch" in cached.describe() and "one value a patch" not in found.describe()
    assert [comparison_rows(each)[0]["coarse_maps"] for each in (cached, found)] == [True, False]
