"""The Export button."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtWidgets import QFileDialog, QMenu, QPushButton

from napari_msdamil.core.progress import Progress
from napari_msdamil.gui.common.controls import counted, reveal, tip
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
        for title, only in CHOICES.items():
            menu.addAction(title).setData(only)
        menu.addSeparator()
        self._reveal = menu.addAction("Open the last export's folder")
        self._reveal.setEnabled(False)
        menu.triggered.connect(self._chosen)

    def _chosen(self, action: Any) -> None:
        if action is self._reveal:
            self._jobs.attempt(reveal, self.folder)
        elif self._jobs.busy:
            self._jobs.note("Wait for the running work to end, then export.")
        elif parent := QFileDialog.getExistingDirectory(self, "Export into", str(*recent("exports")[:1])):
            add_recent("exports", Path(parent))
            out = dated(Path(parent), "export")
            self._jobs.run(
                partial(_export, list(self._results()), out, action.data()), partial(self._done, out)
            )

    def _done(self, out: Path, done: Any) -> None:
        self.folder = out
        self._reveal.setEnabled(True)
        self._jobs.note(f"Exported {counted(len(done.folders), 'case')} to {out}")


def _export(results: list[Path | Result], out: Path, only: str | None, progress: Progress) -> Any:
    from napari_msdamil.workflows.export import FORMATS, export

    return export(results, out, formats=[only] if only else FORMATS, progress=progress)
