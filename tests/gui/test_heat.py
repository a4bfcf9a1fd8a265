import numpy as np

from napari_msdamil.core.maps import Map
from napari_msdamil.gui.heat import scale_per_bag, scale_per_slide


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
