import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from napari_msdamil.core.maps import Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.exports import geojson as export_geojson


@given(
    arrays(
        np.uint8,
        array_shapes(min_dims=2, max_dims=2, max_side=12),
        elements=st.integers(0, 2),
        fill=st.nothing(),
    )
)
def test_outlines_are_valid_apart_and_hold_exactly_their_cells_across_blocks(values):
    mask = Map(values, 4.0, (8.0, -20.0))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(export_geojson, "BLOCK", 4)
        shapes = [export_geojson.outline(mask, value, Progress()) for value in (1, 2)]
    y, x = mask.centres()
    for value, shape in enumerate(shapes, 1):
        assert shape.is_valid
        np.testing.assert_array_equal(shapely.contains_xy(shape, y[:, None], x), values == value)
    assert (shapes[0] & shapes[1]).area == 0
