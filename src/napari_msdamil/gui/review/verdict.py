"""The open case's prediction, and the reader's own verdict, label and note. Each change is saved at once."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from textwrap import shorten

from qtpy.QtCore import QSignalBlocker, QTimer
from qtpy.QtGui import QHideEvent, QWheelEvent
from qtpy.QtWidgets import QTextEdit, QWidget

from napari_msdamil.cohort.names import folded, tidy
from napari_msdamil.core.errors import InputError, explain
from napari_msdamil.exports.wording import headline, warnings_of
from napari_msdamil.gui.common.controls import ERROR_STYLE, Text, button, combo, row, stack, tip
from napari_msdamil.gui.common.history import HistoryDialog
from napari_msdamil.gui.session import Session
from napari_msdamil.storage.results.entry import VERDICTS, Entry, with_reviews
from napari_msdamil.storage.results.review import Review

AGREE_KEY, DISAGREE_KEY = "Y", "N"
TYPING_MS = 500
LONGEST_NOTE = 100
CHECKED = "QPushButton:checked {{ background: {}; color: white }}"


class VerdictPanel(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._cohort = session.cohort
        self.entry: Entry | None = None
        self._reader = session.reader
        self._seen = ""
        self.headline = Text(style="font-weight: bold")
        self.about = Text()
        self.error = Text(style=ERROR_STYLE)
        again = "Press again to withdraw that."
        self.agree = button(
            "Agree", f"The prediction is right. {again}", lambda: self._judge(True), AGREE_KEY
        )
        self.disagree = button(
            "Disagree", f"The prediction is wrong. {again}", lambda: self._judge(False), DISAGREE_KEY
        )
        for each, colour in ((self.agree, "#1b7f69"), (self.disagree, "#c0392b")):
            each.setCheckable(True)
            each.setStyleSheet(CHECKED.format(colour))
        self.label = combo("Choose or type the label that you give this slide. The table's own is kept.")
        self.label.setEditable(True)
        self.label.setInsertPolicy(self.label.InsertPolicy.NoInsert)
        self.label.setCompleter(None)
        self.label.wheelEvent = QWheelEvent.ignore  # or scrolling past it would relabel the slide
        self.note = QTextEdit(placeholderText="Note", acceptRichText=False, tabChangesFocus=True)
        self.note.setToolTip(tip("Your note on this slide. It is saved as you type."))
        self.note.setFixedHeight(2 * self.fontMetrics().lineSpacing() + 16)
        self.history_button = button(
            "History…", "Who changed what in this case, with Undo.", self._show_history
        )
        choices = row(self.agree, self.disagree, "Your label", self.label)
        stack(self, self.headline, self.about, choices, row(self.note, self.history_button), self.error)
        self.label.activated.connect(self._correct)
        self.label.lineEdit().editingFinished.connect(self._correct)
        for entered in (self.label.activated, self.label.lineEdit().returnPressed):
            entered.connect(self.label.clearFocus)  # so that the next key is a command, and no label
        self._typing = QTimer(self, singleShot=True, interval=TYPING_MS, timeout=self._write_note)
        self.note.textChanged.connect(lambda: self._typing.isActive() or self._typing.start())
        self._editors = choices, self.note
        session.cohort_opened.connect(self._lock_if_read_only)
        self.hide()

    @property
    def review(self) -> Review:
        """The reader's own."""
        return self.entry.review_by(self._reader) if self.entry else Review()

    def show_entry(self, entry: Entry | None, classes: Sequence[str] = ()) -> None:
        """`classes` are the labels to offer."""
        self.finish()
        self.entry = entry
        self._cohort = self._session.cohort
        self._reader = self._session.reader
        self.error.setText("")
        with QSignalBlocker(self.label):
            self.label.clear()
            self.label.addItems(classes)
        self._show()
        self._show_label()
        self._show_note()
        self.setVisible(entry is not None)

    def renew(self, entry: Entry) -> None:
        """Show a later state of the open case, without taking away what is being typed."""
        if self.entry and self.entry.case.key == entry.case.key:
            is_typing_label = self.label.currentText() != (self.review.corrected or "")
            self.entry = replace(entry, result=self.entry.result)
            self._show()
            if not is_typing_label:
                self._show_label()
            if self.note.toPlainText() == self._seen:
                self._show_note()

    def finish(self) -> bool:
        """Save what is typed and not yet entered. Returns whether the note is safe."""
        self._correct()
        self._write_note()
        return self.entry is None or self.note.toPlainText() == self._seen

    def hideEvent(self, event: QHideEvent) -> None:
        self.finish()
        super().hideEvent(event)

    def _show(self) -> None:
        if not (entry := self.entry):
            return
        blind = self._session.blind
        result = entry.result
        self.headline.setText(headline(result) if result else "")
        self.about.setText("" if blind else "\n".join(_remarks(entry, self._reader)).strip())
        for each, agrees in ((self.agree, True), (self.disagree, False)):
            each.setVisible(result is not None)
            each.setChecked(entry.verdicts.get(self._reader) is agrees)
        self.history_button.setVisible(not blind)
        self.label.lineEdit().setPlaceholderText("" if blind else entry.label or "")

    def _lock_if_read_only(self) -> None:
        is_read_only = self._session.cohort.is_read_only
        for editor in self._editors:
            editor.setDisabled(is_read_only)

    def _show_label(self) -> None:
        self.label.setCurrentIndex(self.label.findText(self.review.corrected or ""))
        self.label.setEditText(self.review.corrected or "")

    def _show_history(self) -> None:
        if self.entry and self.finish():
            HistoryDialog(self._session, self.entry.case, self).show()

    def _show_note(self) -> None:
        self._seen = self.review.note
        if self._seen != self.note.toPlainText():
            with QSignalBlocker(self.note):
                self.note.setPlainText(self._seen)

    def _judge(self, agrees: bool) -> None:
        if self.entry and (result := self.entry.result):
            verdict = None if self.review.verdict_on(result) is agrees else agrees
            self._save(lambda review: review.with_verdict(result, verdict))
            self._show()

    def _correct(self) -> None:
        typed = tidy(self.label.currentText())
        if self.entry is None or folded(typed) == folded(self.review.corrected or ""):
            return
        spellings = {folded(name): name for name in map(self.label.itemText, range(self.label.count()))}
        label = spellings.get(folded(typed), typed) or None
        self._save(lambda review: replace(review, corrected=label, blind=self._session.blind))
        self._show_label()

    def _write_note(self) -> None:
        note = self.note.toPlainText()
        if note != self._seen and self._save(lambda review: review.with_note(note, self._seen)):
            self._show_note()

    def _save(self, change: Callable[[Review], Review]) -> bool:
        if not (entry := self.entry):
            return False
        try:
            self._cohort.change_review(entry.case, change, self._reader)
        except (InputError, OSError) as error:
            self.error.setText(f"Not saved. {explain(error)}")
            return False
        self.entry = with_reviews(entry, self._cohort.record(entry.case))
        self.error.setText("")
        self._show()
        if self._cohort is self._session.cohort:
            self._session.catch_up()
        return True


def _remarks(entry: Entry, reader: str) -> list[str]:
    """Return a line on the case, and one for each other reader."""
    remarks = warnings_of(entry.result) if entry.result else []
    if entry.result and entry.result.out_of_fold:
        remarks.append("Out-of-fold: scored without training on this patient.")
    if entry.corrected:
        remarks.append(f"Corrected from {entry.case.label or 'no label'} to {entry.corrected}.")
        if entry.result and entry.result.task.target(entry.reviewed) is None:
            remarks.append(
                "The model has no such class." if entry.result.task.classes else "That is no number."
            )
    if entry.earlier_verdict and entry.review:
        remarks.append(f"{entry.review.name} {entry.earlier_verdict}.")
    elif entry.is_disputed and not entry.settled:
        remarks.append("In dispute: set the final label under Readers.")
    elif entry.label and entry.verdicts.get(reader) == entry.wrong:
        remarks.append("If the label is wrong, correct it.")
    others = [_said(entry, each) for each in entry.reviews if each.reviewer != reader]
    return [" ".join(remarks), *filter(None, others)]


def _said(entry: Entry, review: Review) -> str:
    verdict = VERDICTS[entry.verdicts.get(review.reviewer)]
    note = shorten(review.note, LONGEST_NOTE, placeholder="…")
    parts = [verdict and f"{verdict}s", review.corrected, note and f"“{note}”"]
    return f"{review.name}: {', '.join(filter(None, parts))}" if any(parts) else ""
