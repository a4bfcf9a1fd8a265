"""The dialogs through which slides are added."""

from collections.abc import Callable
from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QWidget

from napari_msdamil.gui.common.chooser import SLIDE_FILES

TABLE_FILES = "Cohort tables (*.csv *.tsv *.xlsx)"


def slide_sources(parent: QWidget, add: Callable[[list[Path]], object]) -> dict[str, Callable[[], None]]:
    """Return the entries of a menu. Each asks for paths, and passes them to `add`."""

    def take(*chosen: str) -> None:
        if any(chosen):
            add(list(map(Path, chosen)))

    return {
        "A cohort table…": lambda: take(
            QFileDialog.getOpenFileName(parent, "Add a table", "", TABLE_FILES)[0]
        ),
        "A folder…": lambda: take(QFileDialog.getExistingDirectory(parent, "Add the slides in a folder")),
        "Slide files…": lambda: take(*QFileDialog.getOpenFileNames(parent, "Add slides", "", SLIDE_FILES)[0]),
    }
