"""A choice among the user's models."""

import json
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QWidget

from napari_msdamil.core.errors import InputError, explain
from napari_msdamil.evaluation.metrics.summary import with_interval
from napari_msdamil.gui.common.controls import Text, add_folders, button, combo, counted, row, stack
from napari_msdamil.gui.common.library import known_models, remember, remembered
from napari_msdamil.storage.version import check_format


class ModelChooser(QWidget):
    """Turns to a model as soon as it is trained or opened."""

    def __init__(self) -> None:
        super().__init__()
        self.combo = combo("The models that you have trained or opened, the latest first.")
        self.about = Text()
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
            about_model(folder)
            remember(folder)
        except (InputError, OSError) as error:
            self.about.setText(explain(error))

    def choose_among(self, fingerprints: Container[str]) -> None:
        """Turn to the latest of these models, if any is listed."""
        for index in range(self.combo.count()):
            with suppress(InputError):
                if about_model(self.combo.itemData(index))[0] in fingerprints:
                    self.combo.setCurrentIndex(index)
                    return self._describe()

    def _browse(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Open a model's folder"):
            self.open(Path(folder))

    def _refresh(self) -> None:
        self.combo.clear()
        add_folders(self.combo, known_models())
        self._describe()

    def _describe(self) -> None:
        folder = self.combo.currentData()
        try:
            self.about.setText(
                about_model(folder)[1] if folder else "Train a model, or open a model's folder."
            )
        except InputError as error:
            self.about.setText(explain(error))


def about_model(folder: Path) -> tuple[str, str]:
    """Return a model's fingerprint, and in short what it is. Loading it would import torch."""
    try:
        facts = json.loads((folder / "model.json").read_bytes())
        check_format(facts["format"], folder)
        figures = facts["held_out"]
        corrected = figures.get("corrected", 0)
        return facts["fingerprint"], (
            f"{facts['settings']['method']} for {', '.join(facts['classes'])}\n"
            f"AUC {with_interval(figures['auc'])} on {figures['patients']} held-out patients"
            + f", with {counted(corrected, 'corrected label')}"
            * bool(corrected)
        )
    except (OSError, json.JSONDecodeError, UnicodeDecodeError, LookupError, TypeError) as error:
        raise InputError(f"{folder} is not a model's folder: it has no sound model.json.") from error
