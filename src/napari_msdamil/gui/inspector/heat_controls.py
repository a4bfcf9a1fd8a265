"""The controls of a window's `Display`: which heatmap is shown, and how it is drawn."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import QCheckBox, QComboBox, QLabel, QPushButton, QSizePolicy, QSlider, QWidget

from napari_msdamil.exports.drawing.overlay import LOOKS
from napari_msdamil.exports.drawing.views import (
    ATTENTION,
    CONTRIBUTION,
    EVIDENCE,
    MASK,
    NOTHING,
    View,
    kinds_of,
    mapped_name,
)
from napari_msdamil.gui.canvas.hide_key import HIDE_KEY
from napari_msdamil.gui.common.controls import button, combo, row, stack, tip
from napari_msdamil.gui.layers.display import KINDS, ONE, SCALES, Display
from napari_msdamil.slides.spots import magnification
from napari_msdamil.storage.results.result import Result

BUTTONS = {
    ATTENTION: ("Attention", "Each patch's weight. Every slide has some, so it does not mean disease."),
    CONTRIBUTION: ("Contribution", "Weight times evidence. These add up to the answer."),
    EVIDENCE: ("Evidence", "How strongly the tissue speaks for or against a class, alike on all slides."),
    MASK: ("Mask", "Tumor and stroma."),
    NOTHING: ("H&&E", f"The slide alone. Holding {HIDE_KEY} shows it for a moment."),
}
CHOSEN = (
    "QPushButton { padding: 4px 2px; min-width: 0 } QPushButton:checked { background: #2a6fc9; color: white }"
)


class MapChooser(QWidget):
    """The kind of map, its class, its scale, an ensemble's member, and what stands side by side.

    The owner places `figure_button`.
    """

    def __init__(self, display: Display, save_figure: Callable[[], object]) -> None:
        super().__init__()
        self._display = display
        self.kinds = {kind: self._toggle(*words, kind=kind) for kind, words in BUTTONS.items()}
        self.names = combo("The class that the contributions and the evidence are for.")
        self.scales = combo("The magnification of the patches.")
        self.members = combo("The ensemble as a whole, or one of its members.")
        self.panes = combo(
            "One map, or linked panes: this map at each scale, or each kind of map. "
            "An IHC section that you have compared gets a pane too."
        )
        self.panes.addItems([ONE, SCALES, KINDS])
        self.figure_button = button(
            "Save figure…", "The whole slide or this view, as PNG, PDF or SVG.", save_figure
        )
        for each in (self.names, self.scales, self.members, self.panes):
            each.setMinimumContentsLength(3)
        second = row(self.names, self.scales, self.members, self.panes)
        for index, stretch in enumerate((4, 2, 3, 3)):
            second.layout().setStretch(index, stretch)
        stack(self, row(*self.kinds.values()), second)
        self.setStyleSheet(CHOSEN)
        self.names.activated.connect(self._choose_class)
        self.scales.activated.connect(lambda: self._choose(scale=self.scales.currentData()))
        self.members.activated.connect(lambda: self._choose(member=self.members.currentData()))
        self.panes.textActivated.connect(lambda text: display.set(panes=text))

    def show_view(self, result: Result, view: View, *, has_mask: bool) -> None:
        kinds = kinds_of(result)
        has = {NOTHING, *(each.kind for each in kinds), *[MASK] * has_mask}
        for kind, each in self.kinds.items():
            each.setVisible(kind in has)
            each.setChecked(kind == view.kind)
        wanted = self._display.wanted
        names = [(f"for {each.name}", each.name) for each in kinds if each.kind == EVIDENCE]
        _fill(
            self.names,
            names,
            view.name or (wanted.name if View(EVIDENCE, wanted.name) in kinds else mapped_name(result)),
        )
        scales = [(magnification(each), each) for each in sorted(result.attention)]
        _fill(self.scales, scales, view.scale or wanted.scale)
        _fill(self.members, [("ensemble", ""), *((each, each) for each in result.members)], view.member)
        self.panes.setCurrentText(self._display.panes)
        self.names.setVisible(bool(names))
        self.scales.setVisible(len(scales) > 1)
        self.scales.setEnabled(self._display.panes != SCALES)
        self.members.setVisible(len(result.members) > 1)

    def _toggle(self, text: str, tooltip: str, kind: str) -> QPushButton:
        made = button(text, tooltip, partial(self._choose, kind=kind))
        made.setCheckable(True)
        made.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        return made

    def _choose_class(self) -> None:
        kind = CONTRIBUTION if self._display.wanted.kind == CONTRIBUTION else EVIDENCE
        self._choose(kind=kind, name=self.names.currentData())

    def _choose(self, **fields: Any) -> None:
        self._display.set(wanted=replace(self._display.wanted, **fields))


class HeatControls(QWidget):
    def __init__(self, display: Display) -> None:
        super().__init__()
        self._display = display
        self.opacity = self._slider("opacity", 0, "How much the strongest values hide the tissue.")
        self.top = self._slider(
            "top", 1, "Colour only this share of the tissue: the most attended, or the strongest evidence."
        )
        self.look = combo(
            "Fine maps; one value for each whole patch; or the paper's display of attention, in blue to red "
            "and stretched within bags of 100 patches."
        )
        self.look.activated.connect(lambda: display.set(look=self.look.currentData()))
        self.own_range = self._box(
            "own_range", "Own range", "Stretch the colours over each scale's own values."
        )
        self.outlines = self._box(
            "outlines", "Outlines up close", "At cell level, draw outlines and keep the nuclei's colours."
        )
        self._figures = QLabel(), QLabel()
        for figure in self._figures:
            figure.setFixedWidth(38)
        sliders = row("Opacity", self.opacity, self._figures[0], "Top", self.top, self._figures[1])
        look = row("Look", self.look, self.own_range)
        stack(self, sliders, look, row(self.outlines, f"Hold {HIDE_KEY} to hide the map")).addStretch()
        self.layout().setContentsMargins(4, 6, 4, 4)
        display.changed.connect(self._follow)
        self._follow()

    def _slider(self, name: str, least: int, tooltip: str) -> QSlider:
        slider = QSlider(Qt.Orientation.Horizontal, minimum=least, maximum=100, toolTip=tip(tooltip))
        slider.valueChanged.connect(lambda value: self._display.set(**{name: value}))
        return slider

    def _box(self, name: str, text: str, tooltip: str) -> QCheckBox:
        box = QCheckBox(text, toolTip=tip(tooltip))
        box.clicked.connect(lambda checked: self._display.set(**{name: checked}))
        return box

    def _follow(self) -> None:
        style = self._display.style
        sliders = zip((self.opacity, self.top), self._figures, (style.opacity, style.top), strict=True)
        for slider, figure, value in sliders:
            with QSignalBlocker(slider):
                slider.setValue(int(value))
            figure.setText(f"{value}%")
        _fill(self.look, [(title, name) for name, title in LOOKS.items()], style.look)
        self.own_range.setChecked(bool(style.own_range))
        self.outlines.setChecked(bool(style.outlines))


def _fill(box: QComboBox, entries: Sequence[tuple[str, object]], chosen: object) -> None:
    box.clear()
    for title, value in entries:
        box.addItem(title, value)
    box.setCurrentIndex(next((index for index, each in enumerate(entries) if each[1] == chosen), 0))
