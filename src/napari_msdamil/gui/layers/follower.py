"""`LayerFollower`: keeps napari's layers and the `Session` in step."""

from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Layer
from qtpy.QtCore import QObject, QTimer

from napari_msdamil.core.errors import InputError, explain
from napari_msdamil.core.maps import Map
from napari_msdamil.core.memory import release_freed_memory
from napari_msdamil.gui.layers import results, slides
from napari_msdamil.gui.layers.collector import Collector
from napari_msdamil.gui.layers.regions import PROBE, RegionLayer, outline_width
from napari_msdamil.gui.layers.results import BLANK
from napari_msdamil.gui.layers.slides import MASK, OVERLAY, OWNER, ROLE, STALE, VIEW
from napari_msdamil.gui.session import Session
from napari_msdamil.slides.slide import Slide

ORIGINAL = "msdamil_layer"
"""A key of `layer.metadata`: the ID of the layer that was made for a map."""


class LayerFollower(QObject):
    """Only the session's slide has layers. One that napari's reader adds becomes the session's slide."""

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self._session = session
        self._viewer = session.viewer
        self._slide: Slide | None = None
        self._wanted = session.display.wanted
        self.collector = Collector(self._viewer, self)
        self.regions = RegionLayer(session, self)
        self._later = QTimer(self, singleShot=True, interval=0, timeout=self.follow_viewer)
        for layer in self._viewer.layers:
            _disown_if_copy(layer)
        self._viewer.layers.events.inserted.connect(self._inserted)
        self._viewer.layers.events.removed.connect(self._layers_changed)
        session.slide_changed.connect(self._show_slide)
        session.result_changed.connect(self._show_result)
        session.display.changed.connect(self._redraw)
        self._later.start()

    def follow_viewer(self) -> None:
        """Take up the slides that the user has opened, and let go of one whose layer they have removed."""
        own = slides.layers_of(self._viewer, self._slide) if self._slide else []
        new = {
            each: slide
            for each in self._viewer.layers
            if (slide := slides.slide_of(each)) and each not in own
        }
        try:
            opened = [self._session.opened(new[each], each.metadata.get(slides.CASE)) for each in new]
        except InputError as error:
            return self._session.failed.emit(explain(error))
        if opened:
            kept = slides.slide_layer(self._viewer, opened[-1].slide)
            slides.remove_layers(self._viewer, [each for each in new if each != kept])
            self._session.show(opened[-1])
        elif self._slide and not any(map(slides.slide_of, own)):
            self._session.show(None)

    def _inserted(self, event: Any) -> None:
        _disown_if_copy(event.value)
        self._layers_changed()

    def _layers_changed(self) -> None:
        self._later.start()  # the list cannot be changed while it announces a change

    def _show_slide(self) -> None:
        self.regions.store()
        old = self._slide
        new = self._slide = self._session.slide
        is_other = not (old and new and old.path.resolve() == new.path.resolve())
        if old and new and is_other:
            hand_over(self._viewer, old, new)
        elif old and is_other:
            slides.remove_layers(self._viewer, slides.layers_of(self._viewer, old))
        if new:
            layer = slides.add_slide(self._viewer, new)
            if is_other:
                self._viewer.fit_to_view(layers=[layer])
        self.regions.show()
        release_freed_memory()

    def _show_result(self) -> None:
        if shown := self._session.shown:
            results.show_result(self._viewer, self._session.display, shown.result, shown.slide)

    def _redraw(self) -> None:
        display = self._session.display
        if (shown := self._session.shown) and shown.result:
            draw = results.restyle if display.wanted is self._wanted else results.redraw
            draw(self._viewer, display, shown.result, shown.slide)
        self._wanted = display.wanted


def _disown_if_copy(layer: Layer) -> None:
    """A map that the user has duplicated is theirs, and is neither drawn over nor removed."""
    if (
        slides.ROLE in layer.metadata
        and layer.metadata.setdefault(ORIGINAL, layer.unique_id) != layer.unique_id
    ):
        layer.metadata = {
            key: value for key, value in layer.metadata.items() if not key.startswith(slides.SLIDE)
        }


def hand_over(viewer: Viewer, old: Slide, new: Slide) -> None:
    """Close `old`, and give those of its layers that every case needs, emptied, to `new`.

    napari is slow to add or remove a layer.
    """
    base = slides.slide_layer(viewer, old)
    own = slides.layers_of(viewer, old)
    if base is None or slides.layers_of(viewer, new) or not (base.multiscale and old.spacing and new.spacing):
        slides.remove_layers(viewer, own)
        return
    maps = [each for each in own if VIEW in each.metadata or each.metadata.get(ROLE) in (MASK, PROBE)]
    slides.remove_layers(viewer, [each for each in own if each not in (base, *maps)])
    options = slides.slide_layer_data(new)[1]
    for layer in maps:
        role = layer.metadata[ROLE]
        if role == PROBE:
            layer.data = []
            layer.name = slides.layer_name(new, role)
            layer.metadata[OWNER] = options["metadata"][OWNER]
            layer.current_edge_width = outline_width(new)
        else:
            slides.put_map(layer, Map(np.zeros((1, 1)), 1.0) if role == MASK else BLANK, new, role)
            layer.metadata[STALE] = True
            layer.metadata.pop(OVERLAY, None)
    base.visible = False  # or napari would read the new slide through the old one's window, at each step
    base.data = new.levels
    for name in ("scale", "translate", "metadata", "name"):
        setattr(base, name, options[name])
    base.corner_pixels = np.array([(0, 0), np.subtract(new.levels[-1].shape[:2], 1)])
    base.visible = True
    viewer.fit_to_view(layers=[base])
