"""A slide's tissue, found once and then taken from the cache."""

from napari_msdamil.core.keys import digest
from napari_msdamil.core.maps import Map
from napari_msdamil.encoding.cache import remembered
from napari_msdamil.slides.patches import VERSION
from napari_msdamil.slides.slide import Slide
from napari_msdamil.slides.tissue import CELL, find_tissue


def cached_tissue(slide: Slide) -> Map:
    return Map(remembered(digest("tissue", VERSION, slide.key), lambda: find_tissue(slide).values), CELL)
