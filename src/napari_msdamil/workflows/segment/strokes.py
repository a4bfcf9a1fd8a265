"""A segmenter refined by what the user painted."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.keys import random_from
from napari_msdamil.core.maps import OTHER, TUMOR, Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.encoding.device import choose_device
from napari_msdamil.encoding.threads import in_threads
from napari_msdamil.segmentation.inference import Runner
from napari_msdamil.segmentation.masks import CELL, Window, blank_mask, painted_cells, windows
from napari_msdamil.segmentation.refine import fit_correction
from napari_msdamil.segmentation.sampling import anchor_sample, painted_sample, within
from napari_msdamil.segmentation.segmenter import FEATURES, Lesson, Segmenter, load_segmenter, slide_key
from napari_msdamil.slides.damage import despite_damage
from napari_msdamil.slides.slide import Slide
from napari_msdamil.workflows.segment.slide import tissue_cells


def refine(
    painted: Sequence[tuple[Slide, Map]],
    *,
    segmenter: Segmenter | PathLike | None = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> Segmenter:
    """Return a segmenter refined by strokes.

    Args:
        painted: Slides, each with a map of 1 tumor, 2 stroma, 3 other tissue and 0 where unpainted.
        segmenter: The one to go on from; by default the starter. Its strokes on other slides are kept.
        device: `auto`, `cpu`, `cuda` or `mps`.
        progress: Reports the work, and cancels it.
    """
    before = load_segmenter(segmenter)
    runner, lessons = Runner(before, choose_device(device)), dict(before.lessons)
    for (slide, strokes), share in (progress or Progress()).parts("Learning from the strokes", painted):
        cells, known = _painted_cells(slide, strokes), lessons.pop(before.key_of(slide), None)
        if len(cells):
            unchanged = known is not None and np.array_equal(known.strokes, cells)
            lessons[slide_key(slide)] = known if known and unchanged else _lesson(slide, cells, runner, share)
    if not lessons:
        return Segmenter(before.weights)
    keys = sorted(lessons)
    correction, local_weights = fit_correction([lessons[key] for key in keys])
    learnt = {
        key: replace(lessons[key], local_weights=each) for key, each in zip(keys, local_weights, strict=True)
    }
    return Segmenter(before.weights, correction, learnt)


def _painted_cells(slide: Slide, strokes: Map) -> np.ndarray:
    like = blank_mask(slide)
    aligned = strokes.values.shape == like.values.shape and strokes.cell == CELL and not any(strokes.origin)
    cells = painted_cells(strokes.values if aligned else strokes.resample(like).values)
    if not np.isin(cells[:, 2], range(TUMOR, OTHER + 1)).all():
        raise InputError(f"Strokes on {slide.path.name} must be 1 (tumor), 2 (stroma) or 3 (other tissue).")
    return cells.astype(np.int32)


@despite_damage
def _lesson(slide: Slide, strokes: np.ndarray, runner: Runner, progress: Progress) -> Lesson:
    """Read the network at a sample of the painted cells, and of the rest of the tissue."""
    rng, tissue = random_from(slide_key(slide)), tissue_cells(slide)
    anchors = anchor_sample(tissue, rng)
    sample = np.vstack([painted_sample(strokes, rng), anchors])
    cells, wanted = sample[:, :2], np.zeros_like(tissue)
    wanted[tuple(cells.T)] = True

    def read(window: Window) -> tuple[np.ndarray, np.ndarray]:
        return runner.describe(slide, window, cells[within(cells, window)])

    blocks = list(windows(wanted))
    features, logits = np.empty((len(cells), FEATURES), np.float16), np.empty((len(cells), 3), np.float32)
    progress.start("Reading", len(blocks))
    for window, described in in_threads(read, iter(blocks)):
        inside = within(cells, window)
        features[inside], logits[inside] = described
        progress.advance()
    return Lesson(strokes, cells.astype(np.int32), features, logits, sample[:, 2].astype(np.uint8))
