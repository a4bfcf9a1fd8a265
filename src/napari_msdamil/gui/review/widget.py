"""The Review tab: step through a cohort's results, judge them, correct labels, retrain and export."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QCheckBox, QMessageBox, QTabWidget

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import InputError
from napari_msdamil.gui.common.controls import button, page, row, tip
from napari_msdamil.gui.common.export import ExportButton
from napari_msdamil.gui.common.library import about_model
from napari_msdamil.gui.common.tab import Tab
from napari_msdamil.gui.inspector.panel import Inspector
from napari_msdamil.gui.review import work
from napari_msdamil.gui.review.readers import ReaderRow, ReadersDialog
from napari_msdamil.gui.review.verdict import VerdictPanel
from napari_msdamil.gui.review.worklist import Worklist, blind_summary, summary
from napari_msdamil.gui.session import Session
from napari_msdamil.gui.table.page import TablePage
from napari_msdamil.storage.results.entry import WAITING
from napari_msdamil.storage.results.folder import ResultsFolder

NEXT_KEY, PREVIOUS_KEY = "J", "K"
MOST_OFFERED = 30
QUICK = "On large slides, look at the higher magnification only in a sample. A full run later adds the rest."
REPLACE = "This folder holds the results of another model. Replace them? Your reviews are kept."


class ReviewWidget(Tab):
    """Its worklist is the study's table, as that is sorted and filtered."""

    def __init__(self, session: Session, table: TablePage) -> None:
        super().__init__(session)
        self.table = table
        self.worklist = Worklist(session, table, self)
        self.inspector = Inspector(session, self.jobs, "Open a case to see where the model looked.")
        self.verdict = VerdictPanel(session)
        self.predict_button = button(
            "Predict all",
            "Predict the table's rows, or the selected ones. Training patients get their out-of-fold result.",
            self.predict_all,
        )
        self.quick = QCheckBox("Quick", toolTip=tip(QUICK))
        self.retrain_button = button(
            "Retrain with corrections",
            "Train a new model on the labels as corrected, with the chosen model's settings.",
            lambda: self.jobs.attempt(self._retrain),
        )
        self.previous_button = button("◀", "The case before.", partial(self.worklist.step, -1), PREVIOUS_KEY)
        self.next_button = button("Next ▶", "The next case.", partial(self.worklist.step, 1), NEXT_KEY)
        self.export_button = ExportButton(self.jobs, self._exported)
        self._steppers = row(self.previous_button, self.next_button)
        self.jobs.locked = [
            row(self.predict_button, self.quick),
            row(self.retrain_button, self.export_button),
        ]
        self.tabs = QTabWidget()
        self.tabs.addTab(page(row(self.jobs.locked[0], self.worklist.order), self.worklist), "Worklist")
        self.tabs.addTab(self.inspector, "Inspect")
        self.tabs.setTabToolTip(0, tip("Every case, with the chosen model's answer."))
        self.tabs.setTabToolTip(1, tip("The open case's maps, hot spots and drawn regions."))
        self.readers = ReaderRow(session, self.verdict.finish, self._compare_readers)
        self.add(self.readers, self.tabs, self.verdict, row(self._steppers, self.jobs.locked[1]))
        self.column.setStretchFactor(self.tabs, 1)
        self.worklist.chosen.connect(self._open)
        self.worklist.changed.connect(self._update)
        table.reader.watchers.append(self)
        self.jobs.finished.connect(self._update)
        session.cases_changed.connect(self._follow_session)
        session.selection_changed.connect(self._name_rows)
        session.reader_changed.connect(self._change_reader)
        session.entry_changed.connect(self._renew)
        session.result_changed.connect(self._follow_session)
        self._change_reader()

    def predict_all(self) -> None:
        self.jobs.attempt(self._predict_all)

    def showEvent(self, event: object) -> None:
        super().showEvent(event)
        self.table.reader.start()
        self.worklist.follow()
        self._follow_session()

    def _renew(self, case: Case) -> None:
        if self.verdict.entry and self.verdict.entry.case.key == case.key:
            self.verdict.renew(self.table.reader.read_entry(case))

    def _change_reader(self) -> None:
        blind = self.session.blind
        self.tabs.setTabVisible(1, not blind)
        for part in (*self.jobs.locked, self.worklist.order):
            part.setVisible(not blind)
        self._follow_session()
        self._update()

    def _compare_readers(self) -> None:
        self.verdict.finish()
        ReadersDialog(self.session, self.worklist, self).show()

    def _follow_session(self) -> None:
        if not self.jobs.attempt(self._show_verdict):
            self.verdict.show_entry(None)

    def _show_verdict(self) -> None:
        """A verdict is only ever on a stored result that the reader can see."""
        if not ((shown := self.session.shown) and shown.case.key):
            return self.verdict.show_entry(None)
        entry = self.table.reader.read_entry(shown.case)
        labels = set(filter(None, (entry.label, *(case.label for (case,) in self.table.model.of_cases.rows))))
        classes = entry.result.task.classes if entry.result else ()
        offered = sorted({*classes, *(labels if len(labels) <= MOST_OFFERED else ())})
        self.verdict.show_entry(
            entry if shown.folder == entry.folder else replace(entry, result=None), offered
        )

    def _open(self, case: Case) -> None:
        """A note that could not be saved keeps its case open."""
        if self.verdict.finish():
            entry = self.table.reader.entry(case)
            if not self.jobs.busy:
                self.jobs.say("")
            if not self.jobs.attempt(self.table.show_case, case):
                self.verdict.show_entry(None)
            elif not (entry.result or entry.status == WAITING or self.session.blind):
                self.jobs.error.setText(f"{entry.case.slide.name} has no result: {entry.status}")

    def _require_results(self) -> ResultsFolder:
        if not self.session.cases:
            raise InputError("Add slides in Train first.")
        return self.session.require_results()

    def _predict_all(self) -> None:
        if self.jobs.busy:
            raise InputError("Wait for the running work to end, or cancel it.")
        name = self.session.require_model()
        results = self._require_results()
        library = self.session.library
        replacing = not self.session.study and bool(
            results.models() - {about_model(library.model_folder(name))[0]}
        )
        if replacing and QMessageBox.question(self, "Predict all", REPLACE) != QMessageBox.StandardButton.Yes:
            return
        keys = {case.key for case in (self.session.cases if replacing else self.session.require_chosen())}
        options = {"overwrite": replacing, "quick": self.quick.isChecked()}
        job = partial(work.predict_all, library, name, results, keys, self.session.importing, **options)
        self.jobs.run(job, lambda _: self.worklist.start_over(), self._happened)
        self._update()

    def _happened(self, event: object) -> None:
        if isinstance(event, Case):
            self.session.entry_changed.emit(event)
            if self.session.shown and self.session.shown.case.key == event.key:
                self.session.load_result()

    def _retrain(self) -> None:
        name = self.session.require_model()
        job = partial(
            work.retrain, self.session.library, name, self._require_results(), self.session.importing
        )
        self.jobs.run(job, self._retrained)

    def _retrained(self, name: str) -> None:
        self.session.choose_model(name)
        self.jobs.note(f"The new model is saved as {name}. Press Predict all to see its answers.")

    def _exported(self) -> list[Path]:
        entries = map(self.table.reader.entry, self.session.chosen_cases())
        return [entry.folder for entry in entries if entry.result]

    def _name_rows(self) -> None:
        self.predict_button.setText(f"Predict {self.session.chosen_count_text()}")

    def _update(self) -> None:
        entries = self.worklist.entries
        self._name_rows()
        self.predict_button.setEnabled(bool(entries))
        reader = self.session.reader
        advise = bool(self.session.model) and not self.jobs.busy
        counts = (
            blind_summary(entries, reader) if self.session.blind else summary(entries, reader, advise=advise)
        )
        hidden = len(self.table.model.of_cases.rows) - len(entries)
        self.worklist.counts.setText(
            counts * bool(entries or not hidden) + f" The filter hides {hidden:,}." * bool(hidden)
        )
        self._steppers.setEnabled(bool(entries))
        self.retrain_button.setEnabled(any(entry.corrected for entry in self.worklist.all_entries))
        self.export_button.setEnabled(any(entry.result for entry in entries))
