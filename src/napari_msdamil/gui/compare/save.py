"""The buttons that save a comparison: its figure, table and nuclei."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QWidget

from napari_msdamil.core.errors import InputError
from napari_msdamil.exports.nuclei import write_nuclei
from napari_msdamil.gui.common.controls import button, row, stack
from napari_msdamil.gui.common.worker import JobPanel
from napari_msdamil.gui.compare.state import Compared
from napari_msdamil.gui.inspector.figure import SUFFIXES, save_as
from napari_msdamil.gui.layers.display import Display
from napari_msdamil.ihc.counting.fields import NUCLEAR


class SaveButtons(QWidget):
    def __init__(
        self,
        jobs: JobPanel,
        display: Display,
        state: Callable[[], Compared | None],
        marker: Callable[[], str],
    ) -> None:
        super().__init__()
        self._jobs = jobs
        self._display = display
        self._state = state
        self._marker = marker
        self.figure_button = button(
            "Figure…", "The H&E, the map at each scale and each IHC compared.", self._figure
        )
        self.table_button = button(
            "Table…", "The scores and counts of each IHC compared, and their thresholds.", self._table
        )
        self.nuclei_button = button(
            "Nuclei…", "Each nucleus of this IHC, as GeoJSON for QuPath.", partial(jobs.attempt, self._nuclei)
        )
        stack(self, row("Save", self.figure_button, self.table_button, self.nuclei_button))

    def _figure(self) -> None:
        self._save_file("figure", SUFFIXES, partial(Compared.save_figure, style=self._display.style))

    def _table(self) -> None:
        self._save_file("table", (".csv", ".tsv", ".xlsx"), Compared.save_table)

    def _nuclei(self) -> None:
        count = state.counts.get(self._marker()) if (state := self._state()) else None
        if not (count and count.fields.kind == NUCLEAR and count.done == 1):
            raise InputError("Count the nuclei of this section to the end first.")
        stem = f"{count.fields.section.slide.path.stem}-nuclei"
        save_as(self, self._jobs, "nuclei", stem, (".geojson",), partial(write_nuclei, count=count))

    def _save_file(
        self, kind: str, suffixes: tuple[str, ...], write: Callable[[Compared, Path], None]
    ) -> None:
        if state := self._state():
            save_as(
                self, self._jobs, kind, f"{state.shown.slide.path.stem}-ihc", suffixes, partial(write, state)
            )
