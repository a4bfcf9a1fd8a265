"""Panes side by side that share napari's camera, each with the tissue under its map."""

import math
from collections.abc import Sequence

import numpy as np
from napari import Viewer
from qtpy.QtCore import QPointF, QRectF, Qt, Signal
from qtpy.QtGui import QColor, QImage, QMouseEvent, QPainter, QPen, QWheelEvent
from qtpy.QtWidgets import QWidget

from napari_msdamil.exports.drawing.panes import Pane
from napari_msdamil.exports.drawing.window import Window
from napari_msdamil.gui.canvas.painting import MARGIN, draw_legend, draw_scale_bar, image_of, legend_size
from napari_msdamil.slides.slide import Slide

GAP = 3
ARM = 9
ZOOM_A_NOTCH = 1.2
CLICK_SLACK = 4
"""Screen pixels that the mouse may move in a click. Any further, and it pans."""


class LinkedPanes(QWidget):
    """It covers the canvas. napari's own grid would need a copy of the slide's layer for every pane."""

    clicked = Signal(int, object, object)

    def __init__(self, canvas: QWidget, viewer: Viewer) -> None:
        super().__init__(canvas)
        self._viewer = viewer
        self._camera = viewer.scene.camera
        self._slide: Slide | None = None
        self.panes: Sequence[Pane] = ()
        self._drawn: tuple[Window, list[QImage]] | None = None
        self._pointer: np.ndarray | None = None  # the place on the H&E
        self._pressed = self._dragged = QPointF()
        self.setMouseTracking(True)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)
        self.hide()

    def show_panes(self, slide: Slide | None, panes: Sequence[Pane]) -> None:
        self._slide = slide
        self.panes = panes
        self._drawn = None
        self.setGeometry(self.parentWidget().rect())
        self.setVisible(bool(slide and panes))
        self.update()

    @property
    def places(self) -> list[QRectF]:
        """The rectangle of each pane, in as many columns as show the slide largest."""
        count = len(self.panes)

        def size(columns: int) -> tuple[int, int]:
            across = (self.width() + GAP) // columns
            down = (self.height() + GAP) // math.ceil(count / columns)
            return max(1, across - GAP), max(1, down - GAP)

        columns = max(
            range(count, 0, -1), key=lambda each: self._fit(*size(each)) * (1 + 0.5 * (each == count))
        )
        width, height = size(columns)
        corners = (divmod(index, columns) for index in range(count))
        return [
            QRectF(column * (width + GAP), row * (height + GAP), width, height) for row, column in corners
        ]

    @property
    def zoom(self) -> float:
        """When the slide fits the canvas, it fits each pane."""
        pane = self.places[0]
        return (
            self._camera.zoom
            * self._fit(pane.width(), pane.height())
            / self._fit(self.width(), self.height())
        )

    @property
    def pane_window(self) -> Window:
        pane = self.places[0]
        density = min(self.devicePixelRatioF(), 2)
        y, x = self._camera.center[-2:] - np.array([pane.height(), pane.width()]) / 2 / self.zoom
        return Window(
            (y, x), (round(pane.height() * density), round(pane.width() * density)), 1 / self.zoom / density
        )

    def paintEvent(self, _: object) -> None:
        if not (self._slide and self.panes):
            return
        window = self.pane_window
        if self._drawn is None or self._drawn[0] != window:
            tissue = window.read(self._slide)
            self._drawn = window, [image_of(pane.pixels(self._slide, window, tissue)) for pane in self.panes]
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor("#566070"))
            for pane, picture, place in zip(self.panes, self._drawn[1], self.places, strict=True):
                painter.setClipRect(place)
                painter.drawImage(place, picture)
                size = legend_size(pane.title, pane.legend, place.width() - 2 * MARGIN)
                draw_legend(
                    painter, QRectF(place.topLeft() + QPointF(MARGIN, MARGIN), size), pane.title, pane.legend
                )
                draw_scale_bar(painter, place, self.zoom, self._slide)
            for place, cross in zip(self.places, self.crosses, strict=False):
                painter.setClipRect(place)
                _draw_cross(painter, cross)

    @property
    def crosses(self) -> list[QPointF]:
        """Where each pane shows the tissue that the mouse points at."""
        if self._pointer is None:
            return []
        window = self.pane_window
        offsets = (
            (pane.shown_at(self._pointer, window) - self._camera.center[-2:]) * self.zoom
            for pane in self.panes
        )
        return [place.center() + QPointF(x, y) for place, (y, x) in zip(self.places, offsets, strict=True)]

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed = self._dragged = event.position()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        moved = (event.position() - self._pressed).manhattanLength()
        if event.button() == Qt.MouseButton.LeftButton and moved <= CLICK_SLACK:
            self.clicked.emit(*self._under(event.position()), self.pane_window)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons():
            self._shift((self._dragged - event.position()) / self.zoom)
            self._dragged = event.position()
        index, point = self._under(event.position())
        self._pointer = self.panes[index].pointed_at(point, self.pane_window)
        self._viewer.cursor.position = tuple(self._pointer)
        self.update()

    def wheelEvent(self, event: QWheelEvent) -> None:
        """The point under the mouse stays where it is."""
        factor = ZOOM_A_NOTCH ** (event.angleDelta().y() / 120)
        y, x = (self._under(event.position())[1] - self._camera.center[-2:]) * (1 - 1 / factor)
        self._shift(QPointF(x, y))
        self._camera.zoom *= factor

    def leaveEvent(self, _: object) -> None:
        self._pointer = None
        self.update()

    def _shift(self, by: QPointF) -> None:
        y, x = self._camera.center[-2:]
        self._camera.center = y + by.y(), x + by.x()

    def _under(self, point: QPointF) -> tuple[int, np.ndarray]:
        """Return the nearest pane's index, and the (y, x) in its window."""
        offsets = [point - place.center() for place in self.places]
        offset = min(offsets, key=QPointF.manhattanLength)
        return offsets.index(offset), self._camera.center[-2:] + np.array(
            [offset.y(), offset.x()]
        ) / self.zoom

    def _fit(self, width: float, height: float) -> float:
        rows, columns = self._slide.shape if self._slide else (1, 1)
        return min(width / columns, height / rows)


def _draw_cross(painter: QPainter, middle: QPointF) -> None:
    for colour, width in (("white", 3), ("black", 1)):
        painter.setPen(QPen(QColor(colour), width))
        for arm in (QPointF(ARM, 0), QPointF(0, ARM)):
            painter.drawLine(middle - arm, middle + arm)
