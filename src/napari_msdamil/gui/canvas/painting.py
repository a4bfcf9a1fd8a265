"""Legends, scale bars and pictures for a `QPainter`. They lie over the slide, so they suit either theme."""

import numpy as np
from qtpy.QtCore import QPointF, QRectF, QSizeF, Qt
from qtpy.QtGui import QColor, QFont, QFontMetricsF, QImage, QPainter

from napari_msdamil.exports.drawing.overlay import Overlay
from napari_msdamil.exports.drawing.window import scale_bar
from napari_msdamil.slides.slide import Slide

PAPER, INK, EDGE = QColor(255, 255, 255, 235), QColor("#1c2430"), QColor("#8a93a0")
MARGIN, PAD, RAMP, KEY = 8, 5, 8, 14
LEAST_WIDTH = 170
LEFT, RIGHT = (
    Qt.AlignmentFlag.AlignVCenter | each for each in (Qt.AlignmentFlag.AlignLeft, Qt.AlignmentFlag.AlignRight)
)


def image_of(pixels: np.ndarray) -> QImage:
    height, width, _ = pixels.shape
    return QImage(pixels.tobytes(), width, height, 3 * width, QImage.Format.Format_RGB888).copy()


def legend_size(title: str, overlay: Overlay | None, most: float) -> QSizeF:
    metrics = QFontMetricsF(_font())
    lines = 1 if overlay is None else 1 + max(1, len(overlay.keys))
    keys = [metrics.horizontalAdvance(name) + KEY for name in overlay.keys] if overlay else []
    text = max([metrics.horizontalAdvance(title), *keys])
    width = max(text + 2 * PAD + 2, LEAST_WIDTH if overlay and not overlay.keys else 0)
    return QSizeF(
        min(width, most), 2 * PAD + lines * metrics.height() + (RAMP + 4) * bool(overlay and not overlay.keys)
    )


def draw_legend(painter: QPainter, place: QRectF, title: str, overlay: Overlay | None) -> None:
    _card(painter, place)
    metrics = QFontMetricsF(painter.font())
    line = QRectF(place.left() + PAD, place.top() + PAD, place.width() - 2 * PAD, metrics.height())
    painter.drawText(line, LEFT, metrics.elidedText(title, Qt.TextElideMode.ElideMiddle, line.width()))
    line.translate(0, line.height())
    if overlay is None:
        return
    for name, colour in overlay.keys.items():
        painter.fillRect(QRectF(line.left(), line.center().y() - 4, 9, 9), QColor(colour))
        painter.drawText(line.adjusted(KEY, 0, 0, 0), LEFT, name)
        line.translate(0, line.height())
    if not overlay.keys:
        ramp = QRectF(line.left(), line.top() + 2, line.width(), RAMP)
        painter.drawImage(ramp, image_of(overlay.ramp[None]))
        for end, side in zip(overlay.ends, (LEFT, RIGHT), strict=True):
            painter.drawText(line.translated(0, RAMP + 4), side, end)
        painter.setPen(EDGE)
        painter.drawRect(ramp)


def draw_scale_bar(painter: QPainter, pane: QRectF, zoom: float, slide: Slide) -> None:
    length, label = scale_bar(pane.width() / zoom, slide)
    metrics = QFontMetricsF(_font())
    width = max(length * zoom, metrics.horizontalAdvance(label)) + 2 * PAD
    place = QRectF(0, 0, width, metrics.height() + 2 * PAD)
    place.moveBottomRight(pane.bottomRight() - QPointF(MARGIN, MARGIN))
    _card(painter, place)
    painter.drawText(place.adjusted(0, 0, 0, -PAD), Qt.AlignmentFlag.AlignCenter, label)
    painter.fillRect(
        QRectF(place.center().x() - length * zoom / 2, place.bottom() - 7, length * zoom, 3), INK
    )


def draw_label(painter: QPainter, corner: QPointF, text: str) -> None:
    draw_legend(painter, QRectF(corner, legend_size(text, None, np.inf)), text, None)


def _card(painter: QPainter, place: QRectF) -> None:
    painter.fillRect(place, PAPER)
    painter.setPen(INK)
    painter.setBrush(Qt.BrushStyle.NoBrush)
    painter.setFont(_font())


def _font() -> QFont:
    font = QFont()
    font.setPixelSize(12)
    return font
