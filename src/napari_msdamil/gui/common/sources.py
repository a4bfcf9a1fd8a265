"""The dialogs through which slides are added, and their µm/px as it is typed."""

from collections.abc import Callable
from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QWidget

from napari_msdamil.core.errors import InputError
from napari_msdamil.slides.readers.formats import SUFFIXES
from napari_msdamil.slides.slide import PLAUSIBLE_MPP

SLIDE_FILES = f"Slides ({' '.join(f'*{suffix}' for suffix in SUFFIXES)});;All files (*)"
TABLE_FILES = "Cohort tables (*.csv *.tsv *.txt *.xlsx *.zip *.gz)"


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


def parse_mpp(text: str) -> float:
    low, high = PLAUSIBLE_MPP
    try:
        if low <= (value := float(text.replace(",", "."))) <= high:
            return value
    except ValueError:
        pass
    raise InputError(f"µm/px must be a number from {low:g} to {high:g}, not {text!r}.")
