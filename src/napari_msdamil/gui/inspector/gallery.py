"""The hot spots, each at every scale. A click flies the camera there."""

from functools import partial

import cv2
import numpy as np
from napari import Viewer
from qtpy.QtCore import QEasingCurve, QPointF, QSize, Qt, QVariantAnimation, Signal
from qtpy.QtGui import QAction, QIcon, QPainter, QPixmap
from qtpy.QtWidgets import QListWidget, QListWidgetItem, QWidget

from napari_msdamil.core.progress import Progress
from napari_msdamil.exports.hot_spots import HotSpot, hot_spots, sum_text
from napari_msdamil.gui.canvas.painting import draw_label, image_of
from napari_msdamil.gui.common.controls import Text, stack, tip
from napari_msdamil.gui.common.worker import QuietJobs
from napari_msdamil.slides.slide import Slide
from napari_msdamil.slides.spots import magnification, spot_views
from napari_msdamil.storage.results.result import Result

SHOWN, SIDE, ROW, GAP = 12, 160, 324, 2
FLIGHT_MS = 350
SPOTS_ACROSS = 3
"""After a flight, the canvas is as high as this many of the spot's sides."""


class Gallery(QWidget):
    similar_wanted = Signal(object)
    ignore_wanted = Signal(object)

    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self._viewer = viewer
        self.hint = Text()
        self.list = QListWidget()
        self._slide: Slide | None = None
        self.spots: list[HotSpot] = []
        self.jobs = QuietJobs(self, self.hint.setText)
        self.list.setViewMode(QListWidget.ViewMode.IconMode)
        self.list.setMovement(QListWidget.Movement.Static)
        self.list.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.list.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.setMinimumHeight(60)
        self.list.setToolTip(tip("The patches that moved the answer most. Click one to go there."))
        self.list.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        for title, signal in (
            ("Find similar", self.similar_wanted),
            ("Ignore tissue like this…", self.ignore_wanted),
        ):
            self.list.addAction(action := QAction(title, self.list))
            action.triggered.connect(lambda _=False, signal=signal: self._ask(signal))
        self.list.itemClicked.connect(self._fly)
        self.list.itemActivated.connect(self._fly)
        self._flight = QVariantAnimation(self, startValue=0.0, endValue=1.0, duration=FLIGHT_MS)
        self._flight.setEasingCurve(QEasingCurve.Type.InOutQuad)
        self._flight.valueChanged.connect(self._move)
        stack(self, self.hint, self.list)

    def show_case(self, slide: Slide, result: Result) -> None:
        self.clear()
        self._slide = slide
        self.jobs.run(partial(_pictures, slide, result), self._filled, partial(self._add, result))

    def clear(self) -> None:
        self.jobs.cancel()
        self._flight.stop()
        self.list.clear()
        self.hint.setText("")
        self._slide = None
        self.spots = []

    def _filled(self, total: str) -> None:
        self.hint.setText(total if self.spots else "This result has no heatmap.")

    def _add(self, result: Result, event: tuple[HotSpot, np.ndarray]) -> None:
        spot, pixels = event
        height, width, _ = pixels.shape
        picture = QPixmap.fromImage(image_of(pixels))
        with QPainter(picture) as painter:
            painter.scale(2, 2)
            for index, scale in enumerate(sorted(result.attention)):
                draw_label(painter, QPointF(index * (height / 2 + GAP), 0), magnification(scale))
        icon = QIcon(picture)
        icon.addPixmap(picture, QIcon.Mode.Selected)  # or Qt would tint the stain
        item = QListWidgetItem(icon, spot.caption)
        scales = ", ".join(map(magnification, sorted(result.attention)))
        weight = "share of the attention" if result.attends else f"evidence for {result.main_output}"
        weight = weight if spot.contribution is None else "contribution to the log-odds"
        strongest = magnification(spot.place.scale)
        use = "Click to go there, or right-click to find or ignore such tissue."
        item.setToolTip(tip(f"At {scales}. The figure is its {weight} at {strongest}. {use}"))
        self.list.setIconSize(QSize(width // 2, height // 2))
        self.list.addItem(item)
        self.spots.append(spot)

    def _ask(self, signal: Signal) -> None:
        if self.list.currentRow() >= 0:
            signal.emit(self.spots[self.list.currentRow()].place)

    def _fly(self, item: QListWidgetItem) -> None:
        if self._slide is None:
            return
        camera = self._viewer.scene.camera
        place = self.spots[self.list.row(item)].place
        zoom = min(self._viewer.canvas.size) / (SPOTS_ACROSS * place.side)
        self._flight.stop()
        self._route = np.array([(*camera.center[-2:], 1 / camera.zoom), (*place.centre, 1 / zoom)])
        self._flight.start()

    def _move(self, done: float) -> None:
        y, x, size = (1 - done, done) @ self._route
        self._viewer.scene.camera.center = (y, x)
        self._viewer.scene.camera.zoom = 1 / size


def _pictures(slide: Slide, result: Result, progress: Progress) -> str:
    """Emit each spot with its scales side by side, at twice the size shown, and return what all add up to."""
    for spot in hot_spots(result, SHOWN):
        views = spot_views(slide, spot.place, result.attention).values()
        side = 2 * min(SIDE, ROW // len(views) - GAP)
        small = [cv2.resize(each, (side, side), interpolation=cv2.INTER_AREA) for each in views]
        gap = np.full((side, 2 * GAP, 3), 255, np.uint8)
        progress.emit((spot, np.hstack([part for each in small for part in (gap, each)][1:])))
    return sum_text(result)
