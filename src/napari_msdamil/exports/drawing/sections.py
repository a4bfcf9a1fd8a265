"""`SectionPane`: an IHC section beside its H&E, in its true shape, with what is marked on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from PIL.ImageColor import getrgb

from napari_msdamil.core.maps import Map
from napari_msdamil.exports.drawing.overlay import Overlay, labels_overlay
from napari_msdamil.exports.drawing.panes import Pane, blend
from napari_msdamil.exports.drawing.window import Window
from napari_msdamil.ihc.agreement.marker import THRESHOLD
from napari_msdamil.ihc.counting.fields import Fields
from napari_msdamil.ihc.registration.aligned import Aligned
from napari_msdamil.slides.slide import Slide

NUCLEUS_COLOURS = {"negative nucleus": "#1060ff", "positive nucleus": "#ff1010"}
WIDEST_WITH_NUCLEI = 520.0
"""In µm, the side of a square as large as the view."""
STRIDE = 12
"""The warp is inverted at every so many pixels of a picture, and interpolated between them."""
FRACTION_BITS = 4


@dataclass(frozen=True)
class Outline:
    """Closed lines, each through (n, 2) level-0 (x, y) of the section."""

    name: str
    colour: str
    lines: Sequence[np.ndarray]


@dataclass(frozen=True, eq=False, kw_only=True)
class SectionPane(Pane):
    """The section is only turned, mirrored, scaled and shifted, to match in the middle, unless it is `bent`.

    Its `overlay` is a map of the H&E. `nuclei` are ringed at high power, in a colour that `threshold`
    decides. `points` are level-0 (x, y) of the section, and are numbered.
    """

    section: Aligned
    bent: bool = False
    nuclei: Fields | None = None
    threshold: float = THRESHOLD
    outlines: Sequence[Outline] = ()
    points: Sequence[np.ndarray] = ()

    @property
    def legend(self) -> Overlay | None:
        keys = dict(self.overlay.keys if self.overlay else {})
        keys |= (NUCLEUS_COLOURS if self.nuclei else {}) | {each.name: each.colour for each in self.outlines}
        return replace(labels_overlay("", Map(np.zeros((1, 1)), 1), {}), keys=keys) if keys else None

    def shown_at(self, yx: np.ndarray, window: Window) -> np.ndarray:
        return self._in_view(self.section.warp.map_points(self.section.he_pixels(yx)), self._placed(window))

    def pointed_at(self, yx: np.ndarray, window: Window) -> np.ndarray:
        return self.section.he_micrometres(self.section.warp.map_back(self.section_pixels(yx, window)))

    def section_pixels(self, yx: np.ndarray, window: Window) -> np.ndarray:
        """Return the section's level-0 (x, y) that are drawn at points of the window, in µm."""
        return self._placed(window).warp.map_points(self.section.he_pixels(yx))

    def nuclei_in(self, window: Window) -> np.ndarray:
        """Return the nuclei around a window at high power, with y and x where they are drawn."""
        if not self.nuclei or np.prod(window.shape) * window.step**2 > WIDEST_WITH_NUCLEI**2:
            return np.zeros((0, 4))
        top, left, bottom, right = window.box
        corners = np.array([(top, left), (top, right), (bottom, left), (bottom, right)])
        corners = (self.section_pixels(corners, window)[:, ::-1] + 0.5) * self.nuclei.spacing
        found = self.nuclei.within((*corners.min(axis=0), *corners.max(axis=0)))
        places = self._in_view(self.nuclei.pixels_of(found[:, :2]), self._placed(window))
        return np.column_stack([places, found[:, 2:]])

    def pixels(self, slide: Slide, window: Window, tissue: np.ndarray | None = None) -> np.ndarray:
        placed = self._placed(window)
        pixels = window.read(slide, placed.read_for_viewing)
        if self.overlay:
            pixels = blend(
                pixels, self.overlay.rgba(self._sample(self.overlay.heat, window)), self.overlay.opacity
            )

        def fixed_point(yx: np.ndarray) -> np.ndarray:
            xy = ((yx - window.origin) / window.step - 0.5)[..., ::-1]
            return np.rint(xy * 2**FRACTION_BITS).clip(-1e9, 1e9).astype(np.int32)

        width = max(1, round(max(window.shape) / 600))
        negative, positive = map(getrgb, NUCLEUS_COLOURS.values())
        nuclei = self.nuclei_in(window)
        for xy, (radius, dab) in zip(
            fixed_point(nuclei[:, :2]).tolist(), nuclei[:, 2:].tolist(), strict=True
        ):
            colour = positive if dab >= self.threshold else negative
            size = round(radius / window.step * 2**FRACTION_BITS)
            cv2.circle(pixels, xy, size, colour, width, cv2.LINE_AA, FRACTION_BITS)
        for outline in self.outlines:
            lines = [fixed_point(self._in_view(line, placed)) for line in outline.lines]
            cv2.polylines(pixels, lines, True, getrgb(outline.colour), 2 * width, cv2.LINE_AA, FRACTION_BITS)
        for number, point in enumerate(self.points, 1):
            x, y = (fixed_point(self._in_view(point, placed)) >> FRACTION_BITS).tolist()
            for ink, thickness in (("black", 3), ("yellow", 1)):
                cv2.circle(pixels, (x, y), 3 + thickness // 2, getrgb(ink), -1, cv2.LINE_AA)
                cv2.putText(pixels, str(number), (x + 7, y - 5), 0, 0.5, getrgb(ink), thickness, cv2.LINE_AA)
        return pixels

    def _placed(self, window: Window) -> Aligned:
        return self.section if self.bent else self.section.unbent(np.reshape(window.box, (2, 2)).mean(axis=0))

    def _in_view(self, xy: np.ndarray, placed: Aligned) -> np.ndarray:
        return placed.he_micrometres(placed.warp.map_back(xy))

    def _sample(self, source: Map, window: Window) -> np.ndarray:
        """Return a map of the H&E on the very tissue of the section that its values belong to."""
        if self.bent:
            return window.sample(source)
        rows, columns = (side // STRIDE + 3 for side in window.shape)
        knots = (np.indices((rows, columns)).transpose(1, 2, 0) - 0.5) * STRIDE * window.step + window.origin
        places = self.pointed_at(knots, window)
        places = cv2.resize(places, None, fx=STRIDE, fy=STRIDE)[STRIDE:, STRIDE:]
        return source.at(*places[: window.shape[0], : window.shape[1]].transpose(2, 0, 1))
