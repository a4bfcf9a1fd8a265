import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_msdamil.core.maps import Map, blank_map


def test_at_reads_the_cell_under_a_point():
    found = Map(np.array([[1.0, 2], [3, 4]]), 10, (100, 200))
    values = found.at([100, 109.9, 110, 99.9, 105], [200, 210, 219.9, 205, 220])
    np.testing.assert_array_equal(values, [1, 2, 4, np.nan, np.nan])


def test_averaging_weights_by_area_and_skips_nan():
    found = Map(np.array([[0.0, 6, np.nan], [0, 6, np.nan]]), 2)
    mean = found.resample(blank_map((3, 9), 3), average=True).values
    np.testing.assert_array_max_ulp(mean, np.float32([[2, 6, np.nan]]), 2)


def test_averaging_does_not_overflow_small_integers():
    found = Map(np.full((4, 4), 200, np.uint8), 1)
    assert found.resample(blank_map((4, 4), 4), average=True).values[0, 0] == 200


@given(st.integers(0, 99), st.floats(0.5, 9), st.floats(0.5, 40), st.floats(0, 30), st.floats(0, 30))
def test_averaging_keeps_the_area(seed, cell, new_cell, y, x):
    values = np.random.default_rng(seed).random((13, 7)) > 0.5
    like = blank_map((y + 13 * cell, x + 7 * cell), new_cell)
    shares = Map(values, cell, (y, x)).resample(like, average=True).values
    assert shares.sum() * new_cell**2 == pytest.approx(values.sum() * cell**2, rel=1e-3)
