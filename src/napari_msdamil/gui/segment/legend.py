"""The colours of a mask, with the area of each and the tumor-stroma ratio."""

from dataclasses import astuple

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QGridLayout, QLabel, QWidget

from napari_msdamil.exports.colours import MASK_COLOURS, MASK_NAMES
from napari_msdamil.gui.common.controls import tip
from napari_msdamil.segmentation.measures import TOO_LITTLE, Areas

UNKNOWN = "–"


class AreaLegend(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.areas = {each: QLabel(UNKNOWN) for each in MASK_NAMES}
        self.ratio = QLabel(UNKNOWN)
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setColumnStretch(1, 1)
        for line, (each, name) in enumerate(MASK_NAMES.items()):
            swatch = QLabel()
            swatch.setFixedSize(14, 14)
            swatch.setStyleSheet(f"background-color: {MASK_COLOURS[each]}")
            grid.addWidget(swatch, line, 0)
            grid.addWidget(QLabel(name.capitalize()), line, 1)
            grid.addWidget(self.areas[each], line, 2, Qt.AlignmentFlag.AlignRight)
        grid.addWidget(QLabel("Tumor-stroma ratio, T / (T + S)"), len(MASK_NAMES), 0, 1, 2)
        grid.addWidget(self.ratio, len(MASK_NAMES), 2, Qt.AlignmentFlag.AlignRight)
        self.ratio.setToolTip(
            tip(f"Tumor's share of the area that is tumor or stroma. There is none with {TOO_LITTLE}.")
        )

    def show_areas(self, areas: Areas | None) -> None:
        for index, label in enumerate(self.areas.values()):
            label.setText(UNKNOWN if areas is None else f"{astuple(areas)[index]:.3f} mm²")
        if areas is None:
            self.ratio.setText(UNKNOWN)
        else:
            self.ratio.setText("too little tumor" if areas.ratio is None else f"{areas.ratio:.2f}")
