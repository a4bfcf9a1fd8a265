from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest
from qtpy.QtCore import QPointF, Qt
from qtpy.QtGui import QImage
from qtpy.QtWidgets import QFileDialog
from results import outputs_of
from scipy.spatial import KDTree
from sections import bent, marker_result, restained, tissue, turned, write_counted_pair, write_pair

from napari_msdamil.exports.drawing.views import EVIDENCE, View
from napari_msdamil.gui.compare.layers import IHC, NUCLEI
from napari_msdamil.gui.compare.marks import DAB, DISAGREEMENT
from napari_msdamil.gui.layers.slides import show_mask
from napari_msdamil.methods.tasks.classification import Classification
from napari_msdamil.slides.writer import write_slide
from napari_msdamil.storage.results.agreement import agreements_in, load_agreements
from napari_msdamil.storage.results.alignment import aligned_sections
from napari_msdamil.workflows.region import scores_from

SPOT = np.array([260.0, 150.0])


@pytest.fixture
def compared(workspace, session, qtbot):
    def start(he, ihc, result=None, folder=None):
        workspace.slides.open(he)
        if result:
            session.show_result(result, session.slide, folder)
        widget = workspace.show_tab("IHC")
        sections = ihc if isinstance(ihc, dict) else {"": ihc}
        for marker, path in sections.items():
            widget.stains.offer(path, marker)
        widget.stains.choose(next(iter(sections.values())))
        qtbot.waitUntil(lambda: not (widget.jobs.busy or widget.counts.busy), timeout=120_000)
        return widget

    return start


def spotted(pixels, xy, radius):
    return cv2.circle(pixels, np.round(xy).astype(int).tolist(), radius, (0, 200, 0), -1)


def in_panes(workspace, qtbot, colour):
    """Return the (x, y) of the pixels of a colour within each pane, below its legend."""
    qtbot.wait(20)
    linked = workspace.canvas.linked
    image = linked.grab().toImage().convertToFormat(QImage.Format.Format_RGBX8888)
    shot = np.frombuffer(image.constBits().asstring(image.sizeInBytes()), np.uint8).reshape(
        image.height(), -1, 4
    )
    places = np.argwhere(np.abs(shot[..., :3].astype(int) - colour).max(axis=-1) < 70)[:, ::-1]
    own = [places - (each.left(), each.top()) for each in linked.places]
    return [
        each[(each[:, 0] >= 0) & (each[:, 0] < linked.places[0].width()) & (each[:, 1] > 90)] for each in own
    ]


def test_a_spot_stays_round_in_the_middle_and_the_crosshair_finds_it_anywhere(
    viewer, workspace, qtbot, compared, tmp_path
):
    pixels, bend = bent(restained(tissue(0), 0), np.random.default_rng(0), 0.012)
    pixels, move = turned(pixels, 70, mirror=True, scale=1.5)
    he = write_slide(tmp_path / "he.tif", spotted(tissue(0), SPOT, 4), 4.0, compression=None)
    ihc = write_slide(
        tmp_path / "ihc.tif", spotted(pixels, move(bend(SPOT[None]))[0], 6), None, compression=None
    )
    widget = compared(he, ihc)
    linked = workspace.canvas.linked
    viewer.scene.camera.center, viewer.scene.camera.zoom = (4 * SPOT[::-1] + 2).tolist(), 4
    left, right = in_panes(workspace, qtbot, (0, 200, 0))
    assert np.abs(left.mean(axis=0) - right.mean(axis=0)).max() < 4 * linked.zoom
    assert np.divide(*np.sqrt(np.linalg.eigvalsh(np.cov(right.T)))) > 0.98

    viewer.scene.camera.center, viewer.scene.camera.zoom = (500, 650), 0.7
    left, right = (each.mean(axis=0) for each in in_panes(workspace, qtbot, (0, 200, 0)))
    assert np.abs(left - right).max() > 4
    for index, (spot, other) in enumerate(((left, right), (right, left))):
        qtbot.mouseMove(linked, (linked.places[index].topLeft() + QPointF(*spot)).toPoint())
        qtbot.wait(20)
        cross = linked.crosses[1 - index] - linked.places[1 - index].topLeft()
        assert (cross.x(), cross.y()) == pytest.approx(other, abs=2.5)

    widget.view.flip()
    for zoom, name in ((0.2, "ihc · bent to fit"), (4, "ihc · true shape")):
        viewer.scene.camera.zoom = zoom
        qtbot.waitUntil(lambda name=name: viewer.canvas.overlays.text.text == name)
        assert widget.layers.layer(IHC).name == name and not linked.isVisible()


def test_nuclei_are_counted_shown_recoloured_and_kept(
    viewer, workspace, session, qtbot, compared, press, tmp_path
):
    def settle():
        qtbot.waitUntil(lambda: not (widget.jobs.busy or widget.counts.busy), timeout=60_000)

    def percent(title):
        table = widget.counts.table
        (name,) = table.findItems(title, Qt.MatchFlag.MatchExactly)
        return float(table.item(name.row(), 1).text().split()[0])

    pair = write_counted_pair(tmp_path)
    widget = compared(pair.he, pair.ihc)
    show_mask(viewer, pair.result.mask, session.slide)
    press(widget.compare_button, widget.jobs)
    widget.counts.kind.setCurrentIndex(1)
    widget.counts.kind.activated.emit(1)
    settle()
    assert percent("All tissue") == pytest.approx(100 * pair.positive.mean(), abs=3)

    viewer.scene.camera.center, viewer.scene.camera.zoom = (450, 400), 8
    qtbot.waitUntil(lambda: widget.layers.layer(NUCLEI) is not None)
    layer = widget.layers.layer(NUCLEI)
    linked = workspace.canvas.linked
    on_ihc = linked.panes[1].section_pixels(layer.data, linked.pane_window)
    turned_places = pair.places * (1, -1) + (-0.5, 1099.5)
    assert len(on_ihc) > 100 and np.median(KDTree(turned_places).query(on_ihc)[0]) < 1.5
    assert len(in_panes(workspace, qtbot, (255, 16, 16))[1]) > 500
    with qtbot.waitSignal(widget.compared, timeout=60_000):
        widget.slider.setValue(150)
        assert not len(in_panes(workspace, qtbot, (255, 16, 16))[1])
    settle()
    assert percent("All tissue") < 2 and layer.features.positive.mean() < 0.02

    with qtbot.waitSignal(widget.compared, timeout=60_000):
        widget.slider.setValue(20)
    press(widget.counts.draw_button)
    viewer.layers.selection.active.add_polygons([[(100, 600), (100, 1000), (800, 1000), (800, 600)]])
    settle()
    assert percent("Drawn here") == pytest.approx(10, abs=3)
    whole = percent("All tissue")
    stored = agreements_in(session.study.alignments(session.shown.case))["Ki67"].counts
    assert stored["all_percent"] == pytest.approx(whole, abs=0.05) and "lasso_percent" not in stored

    case = session.shown.case
    session.show(None)
    widget.slider.setValue(15)
    session.show_case(case)
    press(widget.compare_button, widget.jobs)
    settle()
    assert (widget.threshold, percent("All tissue")) == (0.2, whole)
    assert "make a mask" in widget.counts.note.text()
    kept = agreements_in(session.study.alignments(case))["Ki67"].counts
    assert kept["tumor_percent"] == stored["tumor_percent"] == pytest.approx(60, abs=5)

    widget.state.counts.clear()  # as when the counting is cancelled before its first field
    widget.state.save_scores("Ki67")
    assert agreements_in(session.study.alignments(case))["Ki67"].counts == kept


def test_scores_slider_flip_and_saving(viewer, workspace, qtbot, compared, press, tmp_path, monkeypatch):
    pair, folder = write_pair(tmp_path), tmp_path / "result.zarr"
    result = marker_result(pair)
    result.save(folder)
    other = write_slide(tmp_path / "cd3.tif", restained(tissue(0), ~pair.marker.values), 4.0)
    widget = compared(pair.he, {"CD20": pair.ihc, "CD3": other}, result, folder)
    assert float(widget.table.item(0, 1).text().split()[0]) > 0.9
    with qtbot.waitSignal(widget.compared, timeout=60_000):
        widget.stains.choose(other)
    assert float(widget.table.item(0, 1).text().split()[0]) < -0.9
    widget.view.mark.setCurrentText(DISAGREEMENT)
    assert (
        workspace.session.display.sections["CD3"].overlay.heat.values.astype(bool).sum()
        > widget.comparison.cells / 2
    )
    qtbot.waitUntil(lambda: not widget.counts.busy)
    assert aligned_sections(folder) == {"CD20": pair.ihc, "CD3": other}
    assert load_agreements(folder) == pytest.approx({"CD20": 1, "CD3": -1}, abs=0.1)

    for name, button in (("figure", widget.save.figure_button), ("table", widget.save.table_button)):
        monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_, name=name: (str(tmp_path / name), ""))
        press(button, widget.jobs)
    assert cv2.imread(str(tmp_path / "figure.png")).shape[1] > 3000
    assert list(pd.read_csv(tmp_path / "table.csv").marker) == ["CD20"] * 3 + ["CD3"] * 3

    widget.view.mark.setCurrentText(DAB)
    assert len(in_panes(workspace, qtbot, (30, 200, 90))[1]) > 5000
    with qtbot.waitSignal(widget.compared, timeout=60_000):
        widget.slider.setValue(120)
        assert not len(in_panes(workspace, qtbot, (30, 200, 90))[1])
    assert "5 squares are DAB-positive" in widget.summary.text()

    widget.window().activateWindow()
    qtbot.waitUntil(widget.isActiveWindow)
    for opacity in (1, 0, 1):
        qtbot.keyClick(viewer.window._qt_viewer.canvas.native, Qt.Key.Key_Q)
        qtbot.waitUntil(lambda o=opacity: getattr(widget.layers.layer(IHC), "opacity", None) == o)


def test_a_refused_pair_has_no_score_until_landmarks_are_clicked(
    workspace, session, add_cases, qtbot, compared, press, tmp_path
):
    he = write_slide(tmp_path / "he.tif", tissue(0), 4.0)
    add_cases([])
    widget = compared(he, ihc := write_slide(tmp_path / "ihc.tif", restained(tissue(1), 0), None))
    assert "no score" in widget.jobs.error.text() and not widget.scores.isVisible()
    press(widget.landmarks_button)
    qtbot.wait(100)
    linked = workspace.canvas.linked
    for x, y in ((-60, -50), (60, -50), (-60, 50), (60, 50), (0, 0)):
        for place in linked.places:
            qtbot.mouseClick(
                linked, Qt.MouseButton.LeftButton, pos=(place.center() + QPointF(x, y)).toPoint()
            )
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


def test_the_panes_show_what_the_table_scores_and_an_unreliable_result_is_flagged(
    workspace, session, qtbot, compared, tmp_path
):
    pair = write_pair(tmp_path)
    outputs = outputs_of({4.0: [[1, 2], [3, 4]]}, {4.0: [[1, 2], [3, 4]]})
    result = scores_from(marker_result(pair), Classification(["a", "b"]), {"whole": outputs})
    widget = compared(pair.he, pair.ihc, replace(result, unfamiliar=True))
    assert "do not trust" in widget.warning.text()
    widget.view.mode.setCurrentText("Beside each scale")
    for tab, role in (("Predict", "evidence for a 4 µm/px"), ("IHC", widget.table.item(0, 0).text())):
        session.display.set(wanted=View(EVIDENCE, "a"))
        workspace.show_tab(tab)
        qtbot.waitUntil(
            lambda role=role: [each.view.role for each in workspace.canvas.linked.panes[:1]] == [role]
        )
    assert role == "attention 4 µm/px"
