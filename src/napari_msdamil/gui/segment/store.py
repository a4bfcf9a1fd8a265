"""Where strokes are kept as they are painted: in the study, or else as drafts in the user's data folder."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.maps import Map
from napari_msdamil.gui.common.drafts import drop_draft, find_draft, keep_draft
from napari_msdamil.gui.session import Session
from napari_msdamil.segmentation.masks import painted_cells, painted_map
from napari_msdamil.segmentation.segmenter import Segmenter, slide_key, slide_keys
from napari_msdamil.slides.slide import Slide


def keep_strokes(session: Session, slide: Slide, values: np.ndarray) -> None:
    if (study := session.study) and (case := study.case_of(slide)):
        study.save_strokes(slide, painted_cells(values))
        session.remember(painted=sorted({*session.state.get("painted", []), case.key}))
    else:
        keep_draft(_name(slide_key(slide)), lambda path: _write(path, painted_cells(values)))


def kept_strokes(session: Session, slide: Slide) -> Map | None:
    if not (slide.mpp and slide.source.brightfield):
        return None
    cells = session.study.strokes(slide) if session.study else None
    for key in slide_keys(slide):
        cells = _read(key) if cells is None else cells
    return None if cells is None else painted_map(cells, slide)


def painted(session: Session) -> list[tuple[Slide, Map]]:
    """Return the strokes on each slide of the study, and on each loose slide, that can be opened."""
    slides = [each.slide for each in session.loose.values()]
    keys = session.state.get("painted", [])
    for case in session.cases:
        with suppress(SlideError):
            if case.key in keys or (session.shown and case.key == session.shown.case.key):
                slides.append(session.require_cohort().open_slide(case))
    return [(slide, strokes) for slide in slides if (strokes := kept_strokes(session, slide))]


def replace_strokes(session: Session, segmenter: Segmenter) -> None:
    """Throw away what was painted, so that the segmenter's own strokes count."""
    for slide, _ in painted(session):
        for key in slide_keys(slide):
            drop_draft(_name(key))
        if (study := session.study) and study.strokes(slide) is not None:
            study.save_strokes(slide, painted_cells(segmenter.strokes(slide).values))


def drop_drafts_in(segmenter: Segmenter) -> None:
    """Call this once a segmenter is saved or thrown away. What was painted after it was made stays."""
    for key, lesson in segmenter.lessons.items():
        if (cells := _read(key)) is not None and np.array_equal(cells, lesson.strokes):
            drop_draft(_name(key))


def _name(key: str) -> str:
    return f"strokes-{key}.npy"


def _write(path: Path, cells: np.ndarray) -> None:
    with path.open("wb") as file:
        np.save(file, cells)


def _read(key: str) -> np.ndarray | None:
    if path := find_draft(_name(key)):
        with suppress(ValueError, EOFError):
            return np.load(path)
    return None
