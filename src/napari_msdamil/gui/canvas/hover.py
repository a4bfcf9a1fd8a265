"""What the result says of the point under the mouse."""

from weakref import WeakKeyDictionary

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QWidget

from napari_msdamil.core.maps import Map
from napari_msdamil.exports.colours import MASK_NAMES
from napari_msdamil.exports.drawing.overlay import FINE
from napari_msdamil.exports.drawing.views import CONTRIBUTION, EVIDENCE, View, kinds_of, mapped_name
from napari_msdamil.gui.canvas.painting import MARGIN
from napari_msdamil.gui.layers import slides as layers
from napari_msdamil.gui.session import Session
from napari_msdamil.methods.score import Score
from napari_msdamil.slides.slide import Slide
from napari_msdamil.slides.spots import magnification
from napari_msdamil.storage.results.result import Result

ABOVE_SCALE_BAR = 56
CARD = "background: rgba(255, 255, 255, 235); color: #1c2430; padding: 4px; font-size: 12px"


class HoverText(QLabel):
    """Reads the values themselves, whatever their colours. It is there while the mouse is over a map."""

    def __init__(self, canvas: QWidget, session: Session) -> None:
        super().__init__(canvas)
        self._session = session
        self._viewer = session.viewer
        self._view = View()
        self._weights: WeakKeyDictionary[Score, dict[float, Map]] = WeakKeyDictionary()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.setStyleSheet(CARD)
        self.hide()
        self._viewer.cursor.events.position.connect(self._read)

    def show_view(self, view: View) -> None:
        self._view = view
        self.hide()

    def _read(self) -> None:
        shown = self._session.shown
        point = self._viewer.cursor.position[-2:]
        lines = (
            self._lines(shown.slide, shown.result, point) if shown and shown.result and len(point) > 1 else []
        )
        self.setText("\n".join(lines))
        self.adjustSize()
        canvas = self.parentWidget()
        self.move(canvas.width() - self.width() - MARGIN, canvas.height() - self.height() - ABOVE_SCALE_BAR)
        self.setVisible(bool(lines))

    def _lines(self, slide: Slide, result: Result, point: tuple[float, ...]) -> list[str]:
        display = self._session.display
        member = self._view.member * (self._view.member in result.members)
        name = self._view.name if self._view.name in result.probabilities else mapped_name(result)
        view = View(EVIDENCE, name, member=member)
        if (score := view.score(result)) not in self._weights:
            self._weights[score] = score.weights if result.attends else {}
        evidence = {}
        if View(EVIDENCE, name) in kinds_of(result):
            evidence = view.maps(display.refined.get(result, result), fine=display.style.look == FINE)
        parts = [("Attention", self._weights[score], _share), (f"For {name}", evidence, "{:+.1f}".format)]
        if self._view.kind == CONTRIBUTION and self._view.is_in(result):
            parts.append(("Contribution", self._view.maps(result, fine=False), "{:+.2g}".format))
        lines = [
            f"{title}: " + ", ".join(f"{magnification(scale)} {shown(value)}" for scale, value in values)
            for title, maps, shown in parts
            if (values := _values_at(maps, point))
        ]
        if compartment := self._compartment(slide, point):
            lines[:1] = [" · ".join([compartment.capitalize(), *lines[:1]])]
        return lines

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
