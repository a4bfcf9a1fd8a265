import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_msdamil.core.errors import SlideError
from napari_msdamil.segmentation.masks import blank_mask, windows
from napari_msdamil.slides.slide import open_slide
from napari_msdamil.slides.writer import write_slide


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(1, 500), st.integers(1, 500), st.sampled_from([0, 1e-4, 0.5]))
def test_windows_cover_each_wanted_cell_once(height, width, share):
    wanted = np.random.default_rng(height).random((height, width)) < share
    covered = np.zeros(wanted.shape, int)
    for window in windows(wanted, 144, 36):
        assert wanted[window].any()
        assert [span.start % 36 for span in window] == [0, 0]
        covered[window] += 1
    assert (covered[wanted] == 1).all()
    assert covered.max() <= 1


def test_a_slide_larger_than_any_glass_is_refused(tmp_path):
    path = write_slide(tmp_path / "wide.tif", np.zeros((3600, 3600, 3), np.uint8), 0.5, downsamples=(1,))
    with pytest.raises(SlideError, match=r"wide\.tif.*72 x 72 mm"):
        blank_mask(open_slide(path, 20))
