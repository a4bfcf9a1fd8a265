"""A segmenter refined by what the user painted."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import torch

from napari_msdamil.cache.eviction import in_use
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.keys import random_from
from napari_msdamil.core.maps import OTHER, TUMOR, Map
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.encoding.device import choose_device
from napari_msdamil.encoding.features import Focus
from napari_msdamil.encoding.threads import in_threads
from napari_msdamil.segmentation.inference import Runner
from napari_msdamil.segmentation.masks import CELL, Window, blank_mask, painted_cells
from napari_msdamil.segmentation.refine import fit_correction
from napari_msdamil.segmentation.sampling import anchor_sample, blocks_elsewhere, painted_sample, within
from napari_msdamil.segmentation.segmenter import FEATURES, Lesson, Segmenter, load_segmenter, slide_key
from napari_msdamil.slides.damage import despite_damage
from napari_msdamil.slides.slide import Slide
from napari_msdamil.workflows.segment.slide import nearest_first, tissue_cells

MOST_BLOCKS_AHEAD = 20
UNLEARNT = (
    "The strokes on {} of {} slides are kept, but teach nothing: they lie outside the tissue, or were "
    "painted with an older starter. To learn older strokes again, open their slide and press Update."
)


@in_use()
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
            The strokes of a format 1 segmenter are learnt again on today's starter.
        device: `auto`, `cpu`, `cuda` or `mps`.
        progress: Reports the work, and cancels it.
    """
    before = load_segmenter(segmenter)
    report = progress or Progress()
    if not painted:
        return before
    network = before.unrefined
    lessons = dict(before.lessons)
    if before.is_format_1:
        network = load_segmenter()
        lessons = {key: Lesson.unlearnt(lesson.strokes) for key, lesson in lessons.items()}
    for (slide, strokes), share in report.parts("Learning from the strokes", painted):
        cells = _painted_cells(slide, strokes)
        known = lessons.pop(before.key_of(slide), None)
        if known and len(known.labels) and np.array_equal(known.strokes, cells):
            lessons[slide_key(slide)] = known
        elif len(cells):
            lessons[slide_key(slide)] = _lesson(slide, cells, network, choose_device(device), share)
    learnt = replace(network, lessons=lessons).learnt
    if len(learnt) < len(lessons):
        report.emit(Note(UNLEARNT.format(len(lessons) - len(learnt), len(lessons))))
    if not learnt:
        return replace(network, lessons=lessons)
    correction, local_weights = fit_correction(list(learnt.values()))
    for key, weights in zip(learnt, local_weights, strict=True):
        lessons[key] = replace(learnt[key], local_weights=weights)
    return Segmenter(network.weights, correction, lessons)


@in_use()
@despite_damage
def read_ahead(slide: Slide, segmenter: Segmenter, focus: Focus, progress: Progress) -> None:
    """Read what learning from strokes on screen will need, while the user paints them."""
    network = load_segmenter() if segmenter.is_format_1 else segmenter.unrefined
    runner = Runner(network, slide, tissue_cells(slide), choose_device(), keep=True)
    every_block = list(runner.windows())
    blocks = list(islice(nearest_first(every_block, focus), MOST_BLOCKS_AHEAD))
    elsewhere = blocks_elsewhere(every_block, random_from(slide_key(slide)))
    blocks += [block for block in elsewhere if block not in blocks]
    progress.start("Getting ready for strokes", len(blocks))
    for _ in in_threads(runner.classes, iter(blocks)):
        progress.advance()


def _painted_cells(slide: Slide, strokes: Map) -> np.ndarray:
    like = blank_mask(slide)
    aligned = strokes.values.shape == like.values.shape and strokes.cell == CELL and not any(strokes.origin)
    cells = painted_cells(strokes.values if aligned else strokes.resample(like).values)
    if not np.isin(cells[:, 2], range(TUMOR, OTHER + 1)).all():
        raise InputError(f"Strokes on {slide.path.name} must be 1 (tumor), 2 (stroma) or 3 (other tissue).")
    return cells.astype(np.int32)


@despite_damage
def _lesson(
    slide: Slide, strokes: np.ndarray, network: Segmenter, device: torch.device, progress: Progress
) -> Lesson:
    """Read the network at a sample of the painted tissue, and of the tissue around it and elsewhere."""
    rng = random_from(slide_key(slide))
    tissue = tissue_cells(slide)
    painted = painted_sample(strokes[tissue[strokes[:, 0], strokes[:, 1]]], rng)
    if not len(painted):
        return Lesson.unlearnt(strokes)
    runner = Runner(network, slide, tissue, device, keep=True)
    every_block = list(runner.windows())
    elsewhere = blocks_elsewhere(every_block, random_from(slide_key(slide)))
    blocks = [block for block in every_block if block in elsewhere or within(painted[:, :2], block).any()]
    sample = np.vstack([painted, anchor_sample(tissue, blocks, rng)])
    cells = sample[:, :2]

    def read(window: Window) -> tuple[np.ndarray, np.ndarray]:
        return runner.describe(window, cells[within(cells, window)])

    features = np.empty((len(cells), FEATURES), np.float16)
    logits = np.empty((len(cells), 3), np.float32)
    progress.start("Reading", len(blocks))
    for window, described in in_threads(read, iter(blocks)):
        inside = within(cells, window)
        features[inside], logits[inside] = described
        progress.advance()
    return Lesson(strokes, cells.astype(np.int32), features, logits, sample[:, 2].astype(np.uint8))
