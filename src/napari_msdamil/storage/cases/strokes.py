"""What was painted for the segmenter. Each stroke is a field of its own, so no window erases another's."""

import base64
import io
import uuid
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from napari_msdamil.core.untrusted import reporting_damage
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.cases.journal import Fields, field, fields_of_kind
from napari_msdamil.storage.cases.records import Record
from napari_msdamil.storage.layout import STROKES

NO_CELLS = np.zeros((0, 3), np.int32)
COLUMNS = 2**24
"""More than any slide has, so that a cell's row and column make one number."""


def stroke_edit(slide_key: str, cells: np.ndarray, seen: np.ndarray) -> Fields:
    """Return the field that turns the cells that were `seen` into `cells`. An erased one has class 0."""
    new = cells[~np.isin(_numbers(cells) * 256 + cells[:, 2], _numbers(seen) * 256 + seen[:, 2])]
    erased = seen[~np.isin(_numbers(seen), _numbers(cells))] * [1, 1, 0]
    stroke = np.concatenate([new, erased]).astype(np.int32)
    np.savez_compressed(file := io.BytesIO(), steps=np.diff(stroke, axis=0, prepend=np.int32(0)))
    text = base64.b64encode(file.getvalue()).decode()
    return {field("strokes", slide_key, uuid.uuid4().hex[:8]): text} if len(stroke) else {}


def strokes_on(slide: Slide, records: Sequence[Record], folder: Path) -> np.ndarray | None:
    """Return what was painted on the slide of these records, or None if nothing ever was."""
    key = next(stroke_keys(slide))
    strokes = [text for each in records for text in fields_of_kind(each.fields, "strokes", key).values()]
    files = (folder / STROKES / f"{each}.npy" for each in stroke_keys(slide))  # of format 2
    file = next(filter(Path.exists, files), None) if (folder / STROKES).is_dir() else None
    with reporting_damage(file or folder, "record of strokes"):
        cells = np.array(np.load(file, mmap_mode="r"), np.int32).reshape(-1, 3) if file else NO_CELLS
        return _painted_over(cells, strokes) if file or strokes else None


def stroke_keys(slide: Slide) -> Iterator[str]:
    from napari_msdamil.segmentation.segmenter import slide_keys  # slow to import

    return slide_keys(slide)


def _painted_over(cells: np.ndarray, strokes: Iterable[str]) -> np.ndarray:
    """Return the row, column and class of each cell that is painted after these strokes."""
    steps = (np.load(io.BytesIO(base64.b64decode(text)))["steps"] for text in strokes)
    latest_first = np.concatenate([cells, *(each.cumsum(axis=0) for each in steps)])[::-1]
    kept = latest_first[np.unique(_numbers(latest_first), return_index=True)[1]]
    return kept[kept[:, 2] != 0].astype(np.int32)


def _numbers(cells: np.ndarray) -> np.ndarray:
    return cells[:, 0].astype(np.int64) * COLUMNS + cells[:, 1]
