"""The parts of the IHC tab: the choice of stain, the view, and the table of scores."""

from pathlib import Path

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import (
    QFileDialog,
    QHeaderView,
    QSlider,
    QWidget,
)

from napari_msdamil.core.files import PathLike
from napari_msdamil.gui.common.controls import button, combo, row, stack, tip
from napari_msdamil.gui.common.sources import SLIDE_FILES
from napari_msdamil.gui.common.table import TextTable
from napari_msdamil.gui.compare.layers import SectionLayers
from napari_msdamil.gui.compare.marks import MARKS
from napari_msdamil.gui.layers.display import ONE, SCALES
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
    """How the section that `marker` names stands to the H&E."""

    def __init__(self, session: Session, layers: SectionLayers) -> None:
        super().__init__()
        self._viewer = session.viewer
        self._display = session.display
        self._layers = layers
        self._marker = ""
        self.mode = combo(
            "Two panes that move together, the IHC over the H&E, or the IHC beside the map of each scale."
        )
        self.mode.addItems(["Side by side", "Overlay", "Beside each scale"])
        self.mode.currentIndexChanged.connect(self._mode_chosen)
        self._display.changed.connect(self._follow)
        self.flip_button = button(f"Flip ({FLIP_KEY})", "Flip between the H&E and the IHC.", self.flip)
        self.flip_button.setShortcut(FLIP_KEY)
        self.opacity = QSlider(Qt.Orientation.Horizontal, maximum=100, value=50)
        self.opacity.setToolTip(tip("How much of the IHC shows over the H&E."))
        self.opacity.valueChanged.connect(self._opacity_moved)
        self.mark = combo(
            "Mark on the IHC what counts as DAB-positive, or where it differs from the map selected below."
        )
        self.mark.addItems(MARKS)
        self._opacity_row = row("IHC opacity", self.opacity)
        stack(self, row("View", self.mode, self.flip_button), self._opacity_row, row("Mark", self.mark))
        self._opacity_row.hide()
        self._opacity_moved()

    def show_marker(self, marker: str) -> None:
        self._marker = marker
        self._mode_chosen()

    def flip(self) -> None:
        shown = self.mode.currentIndex() == OVERLAY and self.opacity.value() > 50
        self.opacity.setValue(0 if shown else 100)
        self.mode.setCurrentIndex(OVERLAY)

    def _opacity_moved(self) -> None:
        self._layers.set_opacity(self.opacity.value() / 100)

    def _mode_chosen(self) -> None:
        mode = self.mode.currentIndex()
        self._opacity_row.setVisible(mode == OVERLAY)
        if not self._marker:
            return self._display.set(beside="")
        if mode != OVERLAY and (active := self._viewer.layers.selection.active) is not None:
            active.mode = "pan_zoom"  # a drawing tool would ask for the canvas again
        panes = self._display.panes if self._display.panes != ONE else SCALES
        self._display.set(panes=panes if mode == LINKED else ONE, beside=self._marker * (mode != OVERLAY))

    def _follow(self) -> None:
        if self._marker:
            single = SIDE_BY_SIDE if self._display.beside else OVERLAY
            self.mode.setCurrentIndex(single if self._display.panes == ONE else LINKED)


class FigureTable(TextTable):
    """A table with two lines in a row, which is as high as its rows."""

    def __init__(self, tooltip: str) -> None:
        super().__init__(tooltip)
        self.setWordWrap(True)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.verticalHeader().setDefaultSectionSize(2 * self.fontMetrics().lineSpacing() + 6)

    def fit_rows(self, *, scrolls: bool) -> None:
        height = self.horizontalHeader().sizeHint().height() + self.verticalHeader().length() + 4
        self.setFixedHeight(height + self.horizontalScrollBar().sizeHint().height() * scrolls)


class ScoreTable(FigureTable):
    """A row for each map. The selected one is on view."""

    def __init__(self) -> None:
        super().__init__("Agreement with DAB, and its 95% interval from a spatial block bootstrap.")
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)

    def show_scores(self, agreements: dict[str, Agreement]) -> None:
        selected = min(max(self.currentRow(), 0), len(agreements) - 1)
        rows = [
            ["nuclei (baseline)" if name == BASELINE else name]
            + [str(figure).replace(" (", "\n").rstrip(")") for figure in (each.spearman, each.auc, each.dice)]
            for name, each in agreements.items()
        ]
        self.fill(["", "Spearman", "AUC", "Dice"], rows)
        self.fit_rows(scrolls=False)
        self.selectRow(selected)
