"""The controls of a window's `Display`: which heatmap is shown, its legend, and how it is drawn."""

from collections.abc import Sequence
from dataclasses import replace
from html import escape
from typing import Any

import numpy as np
from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtGui import QImage, QPixmap
from qtpy.QtWidgets import QCheckBox, QComboBox, QLabel, QSlider, QWidget

from napari_msdamil.exports.colours import MASK_COLOURS, MASK_NAMES
from napari_msdamil.gui.common.controls import combo, row, stack, tip
from napari_msdamil.gui.layers.display import (
    ATTENTION,
    COLOURS,
    EVIDENCE,
    MASK,
    NOTHING,
    Display,
    View,
    kinds_of,
)
from napari_msdamil.slides.spots import magnification
from napari_msdamil.storage.results.result import Result

ENDS = {ATTENTION: ("least", "most attended"), EVIDENCE: ("against", "for")}


class MapChooser(QWidget):
    """The kind of map, its scale and, for an ensemble, its member, above a legend."""

    def __init__(self, display: Display) -> None:
        super().__init__()
        self._display = display
        self.kinds = combo(
            "Attention is where the model looked; every slide has some. "
            "Evidence is what it concluded there: how strongly a patch alone speaks for or against a class."
        )
        self.scales = QComboBox()
        self.members = QComboBox()
        self.scales.setToolTip(tip("The magnification of the patches."))
        self.members.setToolTip(tip("The ensemble as a whole, or one of its members."))
        self.low = QLabel()
        self.bar = QLabel()
        self.high = QLabel()
        self.bar.setScaledContents(True)
        self.bar.setFixedHeight(10)
        self.bar.setToolTip(tip("Attention spans this slide's own range. Evidence is alike on all slides."))
        legend = row(self.low, self.bar, self.high)
        legend.layout().setStretch(1, 1)
        stack(self, row("Show", self.kinds, self.scales, self.members), legend)
        self.kinds.activated.connect(lambda: self._choose())
        self.scales.activated.connect(lambda: self._choose(scale=self.scales.currentData()))
        self.members.activated.connect(lambda: self._choose(member=self.members.currentData()))

    def show_view(self, result: Result, view: View, *, has_mask: bool) -> None:
        kinds = [(each.title[0].upper() + each.title[1:], each) for each in kinds_of(result)]
        kinds += [("Tumor and stroma", View(MASK))] * has_mask
        kinds += [("The slide alone", View(NOTHING))]
        fields = [(title, {"kind": each.kind, "name": each.name}) for title, each in kinds]
        _fill(self.kinds, fields, {"kind": view.kind, "name": view.name})
        _fill(self.scales, [(magnification(each), each) for each in result.attention], view.scale)
        _fill(self.members, [("ensemble", ""), *((each, each) for each in result.members)], view.member)
        self.scales.setVisible(view.kind in ENDS and len(result.attention) > 1)
        self.members.setVisible(view.kind in ENDS and len(result.members) > 1)
        self._show_legend(view)

    def _choose(self, **fields: Any) -> None:
        self._display.set(wanted=replace(self._display.wanted, **self.kinds.currentData(), **fields))

    def _show_legend(self, view: View) -> None:
        keys = (
            f"<font color='{MASK_COLOURS[at]}'>■</font> {escape(name)}" for at, name in MASK_NAMES.items()
        )
        low, high = ENDS.get(view.kind, (" &nbsp; ".join(keys) if view.kind == MASK else "", ""))
        self.low.setText(low)
        self.high.setText(
            high + f" (top {self._display.top}%)" * (view.kind in ENDS and self._display.top < 100)
        )
        self.bar.clear()
        if view.kind in ENDS:
            colours = np.uint8(self._display.style(view.role)["colormap"].map(np.linspace(0, 1, 64)) * 255)
            self.bar.setPixmap(QPixmap.fromImage(QImage(colours.data, 64, 1, QImage.Format.Format_RGBA8888)))


class HeatControls(QWidget):
    def __init__(self, display: Display) -> None:
        super().__init__()
        self._display = display
        self.opacity = self._slider("opacity", 0, "How much the heatmap hides the tissue.")
        self.top = self._slider(
            "top", 1, "Colour only this share of the patches: the most attended, or the strongest evidence."
        )
        self.colours = combo("The colours of attention. Evidence is always blue to orange.")
        self.colours.activated.connect(lambda: display.set(colours=self.colours.currentData()))
        self.smooth = self._box("smooth", "Smooth", "Blur the picture. Scores and exports stay as they are.")
        self.per_bag = self._box(
            "per_bag", "Scale within bags", "As in the paper: stretch each random bag of 100 regions to 0..1."
        )
        self._figures = QLabel(), QLabel()
        for figure in self._figures:
            figure.setFixedWidth(38)
        sliders = row("Opacity", self.opacity, self._figures[0], "Top", self.top, self._figures[1])
        stack(self, sliders, row("Colours", self.colours), row(self.smooth, self.per_bag)).addStretch()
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
        display = self._display
        sliders = zip((self.opacity, self.top), self._figures, (display.opacity, display.top), strict=True)
        for slider, figure, value in sliders:
            with QSignalBlocker(slider):
                slider.setValue(int(value))
            figure.setText(f"{value}%")
        _fill(self.colours, [(title, name) for name, title in COLOURS.items()], display.colours)
        self.smooth.setChecked(bool(display.smooth))
        self.per_bag.setChecked(bool(display.per_bag))


def _fill(box: QComboBox, entries: Sequence[tuple[str, object]], chosen: object) -> None:
    box.clear()
    for title, value in entries:
        box.addItem(title, value)
    box.setCurrentIndex(next((index for index, each in enumerate(entries) if each[1] == chosen), 0))
