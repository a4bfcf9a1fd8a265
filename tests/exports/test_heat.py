import numpy as np
import pytest

from napari_msdamil.core.maps import Map
from napari_msdamil.exports.drawing.heat import clipped, scale_per_bag, scale_per_slide, strongest


def test_one_bag_scales_the_weights_across_scales():
    attention = {0.5: Map(np.log([[1, 2, np.nan]]), 112), 1.0: Map(np.log([[5.0]]), 224)}
    scaled = scale_per_bag(attention)
    np.testing.assert_allclose(scaled[0.5].values, [[0, 0.25, np.nan]], atol=1e-6)
    assert scaled[1.0].values[0, 0] == 1


def test_each_bag_of_100_regions_has_its_own_top():
    values = np.random.default_rng(0).normal(size=(10, 30)).astype(np.float32)
    before = values.copy()
    assert (scale_per_bag({0.5: Map(values, 112)})[0.5].values == 1).sum() == 3
    assert (scale_per_slide({0.5: Map(values, 112)})[0.5].values == 1).sum() == 1
    np.testing.assert_array_equal(values, before)


def test_even_and_empty_maps_can_be_shown():
    scaled = scale_per_slide({0.5: Map(np.array([[3.0]]), 112), 1.0: Map(np.array([[np.nan]]), 224)})
    np.testing.assert_array_equal([each.values[0, 0] for each in scaled.values()], [0.5, np.nan])


def test_a_map_ends_where_its_patches_or_the_tissue_do_and_keeps_its_level():
    heat = Map(np.array([[2, 2, np.nan], [np.nan, np.nan, 6]], np.float32), 112, (16, 0))
    tissue = Map(np.ones((28, 42), bool), 8)
    tissue.values[:, :3] = False
    drawn = clipped(heat, tissue, smooth=True)
    np.testing.assert_array_equal(np.isnan(drawn.resample(heat).values), np.isnan(heat.values))
    assert np.isnan(drawn.at(50, 23.5)) and drawn.at(50, 24.5) == pytest.approx(2)
    assert np.isfinite(drawn.at(223.5, 300)) and np.isnan(drawn.at(224.5, 300))  # the slide's edge
    assert 2 < drawn.at(127, 223) < drawn.at(129, 225) < 6


def test_the_top_share_counts_tissue_only_and_evidence_of_either_sign():
    found = Map(np.array([[-9, 1, 2, 8, np.nan, np.nan]]), 112)
    assert np.isfinite(strongest(found, 50).values).tolist() == [[True, False, False, True, False, False]]
    assert np.nansum(strongest(found, 1).values) == -9
