"""The buttons that save a comparison: its figure, its table, and the result with its alignments."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QWidget

from napari_msdamil.gui.common.controls import button, row, stack
from napari_msdamil.gui.common.worker import JobPanel
from napari_msdamil.gui.compare.state import Compared
from napari_msdamil.gui.inspector.figure import SUFFIXES, save_as
from napari_msdamil.gui.layers.display import Display


class SaveButtons(QWidget):
    def __init__(self, jobs: JobPanel, display: Display, state: Callable[[], Compared | None]) -> None:
        super().__init__()
        self._jobs = jobs
        self._display = display
        self._state = state
        self.figure_button = button(
            "Figure…", "The H&E, the map at each scale and each IHC compared.", self._figure
        )
        self.table_button = button(
            "Table…", "The scores of each IHC compared, and their thresholds.", self._table
        )
        self.result_button = button("Result…", "The slide's result, with its alignments.", self._result)
        stack(self, row("Save", self.figure_button, self.table_button, self.result_button))

    def _figure(self) -> None:
        self._save_file("figure", SUFFIXES, partial(Compared.save_figure, style=self._display.style))

    def _table(self) -> None:
        self._save_file("table", (".csv", ".tsv", ".xlsx"), Compared.save_table)

    def _result(self) -> None:
        if (state := self._state()) and (
            out := QFileDialog.getExistingDirectory(self, "A folder of results")
        ):
            self._jobs.run(lambda progress: state.save_result(out), self._saved)

    def _save_file(
        self, kind: str, suffixes: tuple[str, ...], write: Callable[[Compared, Path], None]
    ) -> None:
        if state := self._state():
            save_as(
                self, self._jobs, kind, f"{state.shown.slide.path.stem}-ihc", suffixes, partial(write, state)
            )

    def _saved(self, path: Path) -> None:
        self._jobs.say(f"Saved {path}")
