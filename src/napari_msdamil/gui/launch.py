"""Opening napari with the plugin's widgets."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import napari

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import InputError, SlideError
from napari_msdamil.gui.common.library import remember
from napari_msdamil.gui.layers.results import show_result
from napari_msdamil.gui.layers.slides import RECORD, add_slide, slide_of
from napari_msdamil.slides.slide import Slide, open_slide
from napari_msdamil.storage.results.folder import ResultsFolder
from napari_msdamil.storage.results.result import Result, find_result, is_result, load_result, results_in

PLUGIN = "napari-msdamil"
WIDGETS = ("Train", "Predict", "Segment", "Compare", "Review")
WINDOW, TITLE_BAR = (1600, 950), 40


def has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def launch(slide: Path | None = None, result: Path | None = None, mpp: float | None = None) -> None:
    """Open napari on a slide, a result or both, and return when it is closed."""
    open_viewer(slide, result, mpp)
    napari.run()


def launch_review(results: Path) -> None:
    """Open napari on a folder of results, and return when it is closed."""
    if not (results.is_dir() and (results_in(results) or len(ResultsFolder(results)))):
        raise InputError(f"{results} is not a folder of results. `msdamil predict` writes one.")
    dock(_new_viewer("Review"), "Review").open(results)
    napari.run()


def launch_demo(case: Case, model: Path, result: Path) -> None:
    """Open napari on the demo's result beside its IHC section, and return when it is closed."""
    viewer = open_viewer(case.slide, result)
    from napari_msdamil.gui.compare.widget import (
        open_compare,  # needs the Qt that `open_viewer` has checked for
    )

    remember(model)
    record = viewer.layers[0].metadata[RECORD]
    record.case = case
    open_compare(viewer, record.slide, case.ihc, record.result, result)
    napari.run()


def open_viewer(slide: Path | None, result: Path | None, mpp: float | None = None) -> napari.Viewer:
    """Check the input, then open a window with the widgets. `result` may be a folder of results."""
    opened = open_slide(slide, mpp) if slide else None
    folder = _result_folder(result, opened) if result else None
    stored = load_result(folder) if folder else None
    if stored:
        if mpp is not None and mpp != stored.mpp:
            raise InputError(f"{folder} was made at {stored.mpp} µm/px, not {mpp}.")
        opened = stored.open_slide(opened.path) if opened else slide_for(stored)
    viewer = _new_viewer("Predict" if opened else "Train")
    if opened:
        add_slide(viewer, opened)
        if stored:
            show_result(viewer, stored, opened, folder)
    return viewer


def dock(viewer: napari.Viewer, name: str) -> Any:
    """Return one of the plugin's widgets, opened if need be, as the front tab."""
    frame, widget = viewer.window.add_plugin_dock_widget(PLUGIN, name, tabify=True)
    frame.show()
    frame.raise_()
    return widget


def slide_for(result: Result, viewer: napari.Viewer | None = None) -> Slide:
    """Return a result's slide: from where it was, or else an open slide with the same content."""
    shown = filter(None, map(slide_of, viewer.layers if viewer else []))
    for path in (None, *(slide.path for slide in shown)):
        with suppress(SlideError):
            return result.open_slide(path)
    raise InputError(f"The result's slide {result.slide} has moved or changed. Open the slide first.")


def _result_folder(folder: Path, slide: Slide | None) -> Path:
    if slide:
        if own := find_result(folder, slide):
            return own
        raise InputError(f"{folder} holds no result of {slide.path}.")
    results = [folder] if is_result(folder) else results_in(folder)
    if len(results) != 1:
        raise InputError(f"{folder} holds {len(results)} results. Name one, or the slide too.")
    return results[0]


def _new_viewer(front: str) -> napari.Viewer:
    """Return a window with the widgets, and with room for a slide beside them."""
    if not has_display():
        raise InputError("There is no display to open napari on.")
    try:
        from qtpy.QtWidgets import QApplication
    except ImportError as error:
        raise InputError('napari needs Qt. Run: pip install "napari-msdamil[all]"') from error
    viewer = napari.Viewer(title="napari: MS-DA-MIL")
    screen = QApplication.primaryScreen().availableGeometry()
    if viewer.window.geometry()[2] < (width := min(screen.width(), WINDOW[0])):
        height = min(screen.height() - TITLE_BAR, WINDOW[1])
        viewer.window.set_geometry(screen.left(), screen.top() + TITLE_BAR, width, height)
    for name in (*WIDGETS, front):
        dock(viewer, name)
    QApplication.processEvents()  # so that a slide is fitted to the canvas's final size
    return viewer
