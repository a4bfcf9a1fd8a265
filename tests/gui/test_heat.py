import numpy as np
import pytest

from napari_msdamil.core.maps import Map
from napari_msdamil.gui.layers.heat import scale_per_bag, scale_per_slide, smoothed, strongest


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


def test_smoothing_keeps_to_the_tissue_and_its_level():
    found = Map(np.array([[2, 2, np.nan], [np.nan, np.nan, 6]], np.float32), 112, (10, 20))
    smooth = smoothed(found)
    assert (smooth.cell, smooth.origin) == (14, (10, 20))
    np.testing.assert_array_equal(np.isnan(smooth.resample(found).values), np.isnan(found.values))
    assert smooth.values[0, 0] == pytest.approx(2) and 2 < smooth.values[7, 15] < smooth.values[8, 16] < 6


def test_the_top_share_counts_tissue_only_and_evidence_of_either_sign():
    found = Map(np.array([[-9, 1, 2, 8, np.nan, np.nan]]), 112)
    assert np.isfinite(strongest(found, 50).values).tolist() == [[True, False, False, True, False, False]]
    assert np.nansum(strongest(found, 1).values) == -9
