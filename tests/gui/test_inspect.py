import re

import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAbstractButton, QAbstractSlider, QComboBox, QScrollBar, QToolButton
from results import CLASSES, small_result
from scipy.special import expit
from toys import toy_slide

from napari_msdamil.core.maps import STROMA, TUMOR, Map
from napari_msdamil.gui.launch import dock
from napari_msdamil.gui.layers.slides import map_of
from napari_msdamil.slides.slide import open_slide


@pytest.fixture
def predict(viewer, session, tmp_path, qtbot):
    slide, widget = open_slide(toy_slide(tmp_path / "s.tif", 0, dotted=True)), dock(viewer, "Predict")
    session.show_result(small_result(slide, mask=Map(np.uint8([[STROMA, TUMOR]]), 224)), slide)
    qtbot.waitUntil(lambda: widget.inspector.gallery.list.count() == 8, timeout=30_000)
    return widget


def pick(box, text):
    box.setCurrentIndex(box.findText(text))
    box.activated.emit(box.currentIndex())


def on_view(viewer):
    (layer,) = [each for each in viewer.layers[1:] if each.visible]
    return layer


def by_patch(layer):
    return map_of(layer).resample(Map(np.zeros((2, 4)), 112)).values


def test_controls_change_the_picture_but_not_the_result_or_the_read_out(viewer, workspace, predict, press):
    inspector, result = predict.inspector, predict.session.shown.result
    before, heat = result.attention[0.5].values.copy(), on_view(viewer)
    assert heat.colormap.map([0, 1])[:, 3].tolist() == [0, 1]
    pick(inspector.controls.look, "As in the paper")
    inspector.controls.top.setValue(10)
    inspector.controls.opacity.setValue(80)
    assert (np.argwhere(np.isfinite(by_patch(heat))).tolist(), heat.opacity) == ([[1, 3]], 0.8)
    assert heat.colormap.map([0.1, 0.9])[:, :3].argmax(axis=1).tolist() == [2, 0]  # blue to red
    viewer.cursor.position = (50, 50)
    first, second = workspace.canvas.hover.text().split("\n")
    assert re.fullmatch(r"Stroma · Attention: 20x 6\.[23]%, 10x <0\.001%", first)
    assert second == f"For {CLASSES[0]}: 20x -2.0, 10x -2.0"
    np.testing.assert_array_equal(result.attention[0.5].values, before)

    inspector.controls.top.setValue(100)
    for name, sign in zip(CLASSES, (1, -1), strict=True):
        pick(inspector.maps.names, f"for {name}")
        np.testing.assert_allclose(
            sign * by_patch(on_view(viewer)), [[-2, -2, 1, 1], [-2, -2, 1, 3]], atol=1e-5
        )
    assert viewer.layers.selection.active is on_view(viewer)
    assert (len(viewer.layers), list(on_view(viewer).contrast_limits)) == (5, [-5, 5])
    viewer.layers[1].visible = True  # the mask, in napari's layer list
    inspector.controls.opacity.setValue(30)
    assert sum(layer.visible for layer in viewer.layers) == 3
    controls = [
        each
        for kind in (QAbstractButton, QAbstractSlider, QComboBox)
        for each in inspector.findChildren(kind)
    ]
    assert all(each.toolTip() for each in controls if not isinstance(each, QScrollBar | QToolButton))
    assert predict.scroll.verticalScrollBar().maximum() == 0


def test_a_click_in_the_gallery_flies_to_the_region_that_it_shows(viewer, predict, qtbot):
    gallery = predict.inspector.gallery.list
    pictures = [gallery.item(row).icon().pixmap(2000).toImage() for row in (0, 1)]
    plain, dotted = (np.mean([each.pixelColor(x, 150).red() for x in range(320)]) for each in pictures)
    assert plain > 215 and dotted < 190
    middle = gallery.visualItemRect(gallery.item(0)).center()
    qtbot.mouseClick(gallery.viewport(), Qt.MouseButton.LeftButton, pos=middle)
    qtbot.waitUntil(lambda: viewer.scene.camera.center[-2:] == pytest.approx((168, 392)), timeout=20_000)
    assert min(viewer.canvas.size) / viewer.scene.camera.zoom == pytest.approx(3 * 112)


def test_a_drawn_shape_is_scored_alone_and_limits_nothing_else(viewer, predict, press, qtbot):
    predict.inspector.tabs.setCurrentWidget(region := predict.inspector.region)
    press(region.draw_button)
    shapes = viewer.layers.selection.active
    shapes.add_rectangles([[[0, 0], [224, 224]]])
    qtbot.waitUntil(lambda: region.answer is not None, timeout=20_000)
    assert region.text.text() == f"Region: {CLASSES[1]}  {expit(2):.1%}\nfrom 5 patches"
    assert predict.session.shown.case.roi is None
    shapes.add_ellipses([[[400, 600], [20, 20]]])
    qtbot.waitUntil(lambda: "too little" in region.text.text(), timeout=20_000)
    shapes.mode, shapes.selected_data = "select", {0}
    qtbot.waitUntil(lambda: region.answer is not None, timeout=20_000)
    shapes.add_rectangles([[[0, 224], [224, 448]]])
    viewer.layers.remove(viewer.layers[0])
    qtbot.waitUntil(lambda: predict.inspector.hint.isVisible() and not region.jobs.busy, timeout=20_000)
    assert region.answer is None


def test_the_next_case_takes_over_the_layers_and_leaves_nothing_of_the_last(
    viewer, session, predict, pink_slide, qtbot
):
    second = open_slide(pink_slide(shape=(448, 896)))
    before = set(viewer.layers)
    session.show_result(small_result(second, "mean"), second)
    assert set(viewer.layers) < before
    names = ["pink", *(f"evidence for {CLASSES[0]} {scale} µm/px · pink" for scale in (0.5, 1))]
    assert [layer.name for layer in viewer.layers] == names
    assert viewer.scene.camera.center[-2:] == pytest.approx((112, 224), abs=1)
    qtbot.waitUntil(lambda: predict.inspector.maps.kinds["evidence"].isChecked())
    assert predict.inspector.maps.names.currentText() == f"for {CLASSES[0]}"
    assert session.slide is second and "Attention" not in predict.scores.table.text()
    predict.inspector.maps.kinds["nothing"].click()
    picture = viewer.screenshot(flash=False).astype(int)
    assert picture[picture.shape[0] // 2, picture.shape[1] // 2, :3] == pytest.approx((230, 150, 200), abs=4)


def test_export_writes_a_new_folder(predict, tmp_path, monkeypatch, choose, qtbot):
    monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getExistingDirectory", lambda *_: str(tmp_path))
    with qtbot.waitSignal(predict.jobs.finished, timeout=60_000):
        choose(predict.export_button, "Case reports")
    (report,) = tmp_path.glob("export_*/s-*/*")
    assert "77.7%" in report.read_text(encoding="utf-8")
    assert predict.jobs.message.text().startswith("Exported 1 case to")
