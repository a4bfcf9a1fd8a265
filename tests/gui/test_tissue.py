import numpy as np
import slide_files
from qtpy.QtWidgets import QMessageBox
from toys import toy_pixels, toy_slide

import napari_msdamil as msd
from napari_msdamil.core.maps import TUMOR
from napari_msdamil.gui.layers.slides import find_map, slide_of
from napari_msdamil.gui.segment.strokes import STROKES
from napari_msdamil.gui.segment.tissue import TISSUE
from napari_msdamil.gui.workspace import workspace_of


def opened(viewer, path):
    (workspace := workspace_of(viewer)).slides.open(path)
    return workspace.show_tab("Segment"), workspace.session.slide


def test_painting_the_tissue_is_saved_at_once_and_can_be_undone(
    viewer, tmp_path, press, choose, qtbot, monkeypatch
):
    widget, slide = opened(viewer, path := toy_slide(tmp_path / "a.tif", 0))
    found = msd.tissue(path).values
    press(widget.tissue.remove_button, widget.tissue.jobs)
    layer = find_map(viewer, slide, TISSUE)
    assert (viewer.layers.selection.active, layer.mode) == (layer, "erase")
    np.testing.assert_array_equal(layer.data, found)

    layer.brush_size = 11
    layer.paint((20, 20), 0)
    qtbot.waitUntil(lambda: "saved" in widget.tissue.state.text())
    assert not msd.tissue(path).values[17:24, 17:24].any()
    np.testing.assert_array_equal(msd.tissue(path).values, layer.data)
    press(widget.tissue.add_button)
    layer.paint((20, 75), layer.selected_label)
    qtbot.waitUntil(lambda: bool(msd.tissue(path).values[20, 75]))
    layer.undo()
    qtbot.waitUntil(lambda: not msd.tissue(path).values[20, 75])
    assert sorted(each.name for each in tmp_path.iterdir()) == ["a.tif", "home"]

    for answer, is_reset in ((QMessageBox.StandardButton.No, False), (QMessageBox.StandardButton.Yes, True)):
        monkeypatch.setattr(QMessageBox, "question", lambda *_, answer=answer: answer)
        choose(widget.reset_button, "This slide's tissue")
        qtbot.waitUntil(lambda: not widget.tissue.jobs.busy)
        assert np.array_equal(msd.tissue(path).values, found) == is_reset
        assert np.array_equal(find_map(viewer, slide, TISSUE).data, found) == is_reset


def test_strokes_come_back_until_they_are_thrown_away(viewer, tmp_path, press, choose, qtbot, monkeypatch):
    widget, slide = opened(viewer, path := toy_slide(tmp_path / "a.tif", 0))
    press(widget.brushes.buttons[TUMOR])
    layer = find_map(viewer, slide, STROKES)
    layer.paint((30, 40), TUMOR)
    qtbot.wait(20)
    viewer.layers.clear()

    _, again = opened(viewer, path)
    assert layer.data[30, 40] == TUMOR
    np.testing.assert_array_equal(find_map(viewer, again, STROKES).data, layer.data)
    monkeypatch.setattr(QMessageBox, "question", lambda *_: QMessageBox.StandardButton.Yes)
    choose(widget.reset_button, "The segmenter")
    press(widget.brushes.buttons[TUMOR])
    assert not find_map(viewer, again, STROKES).data.any()


def test_folders_and_damaged_slides_open_by_drag_and_drop(viewer, tmp_path, recwarn):
    pixels = toy_pixels(0)[:512, :768]
    slide_files.write_dicom(tmp_path / "series", pixels)
    damaged = slide_files.spoil(slide_files.write_svs(tmp_path / "bad.svs", pixels), [1])
    for path in (tmp_path / "series", slide_files.write_zarr(tmp_path / "a.ome.zarr", pixels), damaged):
        (layer,) = viewer.open(path, plugin="napari-msdamil")
        shown = np.asarray(slide_of(layer).levels[0])
        assert np.abs(shown[240:] - pixels[240:].astype(int)).mean() < 2.5
    assert (shown[:240, 240:480] == 255).all()
    assert any("bad.svs" in str(each.message) and "damaged" in str(each.message) for each in recwarn)
