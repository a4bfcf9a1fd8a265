import numpy as np
import pytest
from qtpy.QtCore import Qt

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.inputs import read_cohort
from napari_msdamil.gui.launch import PLUGIN
from napari_msdamil.gui.layers.regions import polygons_in
from napari_msdamil.slides.slide import open_slide
from napari_msdamil.storage.study import open_study
from napari_msdamil.tissues.regions import read_regions, regions_map


@pytest.fixture
def panel(workspace):
    return workspace.train.cohort


@pytest.fixture
def add(panel, qtbot):
    def add_paths(*paths):
        panel.add(paths)
        qtbot.waitUntil(lambda: not panel.jobs.busy, timeout=60_000)

    return add_paths


def type_into(qtbot, table, row, name, text):
    index = table.model.index(row, table.model.names.index(name))
    table.view.edit(index)
    editor = table.view.indexWidget(index)
    editor.selectAll()
    qtbot.keyClicks(editor, text)
    qtbot.keyClick(editor, Qt.Key.Key_Return)
    qtbot.waitUntil(lambda: table.view.indexWidget(index) is None)


def test_slides_are_added_once_edited_and_saved(
    viewer, panel, table, cells, add, home, pink_slide, tmp_path, qtbot, choose, monkeypatch
):
    first, second = pink_slide("a.tif"), pink_slide("b.tif", shape=(500, 800))
    viewer.open(second, plugin=PLUGIN)
    qtbot.wait(10)
    with qtbot.waitSignal(panel.jobs.finished, timeout=60_000):
        choose(panel.add_button, "The open slides")
    table.toggle.click()
    assert cells("slide") == ["b"]
    type_into(qtbot, table, 0, "label", " tumor ")
    type_into(qtbot, table, 0, "patient", "007")
    type_into(qtbot, table, 0, "mpp", "500")
    assert "from 0.05 to 20" in table.jobs.error.text()
    add(first, second)
    assert table.jobs.error.text() == ""
    qtbot.waitUntil(lambda: cells("mpp") == ["0.5", "0.5"], timeout=20_000)
    assert panel.counts.text().startswith("tumor: 1 slide of 1 patient\nLeft out, without a label: 1.")

    table.view.sort_by(table.model.names.index("slide"))
    table.view.selectAll()
    monkeypatch.setattr("qtpy.QtWidgets.QInputDialog.getText", lambda *_: ("=1+1", True))
    choose(table.edit_button, "Set site")
    monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getSaveFileName", lambda *_: (str(tmp_path / "mine"), ""))
    with qtbot.waitSignal(table.jobs.finished):
        choose(table.save_button, "All cases")
    rows = [(c.slide, c.label, c.patient, c.site, c.mpp) for c in read_cohort(tmp_path / "mine.csv")]
    assert rows == [(second, "tumor", "007", "=1+1", None), (first, None, None, "=1+1", None)]
    (folder,) = (home / "studies").iterdir()
    assert [(c.slide, c.label, c.patient, c.site, c.mpp) for c in open_study(folder).cases] == rows


def test_a_second_table_changes_the_labels_and_saving_drops_no_column(
    panel, table, add, pink_slide, tmp_path, qtbot, choose, monkeypatch
):
    pink_slide("a.tif")
    (first := tmp_path / "first.csv").write_text("slide,label,age\na.tif,old,61\n")
    (second := tmp_path / "second.csv").write_text("slide,label,grade\na.tif,new,G2\n")
    (clinical := tmp_path / "clinical.csv").write_text(before := "slide,label,survival\na.tif,new,12\n")
    add(first)
    add(second)
    assert [case.label for case in panel.require()] == ["new"]
    assert "Changed the label of a.tif (old → new)" in panel.jobs.message.text()
    for path in (first, clinical):
        monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getSaveFileName", lambda *_, at=path: (str(at), ""))
        with qtbot.waitSignal(table.jobs.finished):
            choose(table.save_button, "All cases")
    (saved,) = read_cohort(first)
    assert (saved.label, saved.columns["age"], saved.columns["grade"]) == ("new", "61", "G2")
    assert clinical.read_text() == before and "columns or rows" in table.jobs.error.text()


def test_drawn_regions_are_stored_at_once_and_come_back_with_their_slide(
    viewer, session, panel, table, cells, add_cases, pink_slide, choose, qtbot
):
    slide = open_slide(pink_slide(mpp=0.25, shape=(1200, 1600)))
    _, other = add_cases([Case(slide.path, "a", "p"), Case(pink_slide("other.tif"))])
    assert cells("slide") == ["pink", "other"]
    table.select([0])
    choose(table.edit_button, "Draw regions")
    viewer.layers.selection.active.add_rectangles([[[16, 80], [96, 320]]])
    qtbot.waitUntil(lambda: session.cases[0].roi is not None)
    regions = read_regions(panel.require()[0].roi, slide).values
    assert regions[2:12, 10:40].all()
    assert regions.sum() == 300
    session.show_case(other)
    assert [layer.name for layer in viewer.layers] == ["other"]
    table.select([0])
    choose(table.edit_button, "Open the slide")
    np.testing.assert_array_equal(regions_map(polygons_in(viewer.layers[1]), slide).values, regions)
    viewer.layers.clear()  # closing the slide is no reason to forget them
    qtbot.waitUntil(table.isVisible)
    choose(table.edit_button, "Open the slide")
    viewer.layers.pop(1)
    qtbot.waitUntil(lambda: session.cases[0].roi is None)
    session.cohort.undo(session.cohort.last_step())
    session.cases_edited()
    np.testing.assert_array_equal(regions_map(polygons_in(viewer.layers[1]), slide).values, regions)
    choose(table.edit_button, "Clear regions")
    assert (len(viewer.layers), session.cases[0].roi) == (1, None)
    choose(table.edit_button, "Remove")
    assert (len(viewer.layers), session.cases) == (0, [other])


def test_an_ellipse_in_a_scaled_layer_has_its_own_area(viewer, pink_slide):
    box = [[0, 0], [0, 800], [600, 800], [600, 0]]
    layer = viewer.add_shapes([box, [[0, 0], [9, 9]]], shape_type=["ellipse", "line"], scale=(0.5, 0.5))
    regions = regions_map(polygons_in(layer), open_slide(pink_slide()))
    assert regions.values.sum() * regions.cell**2 == pytest.approx(np.pi * 150 * 200, rel=0.02)
