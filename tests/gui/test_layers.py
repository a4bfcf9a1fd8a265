import copy
import gc
import sys
import weakref

import numpy as np
import pytest
from qtpy.QtCore import QTimer

from napari_msdamil.core.maps import Map
from napari_msdamil.exports.drawing.overlay import Style
from napari_msdamil.exports.drawing.views import View
from napari_msdamil.gui.layers import results as result_layers
from napari_msdamil.gui.layers import slides as layers
from napari_msdamil.gui.layers.display import Display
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
    display = Display(wanted=View(scale=0.5, member="tumor"), style=Style(look="patches"))
    layers.add_slide(viewer, slide)
    result_layers.show_result(
        viewer, display, Result.of(slide, attention=attention, members=members, mask=mask), slide
    )
    assert len(viewer.layers) == 5
    tumor = layers.map_of(viewer.layers["attention 0.5 µm/px (tumor) · pink"])
    np.testing.assert_array_equal(tumor.resample(attention[0.5]).values, [[0, 1, NAN]])

    display.set(wanted=View())
    result_layers.show_result(viewer, display, Result.of(slide, attention=attention, mask=mask), slide)
    base, labels, fine, coarse = viewer.layers
    np.testing.assert_array_equal(layers.map_of(fine).resample(attention[0.5]).values, [[0, 0.25, NAN]])
    np.testing.assert_array_equal(labels.data, mask.values)
    assert [layer.visible for layer in viewer.layers] == [True, False, False, True]
    assert coarse.data[0, 0] == 1
    assert [str(unit) for unit in viewer.layers.units] == ["micrometer"] * 2
    assert copy.deepcopy(base.metadata)[layers.SLIDE].path == slide.path


def test_only_the_last_slide_opened_has_layers_and_the_others_can_be_chosen(
    viewer, workspace, pink_slide, qtbot
):
    viewer.add_points([[1, 1]], name="mine", units=("µm", "µm"))
    for path in (pink_slide("a.tif"), pink_slide("b.tif", shape=(900, 1200))):
        viewer.open(path, plugin="napari-msdamil")
    qtbot.waitUntil(lambda: [layer.name for layer in viewer.layers] == ["mine", "b"], timeout=20_000)
    workspace.slides.combo.activated.emit(workspace.slides.combo.findText("a.tif"))
    assert [layer.name for layer in viewer.layers] == ["mine", "a"]
    assert viewer.scene.camera.center[-2:] == pytest.approx((150, 200), abs=1)


@pytest.mark.skipif(sys.platform == "win32", reason="nothing is set aside there")
def test_a_users_layer_that_was_set_aside_is_freed_once_they_rest(viewer, workspace, qtbot):
    collector = workspace.layers.collector
    collector.findChild(QTimer).setInterval(10)
    pixels = weakref.ref(viewer.add_image(np.zeros((8, 8), np.uint8)).data)
    gc.freeze()
    viewer.layers.pop()
    qtbot.waitUntil(lambda: pixels() is None)
