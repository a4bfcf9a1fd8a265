"""The buttons that save a comparison: its figure, its table, and the result with its alignments."""

from collections.abc import Callable
from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QWidget

from napari_msdamil.core.files import refuse_existing
from napari_msdamil.core.progress import Progress
from napari_msdamil.gui.common.controls import button, row, stack
from napari_msdamil.gui.common.worker import JobPanel
from napari_msdamil.gui.compare.state import Compared


class SaveButtons(QWidget):
    def __init__(self, jobs: JobPanel, state: Callable[[], Compared | None]) -> None:
        super().__init__()
        self._jobs = jobs
        self._state = state
        self.figure_button = button(
            "Figure…", "The H&E, attention at each scale and each IHC compared.", self._figure
        )
        self.table_button = button(
            "Table…", "The scores of each IHC compared, and their thresholds.", self._table
        )
        self.result_button = button("Result…", "The slide's result, with its alignments.", self._result)
        stack(self, row("Save", self.figure_button, self.table_button, self.result_button))

    def _figure(self) -> None:
        self._save_file("figure", (".png", ".pdf", ".svg", ".tif"), Compared.save_figure)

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
        if (state := self._state()) is None:
            return
        name = f"{state.shown.slide.path.stem}-ihc{suffixes[0]}"
        kinds = " ".join(f"*{each}" for each in suffixes)
        chosen = QFileDialog.getSaveFileName(self, f"Save the {kind}", name, f"{kind.title()}s ({kinds})")[0]

        def work(progress: Progress) -> Path:
            path = Path(chosen)
            if path.suffix.lower() not in suffixes:
                path = Path(chosen + suffixes[0])
                refuse_existing(path)  # the dialog asked about another name
            write(state, path)
            return path

        if chosen:
            self._jobs.run(work, self._saved)

    def _saved(self, path: Path) -> None:
        self._jobs.say(f"Saved {path}")
