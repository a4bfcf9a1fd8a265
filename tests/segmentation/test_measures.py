import numpy as np
import pytest

from napari_msdamil.core.maps import GLASS, OTHER, STROMA, TUMOR, Map
from napari_msdamil.segmentation.measures import Areas, areas, near_tumor


def test_areas_and_ratio_of_the_slide_and_of_a_region():
    mask = Map(np.array([[TUMOR, STROMA, STROMA, STROMA], [TUMOR, OTHER, GLASS, STROMA]], np.uint8), 500.0)
    assert areas(mask) == Areas(0.5, 1.0, 0.25)
    assert areas(mask).ratio == pytest.approx(1 / 3)
    assert areas(mask, Map(np.array([[True, False]]), 1000.0)) == Areas(0.5, 0.25, 0.25)
    assert Areas(0, 0, 1).ratio is None
    assert Areas(16e-6, 0, 1).ratio is None


def test_near_tumor_is_a_disc_of_tissue():
    mask = Map(np.full((80, 80), STROMA, np.uint8), 10.0)
    assert not near_tumor(mask).values.any()
    mask.values[40, 30], mask.values[:, 45:] = TUMOR, GLASS
    y, x = np.indices(mask.values.shape)
    assert np.array_equal(near_tumor(mask).values, (np.hypot(y - 40, x - 30) <= 25) & (x < 45))
