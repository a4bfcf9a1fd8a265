"""The colours of a mask, with the area of each and the tumor-stroma ratios."""

from dataclasses import astuple

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QGridLayout, QLabel, QWidget

from napari_msdamil.exports.colours import BED_COLOUR, FIELD_COLOUR, MASK_COLOURS, MASK_NAMES
from napari_msdamil.gui.common.controls import Text, tip
from napari_msdamil.segmentation.measures import Measures

UNKNOWN = "–"
RIGHT = Qt.AlignmentFlag.AlignRight
RATIO = "Tumor's share of the area that is tumor or stroma: T / (T + S)."
BED = "The nests of tumor with the tissue between them. Pathologists judge the stroma there."
FIELD = "Of the round fields of 3.1 mm² that have tumor on all four sides, the one with the most stroma."


class AreaLegend(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.whole = QLabel()
        self.areas = {each: QLabel() for each in MASK_NAMES}
        self.bed_areas = {each: QLabel() for each in MASK_NAMES}
        self.ratio = QLabel()
        self.bed_ratio = QLabel()
        self.field_ratio = QLabel()
        self.no_ratio = Text()
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(2)
        grid.setHorizontalSpacing(8)
        grid.setColumnStretch(0, 1)
        rows = [
            [QLabel(), self.whole, _key("Tumor bed", "□", BED_COLOUR, BED)],
            *(
                [_key(name.capitalize(), "■", MASK_COLOURS[each]), self.areas[each], self.bed_areas[each]]
                for each, name in MASK_NAMES.items()
            ),
            [_key("Tumor-stroma ratio", "", "", RATIO), self.ratio, self.bed_ratio],
            [_key("Stroma-richest field", "○", FIELD_COLOUR, FIELD), QLabel(), self.field_ratio],
        ]
        for line, (name, *figures) in enumerate(rows):
            grid.addWidget(name, line, 0)
            for column, figure in enumerate(figures, 1):
                grid.addWidget(figure, line, column, RIGHT)
        grid.addWidget(self.no_ratio, len(rows), 0, 1, 3)
        self.show_measures(None)

    def show_measures(self, found: Measures | None, *, in_regions: bool = False) -> None:
        self.whole.setText("Regions" if in_regions else "Slide")
        columns = (found.whole, found.in_bed) if found else (None, None)
        for labels, areas in zip((self.areas, self.bed_areas), columns, strict=True):
            for index, label in enumerate(labels.values()):
                label.setText(f"{astuple(areas)[index]:.3f} mm²" if areas else UNKNOWN)
        ratios = (found.whole.ratio, found.in_bed.ratio, found.field_ratio) if found else (None,) * 3
        for label, ratio in zip((self.ratio, self.bed_ratio, self.field_ratio), ratios, strict=True):
            label.setText(UNKNOWN if ratio is None else f"{ratio:.2f}")
        self.no_ratio.setText(f"{found.no_ratio.capitalize()}." if found and found.no_ratio else "")


def _key(name: str, mark: str, colour: str, tooltip: str = "") -> QLabel:
    label = QLabel(f"<b style='color:{colour}'>{mark}</b> {name}" if mark else name)
    label.setToolTip(tooltip and tip(tooltip))
    return label
