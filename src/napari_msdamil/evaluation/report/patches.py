"""Pictures of the patches that a model attended to most."""

from collections.abc import Mapping

from napari_msdamil.core.maps import Map
from napari_msdamil.core.pages import as_jpeg
from napari_msdamil.slides.slide import Slide
from napari_msdamil.slides.spots import spot_views, top_spots

SHOWN = 6


def most_attended(slide: Slide, attention: Mapping[float, Map]) -> list[tuple[float, bytes]]:
    """Return (µm/px, JPEG) of the patches with the highest values, across the scales."""
    views = (
        (spot.scale, spot_views(slide, spot, attention)[spot.scale]) for spot in top_spots(attention, SHOWN)
    )
    return [(scale, as_jpeg(pixels)) for scale, pixels in views]
