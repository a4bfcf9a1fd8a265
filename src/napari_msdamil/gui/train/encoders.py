"""The list from which an encoder is picked."""

from collections.abc import Sequence
from functools import partial

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QAbstractItemView, QTreeWidget, QTreeWidgetItem, QWidget

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.progress import Progress
from napari_msdamil.encoding.table import DEFAULT, find_row
from napari_msdamil.gui.common.controls import Dialog, Text, button, row
from napari_msdamil.gui.common.job import load_torch
from napari_msdamil.gui.common.worker import JobPanel
from napari_msdamil.methods.settings import Settings

Lines = list[tuple[str, ...]]
ADVICE = "For a gated encoder, first accept its terms on huggingface.co, and log in with hf auth login."


class EncoderPicker(Dialog):
    """The facts come at once, and the time for the cohort when this machine has been timed."""

    picked = Signal(str)

    def __init__(self, parent: QWidget, cases: Sequence[Case], settings: Settings) -> None:
        super().__init__(parent, "Encoders")
        self._wanted = getattr(find_row(settings.encoder or DEFAULT), "name", None)
        self.table = QTreeWidget(rootIsDecorated=False)
        self.table.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.table.itemActivated.connect(self._pick)
        self.jobs = JobPanel()
        self.use_button = button("Use this encoder", "Train with the selected encoder.", self._pick)
        buttons = row(self.use_button, button("Close", "Keep the encoder as it is.", self.reject))
        self.add(self.table, Text(ADVICE), self.jobs, buttons)
        self.finished.connect(self.jobs.cancel)
        self.resize(860, 520)
        self.jobs.run(partial(_list, cases, settings), self.jobs.say, self._show)

    def _show(self, lines: Lines) -> None:
        if current := self.table.currentItem():
            self._wanted = current.text(0)
        self.table.clear()
        self.table.setHeaderLabels(lines[0])
        for cells in lines[1:]:
            item = QTreeWidgetItem(self.table, cells)
            if cells[0] == self._wanted:
                self.table.setCurrentItem(item)
        for column in range(len(lines[0])):
            self.table.resizeColumnToContents(column)

    def _pick(self) -> None:
        if current := self.table.currentItem():
            self.picked.emit(current.text(0))
            self.accept()


def _list(cases: Sequence[Case], settings: Settings, progress: Progress) -> str:
    """Emit the lines as they become known, and return what to say of the times."""
    from napari_msdamil.encoding.listing import listing

    progress.emit(listing())
    if not cases:
        return "Add slides to see how long each encoder takes over them."
    load_torch(progress)
    from napari_msdamil.encoding.device import describe_device
    from napari_msdamil.workflows.encoders import encoding_seconds

    progress.emit(listing(encoding_seconds(cases, settings, progress)))
    return f"The time is a rough one for encoding {len(cases):,} slides. {describe_device(settings.device)}"
