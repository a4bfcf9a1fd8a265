"""A choice among the user's models."""

import json
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QWidget

from napari_msdamil.core.errors import InputError, explain
from napari_msdamil.evaluation.summary import with_interval
from napari_msdamil.gui.controls import Text, button, combo, row, stack, tip
from napari_msdamil.gui.library import known_models, remember, remembered
from napari_msdamil.storage.version import check_format


class ModelChooser(QWidget):
    """Turns to a model as soon as it is trained or opened."""

    def __init__(self) -> None:
        super().__init__()
        self.combo, self.about = (
            combo("The models that you have trained or opened, the latest first."),
            Text(),
        )
        self.open_button = button("Open…", "Open a model's folder.", self._browse)
        stack(self, row("Model", self.combo, self.open_button), self.about)
        self.combo.activated.connect(self._describe)
        remembered.connect(self._refresh)
        self._refresh()

    def require(self) -> Path:
        if self.combo.currentData() is None:
            raise InputError("Choose a model first.")
        return self.combo.currentData()

    def open(self, folder: Path) -> None:
        try:
            summary_of(folder)
            remember(folder)
        except (InputError, OSError) as error:
            self.about.setText(explain(error))

    def _browse(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Open a model's folder"):
            self.open(Path(folder))

    def _refresh(self) -> None:
        self.combo.clear()
        for index, folder in enumerate(known_models()):
            self.combo.addItem(folder.name, folder)
            self.combo.setItemData(index, tip(str(folder)), Qt.ItemDataRole.ToolTipRole)
        self._describe()

    def _describe(self) -> None:
        folder = self.combo.currentData()
        try:
            self.about.setText(summary_of(folder) if folder else "Train a model, or open a model's folder.")
        except InputError as error:
            self.about.setText(explain(error))


def summary_of(folder: Path) -> str:
    """Say in short what a model is. Loading it would import torch, which takes seconds."""
    try:
        facts = json.loads((folder / "model.json").read_bytes())
        check_format(facts["format"], folder)
        figures = facts["held_out"]
        return (
            f"{facts['settings']['method']} for {', '.join(facts['classes'])}\n"
            f"AUC {with_interval(figures['auc'])} on {figures['patients']} held-out patients"
        )
    except (OSError, json.JSONDecodeError, UnicodeDecodeError, LookupError, TypeError) as error:
        raise InputError(f"{folder} is not a model's folder: it has no sound model.json.") from error
