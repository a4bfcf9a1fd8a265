"""The worklist as the model of a table view."""

from collections.abc import Callable
from typing import Any

import numpy as np
from qtpy.QtCore import QModelIndex, Qt
from qtpy.QtGui import QColor, QImage

from napari_msdamil.cohort.names import patient_key
from napari_msdamil.cohort.tcga import shortened
from napari_msdamil.core.keys import digest
from napari_msdamil.exports.wording import patient_headline, readings, short_answer
from napari_msdamil.gui.common.controls import counted, tip
from napari_msdamil.gui.common.previews import Previews
from napari_msdamil.gui.common.table import Role, RowModel
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.results.entry import WAITING, Entry

TITLES = (
    ("Slide", "The slide and its patient. Point at a row for its details."),
    ("Label → model", "The label, with * if corrected, over the prediction. Red where they differ."),
    ("%", "Confidence: the probability of the predicted class."),
    ("!", "Unfamiliar: the slide is unlike those that the model was trained on."),
    ("IHC", "Spearman's correlation of the finest attention with the first marker's DAB."),
    ("✓", "Your verdict on this prediction, over those of the other readers."),
    ("Ink/blur", "The share of pen ink on the slide, over the share of its tissue that is badly blurred."),
)
WIDTHS = (98, 96, 36, 16, 38, 20, 54)
SIDE = 36
PIXELS = 2 * SIDE
"""A thumbnail has enough for a screen of twice the density."""
PREDICTION, CONFIDENCE, UNFAMILIAR, ARTEFACTS = 1, 2, 3, 6
WRONG, WARNING = QColor(230, 60, 45, 110), QColor(242, 194, 48, 150)
MARKS = {True: "✓", False: "✗"}
BAND = QColor(128, 128, 128, 60)
BY_PATIENT = "By patient"
SHUFFLED = "Shuffled"
"""For reading blind, since a table's own order often follows its labels."""


class Worklist(RowModel):
    """Sorting moves the selection with its row. Rows that change keep their place until the next sort.

    While the rows are `grouped`, every second patient's are shaded, and each shows the patient's answer.
    """

    rows: list[Entry]

    def __init__(self) -> None:
        super().__init__(TITLES)
        self.thumbnails = Previews(_thumbnail, self)
        self._blank = _square()
        self.places: dict[str, int] = {}
        """Each case's row, by its key."""
        self.grouped = False
        self.reader = ""
        self.blind = False
        self.orders: dict[str, Callable[[Entry], Any]] = {
            "Errors first": lambda each: (not each.wrong, each.error is None, -(each.error or 0)),
            "Doubt first": lambda each: (not each.result, not _unfamiliar(each), each.confidence or 0),
            "Unreviewed first": lambda each: (is_read(each, self.reader), not each.result),
            "By name": lambda each: each.case.name.casefold(),
            BY_PATIENT: lambda each: (patient_key(each.case), each.case.name.casefold()),
            SHUFFLED: lambda each: digest(each.case.key),
        }
        self._patients: dict[str, tuple[int, list[int]]] = {}
        self.modelReset.connect(self._find_places)
        self.layoutChanged.connect(self._find_places)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        if self.blind and section == PREDICTION:
            return "Your label" if role == Role.DisplayRole else None
        return super().headerData(section, orientation, role)

    def data(self, index: QModelIndex, role: int = Role.DisplayRole) -> Any:
        entry = self.rows[index.row()]
        column = index.column()
        if self.blind and role != Role.DecorationRole:
            return self._value(entry, column) if role == Role.DisplayRole else None
        if role == Role.DisplayRole and column == 0 and self.grouped:
            names = map(shortened, (entry.case.patient or "–", entry.case.slide.stem))
            return f"{' · '.join(names)}\n{self.patient_answer(entry)}"
        if role == Role.DisplayRole and column == ARTEFACTS:
            return "\n".join(f"{share:.0%}" for share in _artefacts(entry).values())
        if role == Role.DisplayRole:
            return _text(self._value(entry, column), column)
        if role == Role.DecorationRole and column == 0:
            return self.thumbnails.get(entry.case.slide) or self._blank
        if role == Role.BackgroundRole and column == PREDICTION and entry.wrong:
            return WRONG
        if role == Role.BackgroundRole and column == UNFAMILIAR and _unfamiliar(entry):
            return WARNING
        if role == Role.BackgroundRole and self.grouped and self._patient(entry)[0] % 2:
            return BAND
        return tip(_details(entry, self.patient_answer(entry))) if role == Role.ToolTipRole else None

    def patient_answer(self, entry: Entry) -> str:
        """Return the answer of all the slides of the entry's patient together."""
        results = [result for row in self._patient(entry)[1] if (result := self.rows[row].result)]
        return patient_headline(results) if results else ""

    def put(self, entry: Entry) -> None:
        if (row := self.places.get(entry.case.key)) is not None:
            self.rows[row] = entry
            self.dataChanged.emit(self.index(row, 0), self.index(row, len(TITLES) - 1))

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        if column >= 0:
            self.grouped = False
            backwards = order == Qt.SortOrder.DescendingOrder
            self.order_by(
                lambda each: (((v := self._value(each, column)) is None) != backwards, v), backwards
            )

    def order_by(self, key: Callable[[Entry], Any], backwards: bool = False) -> None:
        self.layoutAboutToBeChanged.emit()
        order = sorted(range(len(self.rows)), key=lambda row: key(self.rows[row]), reverse=backwards)
        self.rows = [self.rows[row] for row in order]
        places = {row: at for at, row in enumerate(order)}
        for old in self.persistentIndexList():
            self.changePersistentIndex(old, self.index(places[old.row()], old.column()))
        self.layoutChanged.emit()

    def _value(self, entry: Entry, column: int) -> Any:
        """Return what a cell shows, and is sorted by."""
        if not self.blind:
            return _value(entry, column, self.reader)
        return entry.review_by(self.reader).corrected if column else shortened(entry.case.slide.stem)

    def _patient(self, entry: Entry) -> tuple[int, list[int]]:
        """Return the patient's place among the patients, and their rows."""
        return self._patients.get(patient_key(entry.case), (0, []))

    def _find_places(self) -> None:
        self.places = {entry.case.key: row for row, entry in enumerate(self.rows)}
        self._patients = {}
        for row, entry in enumerate(self.rows):
            self._patients.setdefault(patient_key(entry.case), (len(self._patients), []))[1].append(row)


def is_read(entry: Entry, reader: str) -> bool:
    return bool(entry.reviews) and (reader in entry.verdicts or reader in entry.opinions)


def blind_summary(entries: list[Entry], reader: str) -> str:
    labelled = sum(bool(each.reviews and each.review_by(reader).corrected) for each in entries)
    return f"{counted(len(entries), 'slide')}, {labelled:,} labelled by you."


def summary(entries: list[Entry], reader: str = "", *, advise: bool = True) -> str:
    """Count what there is to review, and perhaps say what to do next."""
    if not entries:
        return "Add slides in Train, or open a study or a folder of results."
    results = [each.result for each in entries if each.result]
    waiting = sum(not each.result and each.status == WAITING for each in entries)
    counts = {
        "not predicted yet": waiting,
        "unlike the label": sum(each.wrong for each in entries),
        "failed": len(entries) - len(results) - waiting,
        "reviewed by you": sum(is_read(each, reader) for each in entries),
        "in dispute": sum(bool(each.reviews) and each.is_disputed and not each.settled for each in entries),
        "corrected": sum(bool(each.corrected) for each in entries),
    }
    parts = [counted(len(entries), "slide"), *(f"{n:,} {name}" for name, n in counts.items() if n)]
    text = ", ".join(parts) + "." + " Press Predict all." * bool(waiting and advise)
    text += " The model is a draft." * any(each.draft for each in results)
    return text + " The results are from several models." * (len({each.model for each in results}) > 1)


def _thumbnail(slide: Slide) -> QImage:
    return _square(slide.thumbnail(PIXELS)[0])


def _square(pixels: np.ndarray | None = None) -> QImage:
    """Return the pixels in the middle of a clear square."""
    square = np.zeros((PIXELS, PIXELS, 4), np.uint8)
    if pixels is not None:
        height, width = pixels.shape[:2]
        inside = square[(PIXELS - height) // 2 :, (PIXELS - width) // 2 :][:height, :width]
        inside[..., :3] = pixels
        inside[..., 3] = 255
    made = QImage(square.data, PIXELS, PIXELS, QImage.Format.Format_RGBA8888).copy()
    made.setDevicePixelRatio(PIXELS / SIDE)
    return made


def _unfamiliar(entry: Entry) -> bool:
    return bool(entry.result and entry.result.unfamiliar)


def _artefacts(entry: Entry) -> dict[str, float]:
    shares = {"Ink": entry.result.ink, "Blur": entry.result.blur} if entry.result else {}
    return {name: share for name, share in shares.items() if share is not None}


def _marks(entry: Entry, reader: str) -> str | None:
    others = "".join(MARKS[agrees] for name, agrees in entry.verdicts.items() if name != reader)
    own = MARKS[entry.verdicts[reader]] if reader in entry.verdicts else ""
    return f"{own or '–'}\n{others}" if others else own or None


def _value(entry: Entry, column: int, reader: str) -> Any:
    result = entry.result
    case = entry.case
    answer = short_answer(result) if result else "…" if entry.status == WAITING else "failed"
    return (
        "\n".join(map(shortened, filter(None, (case.slide.stem, case.patient)))),
        f"{entry.label or '–'}{'*' * bool(entry.corrected)}\n→ {answer}",
        entry.confidence,
        "!" if _unfamiliar(entry) else None,
        next((value for value in entry.ihc.values() if value is not None), None),
        _marks(entry, reader),
        max(_artefacts(entry).values(), default=None),
    )[column]


def _text(value: str | float | None, column: int) -> str:
    if isinstance(value, float):
        return f"{value:.2f}" if column != CONFIDENCE else ">99" if value > 0.99 else f"{100 * value:.0f}"
    return value or ""


def _details(entry: Entry, of_patient: str) -> str:
    lines = [entry.case.name, f"Patient: {entry.case.patient or 'unknown'}"]
    lines.append(
        f"Label: {entry.label or 'none'}" + f", corrected from {entry.case.label}" * bool(entry.corrected)
    )
    if entry.result:
        lines += [f"{name}: {text}" for name, text in readings(entry.result).items()]
    else:
        lines.append(entry.status)
    lines += [f"All of the patient's slides: {of_patient}"] * bool(of_patient)
    lines += [f"{name}: {share:.1%}" for name, share in _artefacts(entry).items()]
    lines += [f"Spearman with {marker}: {each:.2f}" for marker, each in entry.ihc.items() if each is not None]
    return "\n".join([*lines, entry.notes]).strip()
