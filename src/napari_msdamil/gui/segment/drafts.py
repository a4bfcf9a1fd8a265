"""Strokes that are not yet in a saved segmenter, kept so that they outlive a crash."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from napari_msdamil.core.maps import Map
from napari_msdamil.gui.common.drafts import drop_draft, find_draft, keep_draft
from napari_msdamil.segmentation.masks import painted_cells, painted_map
from napari_msdamil.segmentation.segmenter import Segmenter, slide_key, slide_keys
from napari_msdamil.slides.slide import Slide


def keep_strokes(slide: Slide, values: np.ndarray) -> None:
    keep_draft(_name(slide_key(slide)), lambda path: _write(path, painted_cells(values)))


def unsaved_strokes(slide: Slide) -> Map | None:
    cells = next((cells for key in slide_keys(slide) if (cells := _read(key)) is not None), None)
    return None if cells is None else painted_map(cells, slide)


def drop_strokes(keys: list[str]) -> None:
    for key in keys:
        drop_draft(_name(key))


def drop_strokes_in(segmenter: Segmenter) -> None:
    """Call this once a segmenter is saved or thrown away. What was painted after it was made stays."""
    for key, lesson in segmenter.lessons.items():
        if (cells := _read(key)) is not None and np.array_equal(cells, lesson.strokes):
            drop_strokes([key])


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
