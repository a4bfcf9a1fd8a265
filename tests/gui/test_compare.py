import cv2
import numpy as np
import pandas as pd
import pytest
from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QFileDialog
from sections import marker_result, restained, tissue, turned, write_pair

from napari_msdamil.gui.compare.panes import DAB, DISAGREEMENT, IHC
from napari_msdamil.slides.writer import write_slide
from napari_msdamil.storage.results.agreement import load_agreements
from napari_msdamil.storage.results.alignment import aligned_sections
from napari_msdamil.storage.results.result import load_result, results_in

SPOT = np.array([260.0, 150.0])


@pytest.fixture
def compared(workspace, session, qtbot):
    def start(he, ihc, result=None, folder=None):
        workspace.slides.open(he)
        if result:
            session.show_result(result, session.slide, folder)
        widget = workspace.show_tab("Compare")
        sections = ihc if isinstance(ihc, dict) else {"": ihc}
        for marker, path in sections.items():
            widget.stains.offer(path, marker)
        widget.stains.choose(next(iter(sections.values())))
        qtbot.waitUntil(lambda: not widget.jobs.busy, timeout=120_000)
        return widget

    return start


def spotted(pixels, xy, radius):
    return cv2.circle(pixels, np.round(xy).astype(int).tolist(), radius, (0, 200, 0), -1)


def spots_on_screen(viewer, qtbot):
    """Return the (x, y) of the green spot within each half of the rendered canvas."""
    qtbot.wait(100)
    shot = viewer.screenshot(flash=False)[..., :3].astype(int)
    green = (shot[..., 1] > 150) & (shot[..., 0] < 60) & (shot[..., 2] < 60)
    width = (shot.shape[1] - viewer.canvas.grid.spacing) // 2
    halves = green[:, : int(width)], green[:, -int(width) :]
    assert all(half.sum() > 20 for half in halves)
    return [np.argwhere(half).mean(axis=0)[::-1] for half in halves]


def test_a_landmark_has_one_screen_place_in_both_panes(viewer, qtbot, compared, tmp_path):
    pixels, move = turned(restained(tissue(0), 0), 70, mirror=True, scale=1.5)
    he = write_slide(tmp_path / "he.tif", spotted(tissue(0), SPOT, 4), 4.0, compression=None)
    ihc = write_slide(tmp_path / "ihc.tif", spotted(pixels, move(SPOT), 6), None, compression=None)
    widget = compared(he, ihc)
    viewer.scene.camera.center, viewer.scene.camera.zoom = (0, 640, 1000), 0.5
    left, right = spots_on_screen(viewer, qtbot)
    assert np.abs(left - right).max() < 2.5
    for count in range(3):
        viewer.add_points([[count, 0]], units=("µm", "µm"))
        np.testing.assert_allclose(spots_on_screen(viewer, qtbot), [left, right], atol=1)
    pane = viewer.canvas.grid.position(viewer.layers.index(widget.panes.layer(IHC)), viewer.layers)
    assert pane == (0, 1) and viewer.scene.overlays.crosshair.visible


def test_scores_slider_flip_and_saving(viewer, qtbot, compared, press, tmp_path, monkeypatch):
    pair, folder = write_pair(tmp_path), tmp_path / "result.zarr"
    result = marker_result(pair)
    result.save(folder)
    other = write_slide(tmp_path / "cd3.tif", restained(tissue(0), ~pair.marker.values), 4.0)
    widget = compared(pair.he, {"CD20": pair.ihc, "CD3": other}, result, folder)
    assert float(widget.table.item(0, 1).text().split()[0]) > 0.9
    with qtbot.waitSignal(widget.compared, timeout=60_000):
        widget.stains.choose(other)
    assert float(widget.table.item(0, 1).text().split()[0]) < -0.9
    widget.view.disagreement.click()
    assert widget.panes.layer(DISAGREEMENT).data.astype(bool).sum() > widget.comparison.cells / 2
    assert aligned_sections(folder) == {"CD20": pair.ihc, "CD3": other}
    assert load_agreements(folder) == pytest.approx({"CD20": 1, "CD3": -1}, abs=0.1)

    for name, button in (("figure", widget.save.figure_button), ("table", widget.save.table_button)):
        monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_, name=name: (str(tmp_path / name), ""))
        press(button, widget.jobs)
    assert cv2.imread(str(tmp_path / "figure.png")).shape[1] > 3000
    assert list(pd.read_csv(tmp_path / "table.csv").marker) == ["CD20"] * 3 + ["CD3"] * 3
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path / "saved"))
    press(widget.save.result_button, widget.jobs)
    (saved,) = results_in(tmp_path / "saved")
    assert load_result(saved).fingerprint == result.fingerprint and len(aligned_sections(saved)) == 2

    widget.view.dab.click()
    assert widget.panes.layer(DAB).data.any()
    with qtbot.waitSignal(widget.compared, timeout=60_000):
        widget.slider.setValue(120)
        assert not widget.panes.layer(DAB).data.any()
    assert "5 squares are DAB-positive" in widget.summary.text()

    widget.window().activateWindow()
    qtbot.waitUntil(widget.isActiveWindow)
    for opacity in (1, 0, 1):
        qtbot.keyClick(viewer.window._qt_viewer.canvas.native, Qt.Key.Key_Q)
        qtbot.waitUntil(
            lambda o=opacity: not viewer.canvas.grid.enabled and widget.panes.layer(IHC).opacity == o
        )


def test_a_refused_pair_has_no_score_until_landmarks_are_clicked(
    viewer, session, add_cases, qtbot, compared, press, tmp_path
):
    he = write_slide(tmp_path / "he.tif", tissue(0), 4.0)
    add_cases([])
    widget = compared(he, ihc := write_slide(tmp_path / "ihc.tif", restained(tissue(1), 0), None))
    assert "no score" in widget.jobs.error.text() and not widget.scores.isVisible()
    press(widget.landmarks_button)
    qtbot.wait(100)
    canvas = viewer.window._qt_viewer.canvas.native
    half = (canvas.width() + 4) // 2
    for x, y in ((-60, -50), (60, -50), (-60, 50), (60, 50), (0, 0)):
        for pane in (0, 1):
            place = QPoint(pane * half + half // 2 + x, canvas.height() // 2 + y)
            qtbot.mouseClick(canvas, Qt.MouseButton.LeftButton, pos=place)
    press(widget.picker.undo_button)
    press(widget.compare_button, widget.jobs)
    assert "5 landmarks and the IHC 4" in widget.jobs.error.text()
    press(widget.picker.undo_button)
    press(widget.compare_button, widget.jobs)
    assert "from 4 landmarks" in widget.summary.text() and widget.scores.isVisible()
    np.testing.assert_allclose(widget.comparison.aligned.warp.map_points([SPOT]), [SPOT], atol=3)

    (case,) = session.cases
    assert case.ihc == aligned_sections(session.study.alignments(case)) == {"ihc": ihc}
    with qtbot.waitSignal(widget.compared, timeout=60_000):
        session.set_mpp(3.0)
    assert widget.comparison.aligned.he.mpp == 3 and "from 4 landmarks" in widget.summary.text()


def test_the_chosen_row_is_the_only_map_on_view(viewer, compared, tmp_path):
    pair = write_pair(tmp_path)
    widget = compared(pair.he, pair.ihc, marker_result(pair))
    for row, role in ((1, "tumor/stroma"), (0, "attention 0.5 µm/px")):
        widget.table.selectRow(row)
        maps = [each for each in viewer.layers if each.name.startswith(("tumor/stroma", "attention"))]
        assert [each.name for each in maps if each.visible] == [f"{role} · he0"]
        assert viewer.layers.selection.active.name == f"{role} · he0"
