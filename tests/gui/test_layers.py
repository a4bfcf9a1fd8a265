import copy

import numpy as np
import pytest

from napari_msdamil.core.maps import Map
from napari_msdamil.gui.layers import results as result_layers
from napari_msdamil.gui.layers import slides as layers
from napari_msdamil.gui.layers.display import View, display_of
from napari_msdamil.methods.score import Score
from napari_msdamil.slides.slide import open_slide
from napari_msdamil.slides.writer import write_slide
from napari_msdamil.storage.results.result import Result

NAN = np.nan


def on_screen(viewer, y, x):
    """The colour at a point in µm, with the camera close above it."""
    viewer.scene.camera.center, viewer.scene.camera.zoom = (y, x), 40
    picture = viewer.screenshot(flash=False)
    return picture[picture.shape[0] // 2, picture.shape[1] // 2, :3].astype(int)


def test_a_cell_covers_its_patch_to_the_pixel_at_the_far_corner(viewer, tmp_path):
    mpp, first, last = 0.499, 10 * 224, 11 * 224
    pixels = np.full((2500, 2500, 3), 255, np.uint8)
    pixels[first:last, first:last] = 40
    slide = open_slide(write_slide(tmp_path / "corner.tif", pixels, mpp, compression="zlib"))
    values = np.full((10, 10), NAN, np.float32)
    values[9, 9] = 1
    layers.add_slide(viewer, slide)
    layers.show_map(viewer, Map(values, 224 * mpp, (224 * mpp, 224 * mpp)), slide, "heat", colormap="turbo")

    for pixel, inside in ((first - 1, False), (first, True), (last - 1, True), (last, False)):
        along, across = (pixel + 0.5) * mpp, (first + 100) * mpp
        for point in ((along, across), (across, along)):
            red, green, _ = on_screen(viewer, *point)
            assert (red > green + 30 and green < 60) if inside else (green > 200), (pixel, red, green)
    assert on_screen(viewer, 1000, 1000).min() > 250  # NaN is clear


def test_a_result_has_one_colour_scale_and_replaces_the_one_before(viewer, pink_slide):
    slide = open_slide(pink_slide())
    attention = {0.5: Map(np.array([[0, 1, NAN]]), 112), 1.0: Map(np.array([[4.0]]), 224)}
    members = {view: Score(attention={0.5: attention[0.5]}) for view in ("tumor", "stroma")}
    mask = Map(np.array([[0, 1], [2, 3]], np.uint8), 8)
    display_of(viewer).set(wanted=View(scale=0.5, member="tumor"))
    result_layers.show_result(
        viewer, Result.of(slide, attention=attention, members=members, mask=mask), slide
    )
    assert len(viewer.layers) == 5
    np.testing.assert_array_equal(viewer.layers["attention 0.5 µm/px (tumor) · pink"].data, [[0, 1, NAN]])

    display_of(viewer).set(wanted=View())
    result_layers.show_result(viewer, Result.of(slide, attention=attention, mask=mask), slide)
    base, labels, fine, coarse = viewer.layers
    np.testing.assert_array_equal(fine.data, [[0, 0.25, NAN]])
    np.testing.assert_array_equal(labels.data, mask.values)
    assert [layer.visible for layer in viewer.layers] == [True, False, False, True]
    assert coarse.data[0, 0] == 1
    assert [str(unit) for unit in viewer.layers.units] == ["micrometer"] * 2
    assert copy.deepcopy(base.metadata)[layers.RECORD].slide is slide


def test_a_slide_brought_forward_hides_the_others(viewer, pink_slide):
    small, large = open_slide(pink_slide("a.tif")), open_slide(pink_slide("b.tif", shape=(900, 1200)))
    layers.add_slide(viewer, small)
    layers.add_slide(viewer, large)
    layers.bring_forward(viewer, open_slide(small.path))
    assert [layer.visible for layer in viewer.layers] == [True, False]
    assert viewer.scene.camera.center[-2:] == pytest.approx((150, 200), abs=1)
