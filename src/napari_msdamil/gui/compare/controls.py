"""The parts of the Compare widget: the choice of stain, the view, and the table of scores."""

from pathlib import Path

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import (
    QCheckBox,
    QFileDialog,
    QHeaderView,
    QSlider,
    QTableWidget,
    QTableWidgetItem,
    QWidget,
)

from napari_msdamil.core.files import PathLike
from napari_msdamil.gui.common.controls import Text, button, combo, row, stack, tip
from napari_msdamil.gui.common.sources import SLIDE_FILES
from napari_msdamil.gui.compare.panes import DAB, DISAGREEMENT, IHC, LEGEND, Panes
from napari_msdamil.gui.layers.display import ONE, SCALES, Display
from napari_msdamil.gui.session import Session
from napari_msdamil.ihc.agreement.comparison import BASELINE
from napari_msdamil.ihc.agreement.measures import Agreement
from napari_msdamil.storage.results.alignment import aligned_sections

FLIP_KEY = "Q"
SIDE_BY_SIDE, OVERLAY, LINKED = range(3)


class StainChooser(QWidget):
    """Offers a case's IHC sections, those aligned before, the other open slides, and any file."""

    picked = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.paths: dict[str, Path] = {}
        self.combo = combo("The IHC section. A cohort's ihc columns and the other open slides are listed.")
        self.combo.activated.connect(self.picked)
        self.open_button = button("Open…", "Choose the file of an IHC section.", self._browse)
        stack(self, row("IHC", self.combo, self.open_button))

    @property
    def marker(self) -> str:
        return self.combo.currentText()

    def clear(self) -> None:
        self.paths.clear()
        self.combo.clear()

    def offer_known(self, session: Session) -> None:
        if shown := session.shown:
            known = [*shown.case.ihc.items()]
            aligned = aligned_sections(shown.folder).items() if shown.folder else ()
            known += [(marker, path) for marker, path in aligned if path.exists()]
            known += [("", path) for path, each in session.loose.items() if each is not shown]
            for marker, path in known:
                self.offer(path, marker)

    def offer(self, path: PathLike, marker: str = "") -> str:
        """List a file once, under a name of its own, and return that name."""
        path = Path(path).resolve()
        if path not in self.paths.values():
            name = marker or path.stem
            name = str(path) if name in self.paths else name
            self.paths[name] = path
            self.combo.addItem(name)
        return next(name for name, each in self.paths.items() if each == path)

    def choose(self, path: PathLike) -> None:
        self.combo.setCurrentText(self.offer(path))
        self.picked.emit()

    def _browse(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Open an IHC section", "", SLIDE_FILES)[0]:
            self.choose(path)


class PaneControls(QWidget):
    def __init__(self, panes: Panes, display: Display) -> None:
        super().__init__()
        self._display = display
        self._panes = panes
        self.mode = combo(
            "Two panes with one camera, the IHC over the H&E, or the IHC beside the map of each scale."
        )
        self.mode.addItems(["Side by side", "Overlay", "Beside each scale"])
        self.mode.currentIndexChanged.connect(self._mode_chosen)
        display.changed.connect(self._follow)
        self.flip_button = button(f"Flip ({FLIP_KEY})", "Flip between the H&E and the IHC.", self.flip)
        self.flip_button.setShortcut(FLIP_KEY)
        self.opacity = QSlider(Qt.Orientation.Horizontal, maximum=100, value=50)
        self.opacity.setToolTip(tip("How much of the IHC shows over the H&E."))
        self.dab = QCheckBox("DAB-positive")
        self.disagreement = QCheckBox("Disagreement")
        self.dab.setToolTip(tip("Mark in green what counts as DAB-positive."))
        self.disagreement.setToolTip(
            tip("Mark the squares where the map selected in the table and DAB differ.")
        )
        self._legend = Text()
        self._opacity_row = row("IHC opacity", self.opacity)
        boxes = row("Show", self.dab, self.disagreement)
        stack(self, row("View", self.mode, self.flip_button), self._opacity_row, boxes, self._legend)
        for signal in (self.mode.currentIndexChanged, self.opacity.valueChanged):
            signal.connect(self.apply)
        for box in (self.dab, self.disagreement):
            box.toggled.connect(self.apply)
        self._opacity_row.hide()

    def flip(self) -> None:
        shown = self.mode.currentIndex() == OVERLAY and self.opacity.value() > 50
        self.opacity.setValue(0 if shown else 100)
        self.mode.setCurrentIndex(OVERLAY)

    def _mode_chosen(self, mode: int) -> None:
        if (mode == LINKED) != (self._display.panes != ONE):
            self._display.set(panes=SCALES if mode == LINKED else ONE)

    def _follow(self) -> None:
        if (self.mode.currentIndex() == LINKED) != (self._display.panes != ONE):
            self.mode.setCurrentIndex(SIDE_BY_SIDE if self._display.panes == ONE else LINKED)

    def apply(self) -> None:
        overlay = self.mode.currentIndex() == OVERLAY
        self._opacity_row.setVisible(overlay)
        self._legend.setText(LEGEND * self.disagreement.isChecked())
        if (ihc := self._panes.layer(IHC)) is not None:
            ihc.opacity = self.opacity.value() / 100 if overlay else 1.0
        for role, box in ((DAB, self.dab), (DISAGREEMENT, self.disagreement)):
            self._panes.set_visible(role, box.isChecked())
        self._panes.set_side_by_side(not overlay)


class ScoreTable(QTableWidget):
    """A row for each map. The selected one has its disagreement shown."""

    def __init__(self) -> None:
        super().__init__(0, 4)
        self.setHorizontalHeaderLabels(["", "Spearman", "AUC", "Dice"])
        self.setToolTip(tip("Agreement with DAB, and its 95% interval from a spatial block bootstrap."))
        self.setEditTriggers(self.EditTrigger.NoEditTriggers)
        self.setSelectionBehavior(self.SelectionBehavior.SelectRows)
        self.setSelectionMode(self.SelectionMode.SingleSelection)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(2 * self.fontMetrics().lineSpacing() + 8)
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)

    def fill(self, agreements: dict[str, Agreement]) -> None:
        selected = min(max(self.currentRow(), 0), len(agreements) - 1)
        self.setRowCount(len(agreements))
        for index, (name, agreement) in enumerate(agreements.items()):
            figures = (
                str(each).replace(" (", "\n").rstrip(")")
                for each in (agreement.spearman, agreement.auc, agreement.dice)
            )
            for column, text in enumerate(["nuclei (baseline)" if name == BASELINE else name, *figures]):
                item = QTableWidgetItem(text)
                item.setTextAlignment(Qt.AlignmentFlag.AlignCenter)
                self.setItem(index, column, item)
        self.selectRow(selected)
        self.setFixedHeight(self.horizontalHeader().sizeHint().height() + self.verticalHeader().length() + 4)
