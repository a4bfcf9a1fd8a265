import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_msdamil import open_slide
from napari_msdamil.slides.writer import write_slide


@pytest.fixture(scope="module")
def pyramid(tmp_path_factory):
    pixels = np.random.default_rng(0).integers(0, 256, (1300, 1100, 3), np.uint8)
    return open_slide(write_slide(tmp_path_factory.mktemp("noise") / "a.tiff", pixels, 0.5)).pyramid


@given(
    cells=st.lists(st.tuples(st.integers(-1, 4), st.integers(-1, 4)), max_size=30),
    step=st.sampled_from([0.8, 1.0, 1.002, 2.0, 4.0, 5.3]),
    stretch=st.sampled_from([1.0, 1.1]),
)
def test_a_batch_has_exactly_the_pixels_of_its_patches_read_alone(pyramid, cells, step, stretch):
    steps = step, step * stretch
    corners = np.reshape(sorted(cells), (-1, 2)) * 60 * np.array(steps)
    alone = [pyramid.read(corner, (60, 60), steps) for corner in corners.tolist()]
    np.testing.assert_array_equal(
        pyramid.read_many(corners, (60, 60), steps), np.reshape(alone, (-1, 60, 60, 3))
    )
