"""The corner from which each program counts a slide's pixels.

Leica's and MIRAX's scanners set the scanned area in a canvas as large as the glass. A `Slide` is the scanned
area alone. In most other formats the two are one.
"""

from enum import Enum

from napari_msdamil.slides.slide import Slide


class Origin(Enum):
    SCAN = "the scanned area"
    CANVAS = "OpenSlide's whole canvas"

    def corner(self, slide: Slide) -> tuple[int, int]:
        """Return the (y, x) that the slide's first pixel has, counted from here in level-0 px."""
        return slide.canvas.corner if self is Origin.CANVAS else (0, 0)


ORIGINS = {
    "QuPath": Origin.SCAN,
    "ImageScope": Origin.SCAN,
    "ASAP": Origin.CANVAS,
    "CLAM": Origin.CANVAS,
    "STAMP": Origin.CANVAS,
    "TRIDENT": Origin.CANVAS,
}
