import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toys import toy_pixels

import napari_msdamil as msd
from napari_msdamil.core.maps import Map
from napari_msdamil.encoding.features import missing
from napari_msdamil.exports.drawing.overlay import Style, overlay_of
from napari_msdamil.exports.drawing.views import View
from napari_msdamil.exports.hot_spots import _encoded
from napari_msdamil.slides.writer import write_slide
from napari_msdamil.tissues.grid import grid_over
from napari_msdamil.workflows.predict.order import SampleFirst, even_sample, weighted_sample
from napari_msdamil.workflows.tools import Tools


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    """Tissue over 8 x 12 patches, of which the left third is dotted."""
    plain = toy_pixels(1)[:, :896]
    dots = np.tile(toy_pixels(2, dotted=True)[:448, :448], (2, 2, 1))
    pixels = np.tile(np.hstack([dots, plain, plain, toy_pixels(1)[:, 896:]]), (2, 1, 1))
    return write_slide(tmp_path_factory.mktemp("wide") / "wide.tiff", pixels, 0.5)


@pytest.fixture
def fresh(monkeypatch, tmp_path, toy_model):
    toy_model.backbone()
    monkeypatch.setenv("MSDAMIL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("napari_msdamil.workflows.predict.provisional.redraw_pause", lambda _: 0)


def watched(model, slide, **options):
    events = []
    result = msd.predict(model, slide, device="cpu", progress=msd.Progress(events.append), **options)
    return result, [each for each in events if isinstance(each, msd.Provisional)]


def test_a_sample_maps_the_whole_slide_and_no_order_changes_the_final_answer(
    toy_model, slide, fresh, monkeypatch, tmp_path
):
    result, answers = watched(toy_model, slide)
    first = answers[0]
    assert (first.seen, first.patches, first.prediction) == (32 + 24, 120, result.prediction)
    assert (
        str(first)
        == "Provisional: not reliable (the model gives dotted), from 56 of 120 patches of wide.tiff"
    )
    assert result.unfamiliar and "far more tissue" in first.notes[-1]
    final = result.attention[0.5].values
    np.testing.assert_array_equal(np.isfinite(first.attention[0.5].values), np.isfinite(final))
    errors = [np.nanmean(np.abs(each.attention[0.5].values - final)) for each in answers]
    assert errors[-1] < errors[0] / 4 and errors[0] < np.nanstd(final) / 2

    cached, none = watched(toy_model, slide)
    assert not none
    monkeypatch.setenv("MSDAMIL_CACHE", str(tmp_path / "another"))
    corners = iter(np.random.default_rng(0).uniform(0, 900, (1000, 2)))
    wandering, _ = watched(toy_model, slide, focus=lambda: (*(at := next(corners)), *(at + 200)))
    for other in (cached, wandering):
        assert other.probabilities == result.probabilities
        for scale, heat in result.attention.items():
            np.testing.assert_array_equal(other.attention[scale].values, heat.values)


def test_a_run_that_is_cancelled_at_its_first_answer_stores_none_and_keeps_its_features(
    toy_model, slide, fresh, tmp_path, run
):
    def listen(event):
        if isinstance(event, msd.Provisional):
            raise msd.Cancelled

    with pytest.raises(msd.Cancelled):
        msd.predict_many(toy_model, slide, tmp_path / "out", device="cpu", progress=msd.Progress(listen))
    tools = Tools(toy_model.settings, toy_model.backbone(), None)
    assert not list((tmp_path / "out").glob("*.zarr"))
    assert (
        sum(
            missing(each, tools.encoder)
            for each in tools.survey(msd.Case(slide), msd.Progress()).views["whole"]
        )
        <= 120 - 56
    )
    toy_model.save(tmp_path / "model")
    status, text = run(
        "predict",
        tmp_path / "model",
        slide,
        "--out",
        tmp_path / "out",
        "--encoder",
        toy_model.settings.encoder,
    )
    assert status == 0 and text.count("Provisional: ") == 1


def square(side):
    return grid_over(Map(np.ones((side, side), bool), 112.0), (112.0 * side,) * 2, 0.5, 224)


def test_the_first_sample_is_followed_by_the_screen_a_denser_sample_and_the_hottest_block():
    grid = square(40)
    order = SampleFirst([grid], lambda: box)
    box = (0, 0, 896, 896)
    order.follow({0.5: grid.paint(-np.hypot(*(grid.cells - (35, 20)).T))})
    rows = []
    for batch in order({0: np.arange(len(grid))}, 4):
        rows += batch.rows.tolist()
        if set(rows) >= set(np.flatnonzero(grid.cells.max(axis=1) < 8)) and box:
            assert len(rows) <= 64 + 64 + 16
            box = None
    assert rows[:64] == even_sample(grid, 64, 64).tolist()
    sample = set(even_sample(grid, 64, 100))
    after = rows[max(map(rows.index, sample)) + 1 :]
    in_hottest = (grid.cells[after] // 8 == (4, 2)).all(axis=1)
    assert len(after) > 1400 and in_hottest.sum() == 58
    assert in_hottest[:55].all()  # the other three share a batch with the block before


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(1, 30), st.integers(1, 9), st.floats(0, 1), st.integers(0, 99))
def test_each_missing_patch_comes_once_and_in_the_same_batch_wherever_the_user_looks(side, size, share, seed):
    random = np.random.default_rng(seed)
    grids = [square(side), square(1 + side // 2)]
    lacking = {part: np.flatnonzero(random.random(len(grid)) <= share) for part, grid in enumerate(grids)}
    found = []
    for focus in (None, lambda: (*(at := random.uniform(0, 3000, 2)), *(at + 500))):
        found.append(sorted((each.part, *each.rows) for each in SampleFirst(grids, focus)(lacking, size)))
    assert found[0] == found[1]
    for part, rows in lacking.items():
        assert sorted(row for own, *some in found[0] if own == part for row in some) == rows.tolist()


@pytest.mark.parametrize("side", [17, 40, 63])
def test_twenty_patches_reach_every_ninth_of_the_tissue(side):
    grid = square(side)
    ninths = grid.cells[even_sample(grid, 20, 20)] * 3 // side
    assert len(np.unique(ninths, axis=0)) == 9


def test_a_quick_answer_encodes_a_sample_and_a_full_run_adds_only_the_rest(
    toy_model, slide, fresh, monkeypatch, tmp_path
):
    monkeypatch.setattr("napari_msdamil.workflows.predict.quick.FEWEST", 30)
    monkeypatch.setattr("napari_msdamil.workflows.sources.base.SIGNATURE_PATCHES", 1)
    monkeypatch.setattr("napari_msdamil.workflows.sources.base.ATTENDED_PATCHES", 0)
    tools = Tools(toy_model.settings, toy_model.backbone(), None)
    fine, coarse = tools.survey(msd.Case(slide), msd.Progress()).views["whole"]

    def predicted(**options):
        row = msd.predict_many(toy_model, [slide], tmp_path / "out", device="cpu", **options).iloc[0]
        result = msd.load_result(next((tmp_path / "out").glob("*.zarr")))
        assert row["quick"] == result.quick
        return result

    quick = predicted(quick=True)
    assert quick.quick and any("Of 120 patches, 54 were encoded" in note for note in quick.notes)
    assert missing(coarse, tools.encoder) == 0 and missing(fine, tools.encoder) in (65, 66)
    p = quick.probabilities["dotted"]
    total = sum(np.nansum(each.values) for each in quick.contribution("dotted").values())
    assert total + quick.baseline("dotted") == pytest.approx(np.log(p / (1 - p)), abs=1e-3)
    encoded = quick.all_outputs[0].encoded[0]
    for_hot_spots = _encoded(quick, quick.attention)[0.5].values[*fine.grid.cells.T]
    np.testing.assert_array_equal(np.isfinite(for_hot_spots), encoded)

    assert overlay_of(quick, View(scale=0.5), Style()).title.endswith("(quick)")

    full = predicted()
    assert not full.quick and full.probabilities["dotted"] == pytest.approx(p, abs=0.02)
    np.testing.assert_allclose(
        quick.all_outputs[0].values[0][:, encoded], full.all_outputs[0].values[0][:, encoded], atol=1e-4
    )
    assert not predicted(quick=True).quick
    again = msd.predict(toy_model, slide, device="cpu", quick=True)
    assert again.probabilities == pytest.approx(quick.probabilities, abs=1e-6)


def test_a_small_slide_is_scored_whole_even_when_asked_to_be_quick(toy_model, slide):
    quick, full = (msd.predict(toy_model, slide, quick=each) for each in (True, False))
    assert not quick.quick and (quick.probabilities, quick.notes) == (full.probabilities, full.notes)


def test_a_weighted_sample_takes_heavy_patches_whole_and_spreads_the_rest():
    grid = grid_over(Map(np.ones((40, 40), bool), 112), (4480, 4480), 0.5, 224)
    is_heavy = (grid.cells < 5).all(axis=1)
    rows = weighted_sample(grid, 200, np.where(is_heavy, 100.0, 1.0))
    assert len(set(rows)) == 200 and is_heavy[rows].sum() == 25
    quarters = np.bincount(grid.cells[rows[~is_heavy[rows]]] // 20 @ [2, 1])
    assert np.ptp(quarters) <= 8
