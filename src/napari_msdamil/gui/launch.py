"""Opening napari with the plugin's workspace."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import napari

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import InputError, SlideError
from napari_msdamil.gui.common.folders import holds_results, is_slide_folder
from napari_msdamil.slides.readers.formats import is_slide
from napari_msdamil.slides.slide import Slide, open_slide
from napari_msdamil.storage.layout import is_study
from napari_msdamil.storage.results.result import Result, find_result, is_result, load_result, results_in
from napari_msdamil.storage.study import open_study

if TYPE_CHECKING:
    from napari_msdamil.gui.workspace import Workspace

PLUGIN = "napari-msdamil"
WINDOW, TITLE_BAR = (1600, 950), 40


def has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def launch(target: Path | None = None, result: Path | None = None, mpp: float | None = None) -> None:
    """Open napari on a study, a slide, a result or a slide and its result, and return when it is closed."""
    open_viewer(target, result, mpp)
    napari.run()


def launch_review(results: Path) -> None:
    """Open napari on a study or a folder of results, and return when it is closed."""
    if not (is_study(results) or holds_results(results)):
        raise InputError(f"{results} is not a folder of results. `msdamil predict` writes one.")
    workspace = _new_workspace()
    workspace.studies.open(results)
    workspace.show_tab("Review")
    napari.run()


def launch_demo(case: Case, model: Path, result: Path) -> None:
    """Open napari on the demo's result beside its IHC section, and return when it is closed."""
    workspace = _new_workspace()
    session = workspace.session
    session.set_reader(session.reader, blind=False)
    stored = load_result(result)
    session.choose_model(session.library.name_of({stored.model}) or session.library.add_model(model))
    session.show_result(stored, session.opened(stored.open_slide(case.slide), case).slide, result)
    workspace.show_tab("IHC")
    workspace.ihc.compare()
    napari.run()


def open_viewer(target: Path | None, result: Path | None = None, mpp: float | None = None) -> napari.Viewer:
    """Check the input, then open a window. `target` is a slide, or a study, which is started if need be."""
    if target and not result and not mpp and _is_for_study(target):
        _require_display()
        if not holds_results(target):
            open_study(target)
        workspace = _new_workspace()
        workspace.studies.open(target)
        return workspace.session.viewer
    slide = open_slide(target, mpp) if target else None
    folder = _result_folder(result, slide) if result else None
    stored = load_result(folder) if folder else None
    if stored:
        if mpp is not None and mpp != stored.mpp:
            raise InputError(f"{folder} was made at {stored.mpp} µm/px, not {mpp}.")
        slide = stored.open_slide(slide.path) if slide else slide_for(stored, [])
    workspace = _new_workspace()
    if slide is None:
        workspace.resume()
    else:
        workspace.show_tab("Predict")
        workspace.session.show(workspace.session.opened(slide))
        if stored:
            workspace.session.show_result(stored, slide, folder)
    return workspace.session.viewer


def dock(viewer: napari.Viewer, name: str) -> Any:
    """Raise one of the workspace's tabs, and return it."""
    from napari_msdamil.gui.workspace import workspace_of

    return workspace_of(viewer).show_tab(name)


def slide_for(result: Result, others: list[Path]) -> Slide:
    """Return a result's slide: from where it was, or else one of `others` with the same content."""
    for path in (None, *others):
        with suppress(SlideError):
            return result.open_slide(path)
    raise InputError(f"The result's slide {result.slide} has moved or changed. Open the slide first.")


def _is_for_study(path: Path) -> bool:
    """A mistyped slide's name must not start a study."""
    if path.is_dir():
        return not (is_result(path) or is_slide_folder(path))
    return not path.exists() and not is_slide(path)


def _result_folder(folder: Path, slide: Slide | None) -> Path:
    if slide:
        if own := find_result(folder, slide):
            return own
        raise InputError(f"{folder} holds no result of {slide.path}.")
    results = [folder] if is_result(folder) else results_in(folder)
    if len(results) != 1:
        raise InputError(f"{folder} holds {len(results)} results. Name one, or the slide too.")
    return results[0]


def _require_display() -> None:
    if not has_display():
        raise InputError("There is no display to open napari on.")


def _new_workspace() -> "Workspace":
    """Return the workspace of a new window, which has room for a slide beside it."""
    _require_display()
    try:
        from qtpy.QtWidgets import QApplication
    except ImportError as error:
        raise InputError('napari needs Qt. Run: pip install "napari-msdamil[all]"') from error
    from napari_msdamil.gui.workspace import workspace_of

    viewer = napari.Viewer(title="napari: MS-DA-MIL")
    screen = QApplication.primaryScreen().availableGeometry()
    if viewer.window.geometry()[2] < (width := min(screen.width(), WINDOW[0])):
        height = min(screen.height() - TITLE_BAR, WINDOW[1])
        viewer.window.set_geometry(screen.left(), screen.top() + TITLE_BAR, width, height)
    workspace = workspace_of(viewer)
    QApplication.processEvents()  # so that a slide is fitted to the canvas's final size
    return workspace
