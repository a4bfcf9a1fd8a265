import numpy as np
import pytest
from qtpy.QtCore import Qt

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.inputs import read_cohort
from napari_msdamil.gui.launch import PLUGIN, dock
from napari_msdamil.gui.layers.regions import polygons_in
from napari_msdamil.gui.train.cohort import CohortPanel
from napari_msdamil.slides.slide import open_slide
from napari_msdamil.tissues.regions import read_regions, regions_map


@pytest.fixture
def panel(viewer):
    return dock(viewer, "Train").cohort


def type_into(qtbot, panel, row, column, text):
    index = panel.model.index(row, column)
    panel.table.edit(index)
    editor = panel.table.indexWidget(index)
    editor.selectAll()
    qtbot.keyClicks(editor, text)
    qtbot.keyClick(editor, Qt.Key.Key_Return)
    qtbot.waitUntil(lambda: panel.table.indexWidget(index) is None)


def test_slides_are_added_once_edited_and_saved(
    viewer, panel, pink_slide, tmp_path, qtbot, press, choose, monkeypatch
):
    first, second = pink_slide("a.tif"), pink_slide("b.tif")
    viewer.open(second, plugin=PLUGIN)
    with qtbot.waitSignal(panel.jobs.finished):
        choose(panel.add_button, "The open slides")
    type_into(qtbot, panel, 0, 1, " tumor ")
    type_into(qtbot, panel, 0, 2, "007")
    type_into(qtbot, panel, 0, 4, "500")
    assert "from 0.05 to 20" in panel.jobs.error.text()
    with qtbot.waitSignal(panel.jobs.finished):
        panel.add([tmp_path])
    assert panel.counts.text().startswith("tumor: 1 slide of 1 patient\nLeft out, without a label: 1.")

    panel.table.sortByColumn(0, Qt.SortOrder.AscendingOrder)
    panel.table.selectAll()
    monkeypatch.setattr("qtpy.QtWidgets.QInputDialog.getText", lambda *_: ("=1+1", True))
    choose(panel.edit_button, "Set site")
    monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getSaveFileName", lambda *_: (str(tmp_path / "mine"), ""))
    press(panel.save_button, panel.jobs)
    rows = [(c.slide, c.label, c.patient, c.site, c.mpp) for c in read_cohort(tmp_path / "mine.csv")]
    assert rows == [(first, None, None, "=1+1", None), (second, "tumor", "007", "=1+1", None)]


def test_the_selection_chooses_among_5000_rows(panel, tmp_path, choose):
    panel.model.merge([Case(tmp_path / f"{n}.svs", "ab"[n % 2], f"p{n // 4}") for n in range(5000)])
    assert panel.counts.text() == "a: 2,500 slides of 1,250 patients\nb: 2,500 slides of 1,250 patients"
    panel.table.selectRow(4999)
    assert [case.slide.name for case in panel.chosen()] == ["4999.svs"]
    choose(panel.edit_button, "Remove")
    assert len(panel.chosen()) == 4999


def test_drawn_regions_become_the_case_s_roi(viewer, panel, pink_slide, choose):
    slide = open_slide(pink_slide(mpp=0.25, shape=(1200, 1600)))
    panel.model.merge([Case(slide.path, "a", "p")])
    panel.table.selectRow(0)
    choose(panel.edit_button, "Draw regions")
    viewer.layers.selection.active.add_rectangles([[[16, 80], [96, 320]]])
    regions = read_regions(panel.require()[0].roi, slide).values
    assert regions[2:12, 10:40].all()
    assert regions.sum() == 300


def test_an_ellipse_in_a_scaled_layer_has_its_own_area(viewer, pink_slide):
    box = [[0, 0], [0, 800], [600, 800], [600, 0]]
    layer = viewer.add_shapes([box, [[0, 0], [9, 9]]], shape_type=["ellipse", "line"], scale=(0.5, 0.5))
    regions = regions_map(polygons_in(layer), open_slide(pink_slide()))
    assert regions.values.sum() * regions.cell**2 == pytest.approx(np.pi * 150 * 200, rel=0.02)


def test_unsaved_labels_are_offered_to_the_next_window(viewer, panel, home, pink_slide, qtbot, press):
    panel.model.merge([Case(path := pink_slide(), "old")])
    type_into(qtbot, panel, 0, 1, "typed")
    qtbot.waitUntil(
        lambda: any(home.glob("unsaved/cohort-*"))
    )  # nothing is closed: this is all a crash leaves
    qtbot.addWidget(second := CohortPanel(viewer))
    second.show()
    second.model.merge([Case(path, "old", "p1")])
    press(second.draft.restore_button)
    assert second.model.rows == [Case(path, "typed", "p1")] and second.draft.isHidden()
    second.model.remove([0])
    assert not any(home.glob("unsaved/*"))
