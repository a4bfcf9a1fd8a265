"""`Pane`: the tissue with one map over it, as pixels."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from napari_msdamil.core.maps import Map
from napari_msdamil.exports.colours import IGNORED_OPACITY
from napari_msdamil.exports.drawing.overlay import Overlay, Style, overlay_of
from napari_msdamil.exports.drawing.views import MASK, NOTHING, View
from napari_msdamil.exports.drawing.window import Window, at_cell_level
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.results.result import Result

FAINT = 0.2
"""The share of a fill's opacity that is left at cell level, to tell the inside of an outline."""
SOFTNESS, LEAST_AREA = 5.0, 400.0
"""In µm and µm²: an outline follows neither the steps of the tissue's edge nor its smallest gaps."""


@dataclass(frozen=True, eq=False)
class Pane:
    """It shows the plain H&E unless it has an `overlay`, under which `ignored` tissue is dark."""

    title: str
    view: View = field(default_factory=lambda: View(NOTHING))
    overlay: Overlay | None = None
    caption: str = ""
    ignored: Map | None = None

    @classmethod
    def of(cls, result: Result, view: View, style: Style) -> "Pane":
        overlay = None if view.kind == NOTHING else overlay_of(result, view, style)
        return cls(overlay.title if overlay else view.title, view, overlay).ignoring(result.ignored)

    def ignoring(self, ignored: Map | None) -> "Pane":
        if ignored is None or self.view.kind in (NOTHING, MASK):
            return self
        return replace(self, title=f"{self.title}; dark is ignored", ignored=ignored)

    @property
    def legend(self) -> Overlay | None:
        return self.overlay

    def shown_at(self, yx: np.ndarray, window: Window) -> np.ndarray:
        """Return where in the window this pane shows a point of the H&E. Both are (y, x) in µm."""
        return yx

    def pointed_at(self, yx: np.ndarray, window: Window) -> np.ndarray:
        """The reverse of `shown_at`."""
        return yx

    def pixels(self, slide: Slide, window: Window, tissue: np.ndarray) -> np.ndarray:
        """Return RGB. `tissue` is the slide in this window, which all panes share."""
        if (overlay := self.overlay) is None:
            return tissue
        if self.ignored is not None:
            tissue = (tissue * (1 - IGNORED_OPACITY * window.sample(self.ignored))[..., None]).astype(
                np.uint8
            )
        fill = overlay.rgba(window.sample(overlay.heat))
        if not (overlay.levels and at_cell_level(window.box, slide)):
            return blend(tissue, fill, overlay.opacity)
        return blend(blend(tissue, fill, FAINT * overlay.opacity), outlines(overlay, window), 1)


def outlines(overlay: Overlay, window: Window, width: int = 0) -> np.ndarray:
    """Return RGBA with a line of `width` px around what lies beyond each level, in the legend's colours."""
    width = width or max(2, round(max(window.shape) / 300))
    margin = 3 * width  # the line that closes a shape at the window's edge falls outside it
    wide = window.padded(margin)
    lines = np.zeros((*wide.shape, 4), np.uint8)
    for level in overlay.levels:
        shapes = cv2.findContours(
            _beyond(overlay, level, wide).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE
        )[0]
        least = 0 if overlay.keys else LEAST_AREA
        large = [each for each in shapes if cv2.contourArea(each) * wide.step**2 > least]
        cv2.polylines(lines, large, True, (*overlay.rgba(np.array([level]))[0, :3].tolist(), 255), width)
    lines = cv2.GaussianBlur(lines, (3, 3), 0.6)
    shadow = cv2.dilate(lines[..., 3], np.ones((3, 3), np.uint8)) // 2
    lines[..., 3] = np.maximum(lines[..., 3], shadow)
    return lines[margin:-margin, margin:-margin]


def _beyond(overlay: Overlay, level: float, window: Window) -> np.ndarray:
    """Return which pixels lie beyond a heatmap's level, or in a mask's class."""
    heat = overlay.heat
    if overlay.keys:
        return _softened(heat, window, 0, lambda values: (values == level).astype(np.float32)) > 0.5
    values = _softened(heat, window, SOFTNESS, np.nan_to_num) if overlay.smooth else window.sample(heat)
    return values >= level if level > 0 else values <= level


def _softened(
    heat: Map, window: Window, softness: float, read: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Return what `read` makes of the map, at the window's pixels and without corners."""
    sigma = max(softness / heat.cell, 0.6)
    reach = math.ceil(4 * sigma) + 1
    y, x = heat.origin + np.floor(np.subtract(window.origin, heat.origin) / heat.cell) * heat.cell
    rows, columns = (math.ceil(side * window.step / heat.cell) for side in window.shape)
    around = Window((y, x), (rows, columns), heat.cell).padded(reach)
    blurred = cv2.GaussianBlur(read(around.sample(heat)), (0, 0), sigma)
    return window.interpolate(Map(blurred, heat.cell, around.origin))


def blend(under: np.ndarray, rgba: np.ndarray, opacity: float) -> np.ndarray:
    alpha = rgba[..., 3] * np.float32(opacity / 255)
    return cv2.blendLinear(under, np.ascontiguousarray(rgba[..., :3]), 1 - alpha, alpha)
