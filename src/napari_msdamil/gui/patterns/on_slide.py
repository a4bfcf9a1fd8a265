"""The patterns on the open slide: their layer, the answer as their sum, and the picked place."""

from collections.abc import Iterator
from functools import partial
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np
from napari.layers import Image
from napari.utils.colormaps import DirectLabelColormap
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QLabel, QWidget

from napari_msdamil.core.maps import Map
from napari_msdamil.exports.colours import pattern_colour
from napari_msdamil.gui.common.controls import Text, stack
from napari_msdamil.gui.common.worker import GuiSteps, JobPanel
from napari_msdamil.gui.layers import results, slides
from napari_msdamil.gui.layers.results import PATTERNS
from napari_msdamil.gui.patterns import work
from napari_msdamil.gui.patterns.work import Place
from napari_msdamil.gui.session import Session

if TYPE_CHECKING:
    from napari_msdamil.workflows.patterns.find import Patterns
    from napari_msdamil.workflows.patterns.selection import Selection
    from napari_msdamil.workflows.patterns.slide import SlidePatterns

PICKED = "picked patch"
OPACITY = 0.3
FRAME = 48
"""The picked patch's frame is a picture of so many pixels across."""
MOST_DRAG = 4


class OnSlide(QWidget):
    """Its layers are there only while it can be seen."""

    picked = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._viewer = session.viewer
        self._patterns: Patterns | None = None
        self._selection: Selection | None = None
        self.found: SlidePatterns | None = None
        self.place: Place | None = None
        self.heading = Text()
        self.terms = QLabel(textFormat=Qt.TextFormat.RichText, wordWrap=True, minimumWidth=1)
        self.jobs = JobPanel()
        stack(self, self.heading, self.terms, self.jobs)
        session.slide_changed.connect(self._slide_changed)
        session.result_changed.connect(self.draw)
        self._viewer.mouse_drag_callbacks.append(clicked := self._clicked)
        self.destroyed.connect(partial(_forget, self._viewer.mouse_drag_callbacks, clicked))

    def show_patterns(self, patterns: "Patterns | None") -> None:
        self._patterns = patterns
        self._read()

    def show_selection(self, selection: "Selection | None") -> None:
        """Also darken what this would leave out."""
        self._selection = selection
        self.draw()

    def pick(self, place: Place | None) -> None:
        self.place = place
        self.picked.emit()
        self._draw_frame()

    def draw(self) -> None:
        found = self.found
        self.heading.setText(found.heading() if found else "")
        self.terms.setText("<br>".join(_term(*each) for each in found.terms()) if found else "")
        self._draw_frame()
        if not (self.isVisible() and (shown := self._session.shown)):
            return
        if not (found and found.scan.grid.is_placed):
            return self._remove(PATTERNS)
        colours = {each.number: pattern_colour(each.number) for each in found.patterns}
        colormap = DirectLabelColormap(color_dict={None: "transparent", 0: "transparent"} | colours)
        layer = slides.show_map(
            self._viewer, found.map, shown.slide, PATTERNS, colormap=colormap, opacity=OPACITY
        )
        layer.editable = False
        results.show_only(self._viewer, shown.slide, PATTERNS)
        ignored = found.left_out(self._selection) if self._selection else found.scan.ignored
        results.show_ignored(self._viewer, ignored, shown.slide)

    def showEvent(self, event: object) -> None:
        self.draw() if self.found else self._read()

    def hideEvent(self, event: Any) -> None:
        if not event.spontaneous() and self.window().isVisible():
            self.jobs.cancel()
            self._remove(PATTERNS, PICKED)
            if shown := self._session.shown:
                results.show_result(self._viewer, self._session.display, shown.result, shown.slide)

    def _slide_changed(self) -> None:
        self.pick(None)
        self._read()

    def _read(self) -> None:
        self.found = None
        self.jobs.cancel()
        self.jobs.say("")
        self.draw()
        if self._patterns and (shown := self._session.shown) and self.isVisible():
            self.jobs.run(partial(work.read_slide, self._patterns, shown.case), self._show)

    def _show(self, found: "SlidePatterns") -> GuiSteps:
        """The window gets a turn between the two layers."""
        self.found = found
        self._draw_frame()
        yield
        self.draw()

    def _draw_frame(self) -> None:
        if not (self.isVisible() and (slide := self._session.slide)):
            return
        if not (self.place and self.found and (square := self.found.square_at(self.place.centre))):
            return self._remove(PICKED)
        (y, x), side = square
        pixels = np.full((FRAME, FRAME, 4), (0, 0, 0, 255), np.uint8)
        pixels[1:-1, 1:-1] = 0
        frame = Map(pixels, side / FRAME, (y - side / 2, x - side / 2))
        if (layer := slides.find_map(self._viewer, slide, PICKED)) is None:
            self._viewer.add_layer(Image(pixels, rgb=True, **slides.placed(frame, slide, PICKED)))
        else:
            slides.put_map(layer, frame, slide, PICKED)

    def _remove(self, *roles: str) -> None:
        slides.remove_layers(
            self._viewer, [each for each in self._viewer.layers if each.metadata.get(slides.ROLE) in roles]
        )

    def _clicked(self, viewer: object, event: Any) -> Iterator[None]:
        """napari calls this for a press, and resumes it at each move and at the release."""
        pressed = np.array(event.pos)
        yield
        while event.type == "mouse_move":
            yield
        active = self._viewer.layers.selection.active
        is_click = np.abs(event.pos - pressed).max() <= MOST_DRAG and (
            active is None or active.mode == "pan_zoom"
        )
        if is_click and self.isVisible() and (shown := self._session.shown):
            y, x = map(float, event.position[-2:])
            self.pick(Place(shown.case, (y, x)))


def _term(number: int, text: str) -> str:
    return (
        f"<span style='color: {pattern_colour(number) if number else 'transparent'}'>■</span> {escape(text)}"
    )


def _forget(callbacks: list[Any], callback: object, *_: object) -> None:
    callbacks.remove(callback)
