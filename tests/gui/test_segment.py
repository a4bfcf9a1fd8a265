import numpy as np
import pytest
from PIL import Image
from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QFileDialog, QMessageBox

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.maps import STROMA, TUMOR
from napari_msdamil.gui.layers.slides import MASK, find_map
from napari_msdamil.gui.segment.strokes import STROKES
from napari_msdamil.segmentation.imported import read_mask
from napari_msdamil.segmentation.segmenter import load_segmenter
from napari_msdamil.slides.slide import open_slide
from napari_msdamil.slides.writer import write_slide
from napari_msdamil.storage.masks import keep_segmenter, stored_areas
from napari_msdamil.workflows.segment.slide import segment


@pytest.fixture
def widget(workspace):
    return workspace.show_tab("Segment")


@pytest.fixture
def drag(viewer, qtbot):
    """Drag the mouse over the canvas through points in µm."""

    def through(*points):
        canvas, camera = viewer.window._qt_viewer.canvas.native, viewer.scene.camera
        offsets = np.round((np.array(points) - camera.center[-2:]) * camera.zoom).astype(int).tolist()
        first, *rest = (canvas.rect().center() + QPoint(x, y) for y, x in offsets)
        qtbot.mousePress(canvas, Qt.MouseButton.LeftButton, pos=first)
        for place in rest:
            qtbot.mouseMove(canvas, place)
            qtbot.wait(50)
        qtbot.mouseRelease(canvas, Qt.MouseButton.LeftButton, pos=rest[-1])
        qtbot.wait(50)

    return through


def deep_inside(mask, label):
    """Return a horizontal stroke, in µm, in the first block of 10 x 10 cells that all have `label`."""
    whole = np.lib.stride_tricks.sliding_window_view(mask == label, (10, 10)).all(axis=(2, 3))
    y, x = (np.argwhere(whole)[0] + 5) * 4
    return (y, x - 12), (y, x), (y, x + 12)


def test_painting_and_update_change_the_mask_as_painted(
    viewer, widget, data, press, choose, drag, tmp_path, qtbot
):
    Image.open(data / "tumor_stroma/breast/images/1019.jpg").crop((560, 0, 1424, 864)).save(
        tmp_path / "a.png"
    )
    slide = open_slide(tmp_path / "a.png", 0.5)
    widget.session.show(widget.session.opened(slide))
    press(widget.segment_button, widget.jobs)
    layer = find_map(viewer, slide, MASK)
    before = layer.data.copy()
    assert np.array_equal(before, segment(slide).values)
    for label, was in ((TUMOR, STROMA), (STROMA, TUMOR)):
        press(widget.brushes.buttons[label], widget.jobs)
        drag(*deep_inside(before, was))
    strokes = find_map(viewer, slide, STROKES)
    press(widget.update_button, widget.jobs)

    for label, was in ((TUMOR, STROMA), (STROMA, TUMOR)):
        stroke = strokes.data == label
        assert stroke.sum() > 10
        assert (before[stroke] == was).all()
        assert (layer.data[stroke] == label).all()
        assert ((before == was) & (layer.data == label) & ~stroke).sum() > stroke.sum()
    tumor, stroma = (layer.data == TUMOR).sum(), (layer.data == STROMA).sum()
    qtbot.waitUntil(lambda: not widget.mask_view.measuring.busy)
    assert widget.mask_view.legend.areas[TUMOR].text() == f"{tumor * 16e-6:.3f} mm²"
    assert widget.mask_view.legend.ratio.text() == f"{tumor / (tumor + stroma):.2f}"
    assert (viewer.layers.selection.active, strokes.mode) == (strokes, "paint")

    widget.files.save(tmp_path / "mine.safetensors")
    press(widget.brushes.buttons[TUMOR], widget.jobs)
    assert np.array_equal(segment(slide, segmenter=tmp_path / "mine.safetensors").values, layer.data)
    (row,) = stored_areas(widget.session.study).values()
    assert row["tumor_mm2"] == pytest.approx(tumor * 16e-6)
    choose(widget.reset_button, "The segmenter")
    assert "earlier segmenter" in widget.mask_view.state.text()
    assert [*stored_areas(widget.session.study).values()] == [{"mask": "outdated"}]
    widget.files.load(tmp_path / "mine.safetensors")
    assert np.array_equal(find_map(viewer, slide, STROKES).data, strokes.data)


def test_strokes_are_needed_and_are_not_dropped_unasked(
    viewer, qtbot, widget, press, choose, pink_slide, monkeypatch
):
    slide = open_slide(pink_slide())
    widget.session.show(widget.session.opened(slide))
    press(widget.update_button)
    assert "Paint a few strokes" in widget.jobs.error.text()
    press(widget.brushes.buttons[STROMA])
    find_map(viewer, slide, STROKES).paint((10, 10), STROMA)
    qtbot.wait(20)
    for answer, kept in ((QMessageBox.StandardButton.No, True), (QMessageBox.StandardButton.Yes, False)):
        monkeypatch.setattr(QMessageBox, "question", lambda *_, answer=answer: answer)
        choose(widget.reset_button, "The segmenter")
        assert (find_map(viewer, slide, STROKES) is not None) == kept


def test_an_imported_mask_is_measured_and_exported(
    viewer, widget, qtbot, pink_slide, tmp_path, monkeypatch, choose
):
    widget.session.show(widget.session.opened(open_slide(pink_slide())))
    Image.fromarray(np.array([[TUMOR, STROMA, STROMA, STROMA]] * 3, np.uint8)).save(tmp_path / "m.png")
    widget.import_mask(tmp_path / "m.png")
    qtbot.waitUntil(lambda: not (widget.jobs.busy or widget.mask_view.measuring.busy), timeout=60_000)
    assert [row["mask"] for row in stored_areas(widget.session.study).values()] == ["imported"]
    assert (widget.mask_view.legend.areas[STROMA].text(), widget.mask_view.legend.ratio.text()) == (
        "0.090 mm²",
        "0.25",
    )
    assert "imported" in widget.mask_view.state.text()
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    with qtbot.waitSignal(widget.jobs.finished, timeout=60_000):
        choose(widget.export_button, "Maps, hot spots and masks")
    exported = read_mask(next(widget.export_button.folder.rglob("mask.geojson")), widget.session.slide)
    assert np.array_equal(exported.values, find_map(viewer, widget.session.slide, MASK).data)


def test_labels_show_their_effect_on_other_slides_and_can_be_undone(
    widget, qtbot, press, choose, toy_masks, tmp_path
):
    """The toy network's tumor is alike on all slides, so the labels take nearly all of it away."""
    cases = []
    for index in range(6):
        pixels = np.full((384, 384, 3), (228, 160, 200), np.uint8)
        pixels[24 : 168 + 24 * index, 24:168] = 110, 60, 170
        path = write_slide(tmp_path / f"{index}.tif", pixels, 1.0)
        cases.append(Case(path, ["benign", "carcinoma"][index % 2], f"p{index}"))
    session = widget.session
    first, *_ = session.library.add(cases)
    session.cases_edited()
    session.show_case(first)
    press(widget.all_button, widget.jobs)

    def learn(label):
        choose(widget.labels_button, f"No tumor in: {label}")
        qtbot.waitUntil(lambda: not (widget.jobs.busy or widget.changes.jobs.busy), timeout=60_000)
        assert widget.files.segmenter.no_tumor == (label,)

    learn("carcinoma")
    press(widget.changes.undo_button, widget.jobs)
    assert "was before" in widget.jobs.message.text() and (widget.mask_view.layer.data == TUMOR).any()
    learn("carcinoma")
    assert "over 10%" in widget.changes.heading.text() and "goes from" in widget.jobs.message.text()
    name, _, change = widget.changes.pictures[0].text().split()
    assert name == "5" and int(change.removesuffix("%")) < -80
    press(widget.changes.pictures[0], widget.jobs)
    assert (session.slide.path.stem, widget.mask_view.state.text()) == ("5", "")
    assert (widget.mask_view.layer.data == TUMOR).sum() < 0.2 * (264 * 144 / 16)
    learn("benign")
    keep_segmenter(session.library, load_segmenter())
    qtbot.waitUntil(lambda: not widget.changes.undo_button.isEnabled(), timeout=10_000)
    assert widget.jobs.message.text() == ""
