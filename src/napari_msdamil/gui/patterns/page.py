"""`Page`: strips of patches with their plots."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from qtpy.QtCore import QSize, Qt, Signal
from qtpy.QtGui import QIcon, QPixmap, QResizeEvent
from qtpy.QtWidgets import QFrame, QLabel, QScrollArea, QSizePolicy, QToolButton, QWidget

from napari_msdamil.gui.canvas.painting import image_of
from napari_msdamil.gui.common.controls import ERROR_STYLE, Text, stack, tip
from napari_msdamil.gui.common.worker import QuietJobs
from napari_msdamil.gui.patterns import work
from napari_msdamil.gui.patterns.work import PLOT_HEIGHT, TILE, Picture, Plot

if TYPE_CHECKING:
    from napari_msdamil.workflows.patterns.find import Patterns
    from napari_msdamil.workflows.patterns.index import Example

STEP = TILE + 3


class Strip(QWidget):
    """Examples side by side, as many as fit or, if it `wraps`, all."""

    chosen = Signal(object)

    def __init__(self, *, wraps: bool = False) -> None:
        super().__init__()
        self.tiles: list[QToolButton] = []
        self._wraps = wraps
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.setMinimumWidth(STEP)

    def add(self, picture: Picture) -> None:
        example = picture.example
        pixels = QPixmap.fromImage(image_of(picture.pixels))
        size = QSize(TILE, TILE * pixels.height() // pixels.width())
        tile = QToolButton(self, icon=QIcon(pixels), iconSize=size, cursor=Qt.CursorShape.PointingHandCursor)
        tile.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
        tile.setStyleSheet("QToolButton { border: 0; padding: 0; background: none; font-size: 11px }")
        tile.setText((example.label or "no label").replace("&", "&&"))
        patient = f", patient {example.patient}" * bool(example.patient)
        alike = f"\nSimilarity {example.similarity:.2f}" if example.similarity is not None else ""
        tile.setToolTip(tip(f"{example.slide.name}{patient}{alike}\nClick to open the slide here."))
        tile.setFixedSize(TILE, size.height() + 22)
        tile.clicked.connect(lambda: self.chosen.emit(example))
        self.tiles.append(tile)
        self._arrange()

    def clear(self) -> None:
        while self.tiles:
            (tile := self.tiles.pop()).hide()
            tile.deleteLater()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange()

    def _arrange(self) -> None:
        height = 0
        for at, tile in enumerate(self.tiles):
            line, column = divmod(at, max(1, self.width() // STEP))
            tile.move(column * STEP, line * tile.height())
            tile.setVisible(is_shown := self._wraps or not line)
            height = tile.geometry().bottom() + 1 if is_shown else height
        self.setFixedHeight(height)


class Page(QWidget):
    """`head` stays in sight above `body`, which scrolls. Pictures and plots are made in the background."""

    chosen = Signal(object)

    def __init__(self, patterns: "Patterns") -> None:
        super().__init__()
        self.patterns = patterns
        self.strips: list[Strip] = []
        self.plots: list[QLabel] = []
        self.error = Text()
        self.error.setStyleSheet(ERROR_STYLE)
        self.jobs = QuietJobs(self, self.error.setText)
        self.scroll = QScrollArea(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
        self.scroll.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.scroll.setWidget(QWidget())
        self.body = stack(self.scroll.widget())
        self.head = stack(head := QWidget())
        stack(self, head, self.error, self.scroll).setStretch(2, 1)

    def new_strip(self, *, wraps: bool = False) -> Strip:
        self.strips.append(strip := Strip(wraps=wraps))
        strip.chosen.connect(self.chosen)
        return strip

    def new_plot(self) -> QLabel:
        self.plots.append(plot := QLabel(alignment=Qt.AlignmentFlag.AlignTop, minimumHeight=PLOT_HEIGHT))
        plot.setToolTip(tip("Its share of each slide's tissue. A dot is a slide, and a line the mean."))
        return plot

    def draw(self, strips: Sequence[Sequence["Example"]], shares: Sequence[np.ndarray] = ()) -> None:
        for strip in self.strips:
            strip.clear()
        job = partial(work.draw, self.patterns, strips, shares, self.devicePixelRatioF())
        self.jobs.run(job, lambda _: None, self._place)

    def _place(self, event: Picture | Plot) -> None:
        if isinstance(event, Picture):
            return self.strips[event.strip].add(event)
        pixels = QPixmap()
        pixels.loadFromData(event.png)
        pixels.setDevicePixelRatio(self.devicePixelRatioF())
        self.plots[event.strip].setPixmap(pixels)
