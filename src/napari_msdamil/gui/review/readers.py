"""Who is reading, and the window in which the readers are compared and their disagreements settled."""

from collections.abc import Callable

from qtpy.QtWidgets import QCheckBox, QLineEdit, QWidget

from napari_msdamil.cohort.tcga import shortened
from napari_msdamil.gui.common.controls import Dialog, Text, button, combo, counted, row, stack, tip
from napari_msdamil.gui.common.table import TextTable
from napari_msdamil.gui.common.worker import JobPanel
from napari_msdamil.gui.review.worklist import Worklist
from napari_msdamil.gui.session import Session
from napari_msdamil.storage.results.entry import Entry
from napari_msdamil.workflows.review.readers import NO_PAIRS, compared

BLIND = "Hide the model, the given labels and the other readers. Labels that you give change no case's label."


class ReaderRow(QWidget):
    """`before` is called before the reader changes, to save what they have typed."""

    def __init__(self, session: Session, before: Callable[[], object], compare: Callable[[], object]) -> None:
        super().__init__()
        self._session = session
        self._before = before
        self.name = QLineEdit()
        self.name.setToolTip(tip("Your name. Each reader has their own verdicts, labels and notes."))
        self.blind = QCheckBox("Blind")
        self.blind.setToolTip(tip(BLIND))
        self.compare_button = button(
            "Readers…", "Their agreement, and the slides on which they differ.", compare
        )
        stack(self, row("Reader", self.name, self.blind, self.compare_button))
        self.name.editingFinished.connect(self._enter)
        self.name.returnPressed.connect(self.name.clearFocus)
        self.blind.clicked.connect(self._enter)
        session.reader_changed.connect(self._show)
        self._show()

    def _enter(self) -> None:
        if (self.name.text(), self.blind.isChecked()) != (self._session.reader, self._session.blind):
            self._before()
            self._session.set_reader(self.name.text(), self.blind.isChecked())

    def _show(self) -> None:
        self.name.setText(self._session.reader)
        self.blind.setChecked(self._session.blind)
        self.compare_button.setEnabled(not self._session.blind)


class ReadersDialog(Dialog):
    """It stays open beside the viewer, which shows the slide that is clicked."""

    def __init__(self, session: Session, worklist: Worklist, parent: QWidget) -> None:
        super().__init__(parent, "Readers", [session.cohort_opened, session.reader_changed])
        self._session = session
        self._worklist = worklist
        self.pairs = TextTable("Cohen's kappa: 1 is full agreement, and 0 is no more than by chance.")
        self.notes = Text()
        self.caption = Text()
        self.slides = TextTable("Click a slide to open it, and choose its final label below.")
        self.label = combo("The label that training and all figures use from now on.")
        self.label.setEditable(True)
        self.label.setCompleter(None)
        self.settle_button = button(
            "Set", "Make this the final label. Each reader's own stays.", self._settle
        )
        self._settling = row("Final label", self.label, self.settle_button)
        self.jobs = JobPanel()
        self.add(self.pairs, self.notes, self.caption, self.slides, self._settling, self.jobs)
        self.slides.itemSelectionChanged.connect(self._open_slide)
        self._disputed: list[Entry] = []
        worklist.changed.connect(self._fill)
        self._fill()
        self.resize(640, 440)

    def _fill(self) -> None:
        """The selection stays on its slide, unless that is settled. Then it goes on to the first open one."""
        chosen = None if self.slides.chosen is None else self._disputed[self.slides.chosen]
        comparison = compared(self._worklist.all_entries)
        pairs = comparison.table()
        self.pairs.fill(list(pairs.columns), pairs.to_numpy().tolist())
        self.pairs.fit_height()
        self.pairs.setVisible(bool(len(pairs)))
        self.notes.setText("\n".join(comparison.notes) if len(pairs) else NO_PAIRS)
        self._disputed = comparison.disputed
        table = comparison.disagreements()
        rows = table.fillna("").to_numpy().tolist()
        names = [shortened(each.case.slide.name) for each in self._disputed]
        header = ["Slide", "Given label", *table.columns[2:-1], "Final label"]
        self.slides.fill(header, [(name, *cells[1:]) for name, cells in zip(names, rows, strict=True)])
        unsettled = [each.case.key for each in self._disputed if not each.settled]
        self.caption.setText(f"{counted(len(rows), 'disagreement')}, {len(unsettled):,} of them not settled.")
        self._settling.setEnabled(False)
        if chosen and unsettled:
            self.slides.selectRow(unsettled.index(chosen.case.key) if chosen.case.key in unsettled else 0)

    def _open_slide(self) -> None:
        if self.slides.chosen is None:
            return
        entry = self._disputed[self.slides.chosen]
        self.label.clear()
        self.label.addItems(
            list(dict.fromkeys(filter(None, (entry.label, entry.case.label, *entry.opinions.values()))))
        )
        self._settling.setEnabled(True)
        if not (self._session.shown and self._session.shown.case.key == entry.case.key):
            self.jobs.say("")
            self.jobs.attempt(self._session.show_case, entry.case)

    def _settle(self) -> None:
        case = self._disputed[self.slides.currentRow()].case
        self.jobs.say("")
        self.jobs.attempt(self._session.cohort.set_final_label, case, self.label.currentText())
        self._session.catch_up()
