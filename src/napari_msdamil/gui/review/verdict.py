"""The open case's prediction, and the reader's verdict, correction and note. Each change is saved at once."""

from collections.abc import Callable
from dataclasses import replace

from qtpy.QtCore import QSignalBlocker, QTimer
from qtpy.QtGui import QHideEvent, QWheelEvent
from qtpy.QtWidgets import QLineEdit, QTextEdit, QWidget

from napari_msdamil.cohort.names import folded, tidy
from napari_msdamil.core.errors import InputError, explain
from napari_msdamil.exports.wording import headline, warnings_of
from napari_msdamil.gui.common.controls import ERROR_STYLE, Text, button, combo, row, stack, tip
from napari_msdamil.gui.common.library import memorise, recall
from napari_msdamil.gui.session import Session
from napari_msdamil.storage.cases.folder import CaseFolder
from napari_msdamil.storage.results.entry import Entry
from napari_msdamil.storage.results.review import Review

AGREE_KEY, DISAGREE_KEY = "Y", "N"
TYPING_MS = 200
CHECKED = "QPushButton:checked {{ background: {}; color: white }}"


class VerdictPanel(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._cohort: CaseFolder | None = None
        self.entry: Entry | None = None
        self._seen = ""
        self.headline = Text()
        self.about = Text()
        self.error = Text()
        self.headline.setStyleSheet("font-weight: bold")
        self.error.setStyleSheet(ERROR_STYLE)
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
        self.label = combo("Choose or type the right label. The original is kept beside it.")
        self.label.setEditable(True)
        self.label.setInsertPolicy(self.label.InsertPolicy.NoInsert)
        self.label.setCompleter(None)
        self.label.wheelEvent = QWheelEvent.ignore  # or scrolling past it would relabel the slide
        self.note = QTextEdit(placeholderText="Note", acceptRichText=False, tabChangesFocus=True)
        self.note.setToolTip(tip("Your note on this slide. It is saved as you type."))
        self.note.setFixedHeight(2 * self.fontMetrics().lineSpacing() + 16)
        self.reviewer = QLineEdit(str(recall("reviewer", dict).get("name", "")), placeholderText="Your name")
        self.reviewer.setToolTip(tip("Optional. It is saved with each review that you change from now on."))
        self.reviewer.setFixedWidth(90)
        self.reviewer.editingFinished.connect(lambda: memorise("reviewer", {"name": self.reviewer.text()}))
        choices = row(self.agree, self.disagree, "Label", self.label)
        stack(self, self.headline, self.about, choices, row(self.note, self.reviewer), self.error)
        self.label.activated.connect(self._correct)
        self.label.lineEdit().editingFinished.connect(self._correct)
        for entered in (self.label.activated, self.label.lineEdit().returnPressed):
            entered.connect(self.label.clearFocus)  # so that the next key is a command, and no label
        self._typing = QTimer(self, singleShot=True, interval=TYPING_MS, timeout=self._write_note)
        self.note.textChanged.connect(lambda: self._typing.isActive() or self._typing.start())
        self.hide()

    def show_entry(self, entry: Entry | None) -> None:
        self.finish()
        self.entry = entry if entry and entry.result else None
        self._cohort = self._session.cohort
        self.error.setText("")
        with QSignalBlocker(self.label):
            self.label.clear()
            if entry and entry.result:
                self.label.addItems(
                    list(dict.fromkeys(filter(None, [entry.case.label, *entry.result.task.classes])))
                )
        self._show()
        self._show_note()
        self.setVisible(self.entry is not None)

    def finish(self) -> bool:
        """Save what is typed and not yet entered. Returns whether the note is safe."""
        self._correct()
        self._write_note()
        return self.entry is None or self.note.toPlainText() == self._seen

    def hideEvent(self, event: QHideEvent) -> None:
        self.finish()
        super().hideEvent(event)

    def _show(self) -> None:
        if not ((entry := self.entry) and entry.result):
            return
        self.headline.setText(headline(entry.result))
        self.about.setText(" ".join(_remarks(entry)))
        self.agree.setChecked(entry.agrees is True)
        self.disagree.setChecked(entry.agrees is False)
        self.label.setCurrentIndex(self.label.findText(entry.label or ""))
        self.label.setEditText(entry.label or "")

    def _show_note(self) -> None:
        self._seen = self.entry.review.note if self.entry and self.entry.review else ""
        if self._seen != self.note.toPlainText():
            with QSignalBlocker(self.note):
                self.note.setPlainText(self._seen)

    def _judge(self, agrees: bool) -> None:
        if self.entry and (result := self.entry.result):
            verdict = None if self.entry.agrees is agrees else agrees
            self._save(lambda review: review.with_verdict(result, verdict))
            self.agree.setChecked(self.entry.agrees is True)
            self.disagree.setChecked(self.entry.agrees is False)

    def _correct(self) -> None:
        typed = tidy(self.label.currentText())
        if self.entry is None or folded(typed) == folded(self.entry.label or ""):
            return
        spellings = {folded(name): name for name in map(self.label.itemText, range(self.label.count()))}
        original = folded(typed) in ("", folded(self.entry.case.label or ""))
        corrected = None if original else spellings.get(folded(typed), typed)
        self._save(lambda review: replace(review, corrected=corrected))

    def _write_note(self) -> None:
        note = self.note.toPlainText()
        if note != self._seen and self._save(lambda review: review.with_note(note, self._seen)):
            self._show_note()

    def _save(self, change: Callable[[Review], Review]) -> bool:
        if not ((entry := self.entry) and self._cohort):
            return False
        try:
            review = self._cohort.change_review(entry.case, change, tidy(self.reviewer.text()))
        except (InputError, OSError) as error:
            self.error.setText(f"Not saved. {explain(error)}")
            return False
        self.entry = replace(entry, review=review)
        self.error.setText("")
        self._show()
        self._session.entry_changed.emit(entry.case)
        return True


def _remarks(entry: Entry) -> list[str]:
    remarks = warnings_of(entry.result) if entry.result else []
    if entry.result and entry.result.out_of_fold:
        remarks.append("Out-of-fold: scored without training on this patient.")
    if entry.corrected:
        remarks.append(f"Corrected from {entry.case.label or 'no label'}.")
        if entry.result and entry.result.task.target(entry.reviewed) is None:
            remarks.append(
                "The model has no such class." if entry.result.task.classes else "That is no number."
            )
    if entry.earlier_verdict:
        remarks.append(f"The reviewer {entry.earlier_verdict}.")
    elif entry.agrees is not None and entry.label and entry.agrees == entry.wrong:
        remarks.append("If the label is wrong, correct it.")
    if entry.review and entry.review.reviewer:
        remarks.append(f"Reviewed by {entry.review.reviewer}.")
    return remarks
