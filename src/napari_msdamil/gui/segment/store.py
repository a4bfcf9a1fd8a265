"""The strokes that the study keeps, as maps and layers."""

from contextlib import suppress

import numpy as np
from napari.layers import Labels

from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.maps import Map
from napari_msdamil.gui.session import Session
from napari_msdamil.segmentation.masks import painted_cells, painted_map
from napari_msdamil.segmentation.segmenter import Segmenter
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.cases.journal import fields_of_kind

SEEN = "msdamil_seen"
"""In a layer's metadata: what was painted, as it last had it from the study."""


def keep_strokes(session: Session, slide: Slide, layer: Labels) -> None:
    """Store what has been painted on the layer, and show on it what others have painted meanwhile."""
    cells = painted_cells(layer.data)
    if not np.array_equal(cells, layer.metadata[SEEN]):
        if session.slide and session.slide.fingerprint == slide.fingerprint:
            session.require_case()
        session.cohort.save_strokes(slide, cells, layer.metadata[SEEN])
    if (stored := session.cohort.strokes(slide)) is not None:
        values = painted_map(stored, slide).values
        layer.metadata[SEEN] = painted_cells(values)
        if not np.array_equal(cells, layer.metadata[SEEN]):
            layer.data[...] = values
            layer.refresh()


def kept_strokes(session: Session, slide: Slide) -> Map | None:
    cells = session.cohort.strokes(slide) if slide.mpp and slide.source.brightfield else None
    return None if cells is None else painted_map(cells, slide)


def painted(session: Session) -> list[tuple[Slide, Map]]:
    """Return the strokes on each slide of the study that can be opened."""
    keys = {*session.state.get("painted", []), session.shown and session.shown.case.key}  # as in format 2
    slides = []
    for key, record in session.cohort.records.items():
        if record.listed and (key in keys or fields_of_kind(record.fields, "strokes")):
            with suppress(SlideError):
                slides.append(session.cohort.open_slide(record.case))
    return [(slide, strokes) for slide in slides if (strokes := kept_strokes(session, slide))]


def replace_strokes(session: Session, segmenter: Segmenter) -> None:
    """Put the segmenter's own strokes in place of what was painted."""
    for slide, _ in painted(session):
        session.cohort.save_strokes(slide, painted_cells(segmenter.strokes(slide).values))
