"""The legend and the overview, which lie in corners of napari's canvas."""

from collections.abc import Callable

import numpy as np
from qtpy.QtCore import QRectF, Qt
from qtpy.QtGui import QColor, QImage, QMouseEvent, QPainter, QPen
from qtpy.QtWidgets import QWidget

from napari_msdamil.core.maps import Box
from napari_msdamil.exports.drawing.overlay import Overlay
from napari_msdamil.exports.drawing.panes import Pane
from napari_msdamil.exports.drawing.window import Window
from napari_msdamil.gui.canvas.painting import EDGE, MARGIN, draw_legend, image_of, legend_size
from napari_msdamil.gui.common.controls import tip
from napari_msdamil.slides.slide import Slide

SIDE = 140
LEAST_MARK = 7


class Legend(QWidget):
    def __init__(self, canvas: QWidget) -> None:
        super().__init__(canvas)
        self.overlay: Overlay | None = None
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.hide()

    def show_overlay(self, overlay: Overlay | None) -> None:
        self.overlay = overlay
        self.setVisible(overlay is not None)
        if overlay:
            self.move(MARGIN, MARGIN)
            self.resize(
                legend_size(overlay.title, overlay, self.parentWidget().width() - 2 * MARGIN).toSize()
            )
            self.update()

    def paintEvent(self, _: object) -> None:
        if self.overlay:
            with QPainter(self) as painter:
                draw_legend(painter, QRectF(self.rect()), self.overlay.title, self.overlay)


class Overview(QWidget):
    """The whole slide with a frame around the view. It is there while much is out of view."""

    def __init__(self, canvas: QWidget, go_to: Callable[[tuple[float, float]], None]) -> None:
        super().__init__(canvas)
        self._go_to = go_to
        self._slide: Slide | None = None
        self._overlay: Overlay | None = None
        self._tissue: np.ndarray | None = None
        self._picture: QImage | None = None
        self._window = Window((0, 0), (1, 1), 1)
        self.frame = QRectF()
        self.setToolTip(tip("The whole slide, with a frame around your view. Click or drag to move there."))
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.hide()

    def show_slide(self, slide: Slide | None, overlay: Overlay | None) -> None:
        if slide is not self._slide:
            self._tissue = None
        self._slide = slide
        self._overlay = overlay
        self._picture = None
        if slide:
            height, width = np.multiply(slide.shape, slide.spacing or 1.0)
            self._window = Window.over((0, 0, height, width), 2 * SIDE)
            self.resize(*(max(1, side // 2) for side in self._window.shape[::-1]))

    def show_view(self, box: Box) -> None:
        top, left, bottom, right = np.divide(box, 2 * self._window.step)
        self.frame = QRectF(left, top, right - left, bottom - top)
        seen = self.frame & QRectF(self.rect())
        self.setVisible(
            bool(self._slide) and seen.width() * seen.height() < 0.6 * self.width() * self.height()
        )
        self.move(MARGIN, self.parentWidget().height() - self.height() - MARGIN)
        self.update()

    def paintEvent(self, _: object) -> None:
        if self._slide is None:
            return
        if self._tissue is None:
            self._tissue = self._window.read(self._slide)
        if self._picture is None:
            pane = Pane("", overlay=self._overlay)
            self._picture = image_of(pane.pixels(self._slide, self._window, self._tissue))
        grow = max(0, LEAST_MARK - min(self.frame.width(), self.frame.height())) / 2
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.drawImage(self.rect(), self._picture)
            painter.setPen(EDGE)
            painter.drawRect(self.rect().adjusted(0, 0, -1, -1))
            for colour, width in (("white", 4), ("black", 2)):
                painter.setPen(QPen(QColor(colour), width))
                painter.drawRect(self.frame.adjusted(-grow, -grow, grow, grow))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        place = event.position()
        self._go_to((2 * place.y() * self._window.step, 2 * place.x() * self._window.step))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        event.accept()  # or napari's canvas would take it for a click of its own
