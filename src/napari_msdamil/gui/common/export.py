"""The Export button."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtWidgets import QFileDialog, QMenu, QPushButton, QWidget

from napari_msdamil.core.progress import Progress
from napari_msdamil.gui.common.controls import Menu, counted, fill_menu, reveal, tip
from napari_msdamil.gui.common.library import add_recent, dated, recent
from napari_msdamil.gui.common.worker import JobPanel
from napari_msdamil.storage.results.result import Result

CHOICES = {
    "Everything…": None,
    "Case reports (HTML)…": "report",
    "Maps, hot spots and masks for QuPath (GeoJSON)…": "geojson",
    "Maps (OME-Zarr)…": "maps",
    "Tables (CSV)…": "tables",
}


class ExportButton(QPushButton):
    """Exports what `results` returns into a new, dated folder, so that nothing is ever overwritten."""

    def __init__(self, jobs: JobPanel, results: Callable[[], Sequence[Path | Result]]) -> None:
        super().__init__("Export")
        self._jobs = jobs
        self._results = results
        self.folder: Path | None = None
        self.setToolTip(tip("Write one-page case reports, GeoJSON for QuPath, OME-Zarr maps and tables."))
        self.setMenu(menu := QMenu(self))
        menu.aboutToShow.connect(lambda: fill_menu(menu, self._entries()))

    def _entries(self) -> Menu:
        last = self.folder and partial(self._jobs.attempt, reveal, self.folder)
        choices = {title: partial(self._start, only) for title, only in CHOICES.items()}
        return choices | {"Open the last export's folder": last}

    def _start(self, only: str | None) -> None:
        if out := ask_export_folder(self, self._jobs, "export"):
            self._jobs.run(partial(_export, list(self._results()), out, only), partial(self._done, out))

    def _done(self, out: Path, done: Any) -> None:
        self.folder = out
        self._jobs.note(f"Exported {counted(len(done.folders), 'case')} to {out}")


def ask_export_folder(asker: QWidget, jobs: JobPanel, name: str) -> Path | None:
    """Return a new, dated folder within the one that the user chooses."""
    if jobs.busy:
        jobs.note("Wait for the running work to end, then export.")
    elif parent := QFileDialog.getExistingDirectory(asker, "Export into", str(*recent("exports")[:1])):
        add_recent("exports", Path(parent))
        return dated(Path(parent), name)
    return None


def _export(results: list[Path | Result], out: Path, only: str | None, progress: Progress) -> Any:
    from napari_msdamil.workflows.export import FORMATS, export

    return export(results, out, formats=[only] if only else FORMATS, progress=progress)
