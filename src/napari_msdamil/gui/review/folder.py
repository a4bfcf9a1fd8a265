"""A choice among the user's folders of results."""

from pathlib import Path

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFileDialog, QWidget

from napari_msdamil.core.errors import InputError
from napari_msdamil.gui.common.controls import add_folders, button, combo, row, stack
from napari_msdamil.gui.common.library import add_recent, recent

RECENT = "results"


class ResultsChooser(QWidget):
    """`picked` carries the folder that the user asks for, or None for a new worklist."""

    picked = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.folder: Path | None = None
        self.combo = combo("The folder that holds the results and your reviews. Recent ones are listed.")
        self.open_button = button("Open…", "Open a folder of results, or an empty one to fill.", self._browse)
        stack(self, row("Results", self.combo, self.open_button))
        self.combo.activated.connect(lambda: self.picked.emit(self.combo.currentData()))
        self.show_folder(None)

    def require(self) -> Path:
        if self.folder is None:
            raise InputError("Add slides first.")
        return self.folder

    def show_folder(self, folder: Path | None) -> None:
        self.folder = folder
        if folder:
            add_recent(RECENT, folder)
        self.combo.clear()
        self.combo.addItem("New worklist", None)
        add_folders(self.combo, recent(RECENT))
        self.combo.setCurrentIndex(1 if folder else 0)

    def _browse(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Open a folder of results"):
            self.picked.emit(Path(folder))
