"""What is drawn over the canvas: legend, overview, outlines, the hide key and linked panes."""

import numpy as np
import pytest
from qtpy.QtCore import QPoint, Qt
from results import CLASSES, far_corner, small_result
from toys import toy_slide

import napari_msdamil as msd
from napari_msdamil.core.maps import Map
from napari_msdamil.exports.drawing.views import EVIDENCE, View
from napari_msdamil.gui.inspector.figure import FigureDialog
from napari_msdamil.gui.layers.display import KINDS, ONE, SCALES
from napari_msdamil.gui.layers.slides import find_map


def look_at(viewer, y, x, zoom):
    viewer.scene.camera.center, viewer.scene.camera.zoom = (y, x), zoom


def middle_of(viewer):
    picture = viewer.screenshot(flash=False)
    return picture[picture.shape[0] // 2, picture.shape[1] // 2, :3].astype(int)


@pytest.fixture
def slide(workspace, session, tmp_path, qtbot):
    slide = msd.open_slide(toy_slide(tmp_path / "s.tif", 0))
    workspace.show_tab("Predict")
    session.show_result(small_result(slide, mask=Map(np.uint8([[2, 1]]), 224)), slide)
    qtbot.waitUntil(workspace.canvas.legend.isVisible)
    return slide


def test_a_fine_square_lies_on_its_tissue_at_the_far_corner(viewer, session, tmp_path):
    slide, result, (top, left, bottom, right) = far_corner(tmp_path)
    session.display.set(wanted=View(EVIDENCE, CLASSES[0]), outlines=False)
    session.show_result(result, slide)
    look_at(viewer, (top + bottom) / 2, (left + right) / 2, 4 / slide.mpp)
    coloured = viewer.screenshot(flash=False).astype(int)
    viewer.layers[1].visible = False
    dark = np.abs(viewer.screenshot(flash=False)[..., :3] - 40.0).max(axis=2) < 10
    ends = [
        np.percentile(np.argwhere(each[50:-100, 50:-100]), (0, 100), axis=0)
        for each in (coloured[..., 0] - coloured[..., 2] > 70, dark)
    ]
    assert ends[0] == pytest.approx(ends[1], abs=4)


def test_legend_overview_outlines_and_the_hide_key_follow_the_view(viewer, workspace, slide, qtbot):
    canvas = workspace.canvas
    assert canvas.legend.overlay.title == "Attention at 20x (0.5 µm/px)" and not canvas.overview.isVisible()
    workspace.predict.inspector.maps.kinds[EVIDENCE].click()
    heat = viewer.layers.selection.active
    look_at(viewer, 190, 390, 4)
    qtbot.waitUntil(lambda: find_map(viewer, slide, "outlines") is not None, timeout=20_000)
    assert canvas.legend.overlay.ends == ("−5 against", "for +5") and viewer.layers.selection.active == heat
    assert heat.opacity == pytest.approx(0.12) and find_map(viewer, slide, "outlines").data[..., 3].any()
    frame = canvas.overview.frame.center()
    assert canvas.overview.isVisible() and frame.x() / canvas.overview.width() == pytest.approx(
        390 / 672, abs=0.01
    )

    tinted = middle_of(viewer)
    workspace.window().activateWindow()
    qtbot.waitUntil(workspace.window().isActiveWindow)
    qtbot.keyPress(workspace.window(), Qt.Key.Key_H)
    assert not any(each.opacity for each in viewer.layers[1:]) and middle_of(viewer)[2] > tinted[2] + 8
    qtbot.keyRelease(workspace.window(), Qt.Key.Key_H)
    assert middle_of(viewer).tolist() == tinted.tolist()

    qtbot.mouseClick(canvas.overview, Qt.MouseButton.LeftButton, pos=QPoint(35, 10))
    assert viewer.scene.camera.center[-2:] == pytest.approx((48, 168), abs=1)
    viewer.fit_to_view()
    qtbot.waitUntil(lambda: heat.opacity == 0.6 and not find_map(viewer, slide, "outlines").visible)


def test_linked_panes_share_the_camera_and_go_into_a_figure(
    viewer, workspace, session, slide, qtbot, tmp_path, monkeypatch
):
    linked = workspace.canvas.linked
    session.display.set(panes=KINDS)
    qtbot.waitUntil(linked.isVisible)
    assert [pane.view.kind for pane in linked.panes] == [
        "attention",
        "contribution",
        "evidence",
        "tumor/stroma",
    ]
    session.display.set(panes=SCALES, wanted=View(EVIDENCE, CLASSES[0]))
    qtbot.waitUntil(lambda: [pane.view.scale for pane in linked.panes] == [0.5, 1])
    for x, is_for in ((60, False), (400, True)):
        look_at(viewer, 190, x, 1)
        picture = linked.grab().toImage()
        colours = [picture.pixelColor(place.center().toPoint()) for place in linked.places]
        assert [each.red() > each.blue() + 25 for each in colours] == [is_for] * 2
    qtbot.mousePress(linked, Qt.MouseButton.LeftButton, pos=QPoint(100, 100))
    qtbot.mouseMove(linked, QPoint(130, 100))
    qtbot.mouseRelease(linked, Qt.MouseButton.LeftButton, pos=QPoint(130, 100))
    assert viewer.scene.camera.center[-1] == pytest.approx(400 - 30 / linked.zoom)

    chosen = str(tmp_path / "mine"), "SVG (*.svg)"
    monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getSaveFileName", lambda *_: chosen)
    workspace.predict.inspector.maps.figure_button.click()
    with qtbot.waitSignal(workspace.predict.jobs.finished, timeout=60_000):
        workspace.findChild(FigureDialog).accept()
    page = (tmp_path / "mine.svg").read_text(encoding="utf-8")
    assert (page.count(">Evidence for"), page.count(">Attention"), page.count(">H&amp;E")) == (2, 0, 1)

    workspace.predict.inspector.region.draw_button.click()
    qtbot.waitUntil(lambda: session.display.panes == ONE and not linked.isVisible())


def test_a_result_from_the_cache_is_refined_on_screen_only(
    viewer, workspace, session, toy_model, tmp_path, qtbot
):
    slide = msd.open_slide(toy_slide(tmp_path / "new.tif", 77, dotted=True))
    first, cached = msd.predict(toy_model, slide), msd.predict(toy_model, slide)
    toy_model.save(tmp_path / "model")
    session.choose_model(session.library.add_model(tmp_path / "model"))
    session.display.set(wanted=View(EVIDENCE, "dotted", 0.5))
    session.show_result(cached, slide)
    look_at(viewer, 50, 50, 30)
    qtbot.waitUntil(lambda: cached in session.display.refined, timeout=60_000)
    assert (session.display.refined[cached].lacks_detail(), cached.lacks_detail()) == (15, 20)
    viewer.fit_to_view()
    qtbot.waitUntil(lambda: not session.display.refined[cached].lacks_detail(), timeout=60_000)
    expected = session.display.drawn(session.display.wanted, first).heat.values
    np.testing.assert_allclose(viewer.layers.selection.active.data, expected, atol=1e-2)
