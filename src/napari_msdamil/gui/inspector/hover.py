"""What the result says of the point under the mouse."""

import numpy as np
from napari import Viewer
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QSizePolicy

from napari_msdamil.core.maps import Map
from napari_msdamil.exports.colours import MASK_NAMES
from napari_msdamil.gui.common.controls import tip
from napari_msdamil.gui.layers import slides as layers
from napari_msdamil.gui.layers.display import EVIDENCE, View, kinds_of
from napari_msdamil.slides.slide import Slide
from napari_msdamil.slides.spots import magnification
from napari_msdamil.storage.results.result import Result

HINT = "Point at the slide to read its attention,\nevidence and compartment."


class HoverText(QLabel):
    """Reads the stored values, whatever is done to the picture. It always has two lines."""

    def __init__(self, viewer: Viewer) -> None:
        super().__init__(HINT)
        self._viewer = viewer
        self._case: tuple[Slide, Result, View] | None = None
        self._weights: dict[float, Map] = {}
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setToolTip(
            tip("The patch's share of the slide's attention, and its log-odds: above 0 for, below 0 against.")
        )
        viewer.cursor.events.position.connect(self._read)

    def show_view(self, slide: Slide, result: Result, view: View) -> None:
        name = view.name or result.main_output
        self._case = slide, result, View(EVIDENCE, name, member=view.member)
        self._weights = view.score(result).weights if result.attends else {}

    def forget(self) -> None:
        self._case = None
        self._weights = {}
        self.setText(HINT)

    def _read(self) -> None:
        if self._case is None:
            return
        slide, result, view = self._case
        base = layers.slide_layer(self._viewer, slide)
        point = self._viewer.cursor.position[-2:]
        if base is None or not base.visible or len(point) < 2:
            return self.setText(HINT)
        evidence = view.maps(result) if View(EVIDENCE, view.name) in kinds_of(result) else {}
        parts = (("Attention", self._weights, _share), (f"For {view.name}", evidence, "{:+.1f}".format))
        lines = [
            f"{title}: " + ", ".join(f"{magnification(scale)} {shown(value)}" for scale, value in values)
            for title, maps, shown in parts
            if (values := _values_at(maps, point))
        ]
        if compartment := self._compartment(slide, point):
            lines[:1] = [" · ".join([compartment.capitalize(), *lines[:1]])]
        self.setText("\n".join([*lines, ""][:2]) if lines else HINT)

    def _compartment(self, slide: Slide, point: tuple[float, ...]) -> str:
        """Ask the layer, which also holds a mask that Segment made after the result."""
        if (layer := layers.find_map(self._viewer, slide, layers.MASK)) is None:
            return ""
        return MASK_NAMES.get(int(layers.map_of(layer).at(*point)), "")


def _values_at(maps: dict[float, Map], point: tuple[float, ...]) -> list[tuple[float, float]]:
    values = ((scale, float(each.at(*point))) for scale, each in maps.items())
    return [(scale, value) for scale, value in values if np.isfinite(value)]


def _share(share: float) -> str:
    """On a large slide most patches have a very small share."""
    return "<0.001%" if share < 1e-5 else f"{share:.1%}" if share >= 0.01 else f"{100 * share:.2g}%"
