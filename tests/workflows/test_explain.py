"""Fine maps: where they lie, what they cost, and that they never change a score."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from results import outputs_of
from toys import PURPLE, toy_pixels

import napari_msdamil as msd
from napari_msdamil.core.maps import Map
from napari_msdamil.encoding.spatial import with_squares
from napari_msdamil.exports.drawing.views import View
from napari_msdamil.methods.fine import fine_map
from napari_msdamil.methods.tasks import Classification
from napari_msdamil.slides.writer import write_slide
from napari_msdamil.tissues.patches import SlidePatches
from napari_msdamil.workflows.predict.explain import with_detail
from napari_msdamil.workflows.region import scores_from


@pytest.fixture
def slide(tmp_path):
    """Dots fill x from 224 to 320 px and y from 448 to 672: the left of one patch."""
    pixels = toy_pixels(50)
    for x, y in np.random.default_rng(0).integers((230, 454), (314, 666), (60, 2)).tolist():
        cv2.circle(pixels, (x, y), 7, PURPLE, -1)
    return write_slide(tmp_path / "focus.tif", pixels, 0.5)


def test_a_first_prediction_stores_what_a_cached_one_fills_in(toy_model, slide, tmp_path, monkeypatch):
    read = []
    pixels_of = SlidePatches.__getitem__
    monkeypatch.setattr(
        SlidePatches, "__getitem__", lambda self, rows: read.extend(rows) or pixels_of(self, rows)
    )
    msd.predict(toy_model, slide).save(tmp_path / "first")
    first = msd.load_result(tmp_path / "first")
    assert (len(read), first.lacks_detail()) == (16 + 4, 0)
    fine = first.fine_evidence("dotted")[0.5]
    gain = fine.values[:, :14] - fine.values[:, 14:28]  # a random network also tells a square by its place
    y, x = (np.argwhere(gain == gain.max())[0] + 0.5) * fine.cell
    assert fine.cell == 16 and 224 < y < 336 and 112 < x < 160
    assert np.isfinite(fine.values[:, :28]).all() and np.isnan(fine.values[:, 29:]).all()

    cached = msd.predict(toy_model, slide)
    assert (len(read), cached.lacks_detail()) == (20, 20)
    assert cached.probabilities == first.probabilities
    smooth = cached.fine_evidence("dotted")[0.5]
    assert smooth.at(280, 136) - smooth.at(280, 200) < 0.5 * (fine.at(280, 136) - fine.at(280, 200))
    corner = with_detail(toy_model, cached.open_slide(), cached, (0, 0, 10, 10))
    assert (corner.lacks_detail(), cached.lacks_detail()) == (18, 20)
    np.testing.assert_allclose(msd.explain(toy_model, slide, "Dotted")[0.5].values, fine.values, atol=1e-2)


def test_an_out_of_fold_result_is_refined_by_its_own_networks(toy_model, toy_cohort, tmp_path):
    msd.predict_many(toy_model, toy_cohort[1:2], tmp_path, out_of_fold=True)
    result = msd.load_result(next(tmp_path.glob("*.zarr")))
    own = toy_model.fold_models[toy_model.training[result.fingerprint]["fold"]]
    refined = with_detail(toy_model, result.open_slide(), result).fine_evidence("dotted")
    np.testing.assert_array_equal(refined[1.0].values, msd.explain(own, result.slide, "dotted")[1.0].values)


def test_regions_limit_the_map_and_a_wrong_class_is_refused(toy_model, slide):
    regions = msd.regions_map([[(0, 0), (0, 160), (96, 160), (96, 0)]], msd.open_slide(slide))
    known = np.isfinite(msd.explain(toy_model, slide, "plain", regions=regions)[0.5].values)
    assert known[:6, :10].all() and not known[7:].any() and not known[:, 11:].any()
    with pytest.raises(msd.InputError, match="striped"):
        msd.explain(toy_model, slide, "striped")


@pytest.mark.parametrize(
    "name", ["test_resnet", "test_vit", "test_vit2", "test_convnext", "test_efficientnet"]
)
def test_the_squares_come_with_the_very_same_features(name):
    network = timm.create_model(name, num_classes=0).eval()
    images = torch.randn(2, 3, 160, 160, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        both = with_squares(network, images)
        assert torch.equal(both[:, 0], network(images))
    assert both.shape[1] == 1 + 25
    assert torch.cosine_similarity(both[:, 1:].mean(dim=1), both[:, 0]).min() > 0.95


@given(st.sampled_from([0.25, 0.5, 0.91]), st.integers(100, 520), st.integers(0, 3), st.floats(-50, 50))
def test_interpolation_keeps_to_its_patches_place_and_level(scale, size, column, origin):
    values = np.full((2, 4), np.nan, np.float32)
    values[1, column] = 3
    patches = Map(values, scale * size, (origin, 7))
    fine = fine_map(patches, scale, None)
    assert fine.cell <= 32 * scale * 1.000001
    np.testing.assert_allclose(fine.values, patches.resample(fine).values, rtol=1e-5)


def test_no_scale_is_drawn_as_more_attended_than_its_patches_are():
    detail = np.zeros((4, 7, 7, 3), np.float32)
    detail[0, :4, :4, 0] = 20
    outputs = replace(outputs_of({1.0: [[1, 0], [0, 0]]}, {1.0: [[0, 0], [0, 0]]}), detail=[detail])
    result = scores_from(
        msd.Result(slide="a", fingerprint="", mpp=0.5), Classification(["a", "b"]), {"whole": outputs}
    )
    drawn, fine = View().maps(result, fine=True)[1.0].values, result.fine_attention()[1.0].values
    peak = np.log(np.e / (np.e + 3))
    assert fine.max() > peak + 9
    np.testing.assert_allclose(drawn, fine - fine.max() + peak, atol=1e-5)
