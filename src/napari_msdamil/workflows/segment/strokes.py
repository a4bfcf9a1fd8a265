"""A segmenter refined by what the user painted."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
import torch

from napari_msdamil.cache.eviction import in_use
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.keys import random_from
from napari_msdamil.core.maps import OTHER, STROMA, TUMOR, Map
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.encoding.device import choose_device
from napari_msdamil.encoding.features import Focus
from napari_msdamil.encoding.threads import in_threads
from napari_msdamil.segmentation.inference import Runner
from napari_msdamil.segmentation.masks import CELL, Window, blank_mask, painted_cells, within
from napari_msdamil.segmentation.segmenter import (
    TOKEN_FEATURES,
    Painted,
    Segmenter,
    load_segmenter,
    slide_key,
)
from napari_msdamil.segmentation.teaching import strokes_of, with_strokes
from napari_msdamil.slides.damage import despite_damage
from napari_msdamil.slides.slide import Slide
from napari_msdamil.workflows.segment.slide import nearest_first, tissue_cells

PAINTED_PER_CLASS, UNPAINTED = 200, 800
MOST_BLOCKS_AHEAD, BLOCKS_ELSEWHERE = 20, 3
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
        segmenter: The one to go on from; by default the starter. Its strokes on other slides are kept,
            and so is what labels taught it. Strokes of format 1 are learnt again on today's starter.
        device: `auto`, `cpu`, `cuda` or `mps`.
        progress: Reports the work, and cancels it.
    """
    before = load_segmenter(segmenter)
    report = progress or Progress()
    if not painted:
        return before
    network = load_segmenter() if before.is_format_1 else before.unrefined
    slides = strokes_of(before)
    for (slide, strokes), share in report.parts("Learning from the strokes", painted):
        cells = _painted_cells(slide, strokes)
        known = slides.pop(before.key_of(slide), None)
        if known and len(known.labels) and np.array_equal(known.strokes, cells):
            slides[slide_key(slide)] = known
        elif len(cells):
            slides[slide_key(slide)] = _examples(slide, cells, network, choose_device(device), share)
    refined = with_strokes(before, slides)
    tell_unlearnt(refined, report)
    return refined


def tell_unlearnt(segmenter: Segmenter, progress: Progress) -> None:
    if count := sum(not len(each.labels) for each in segmenter.painted.values()):
        progress.emit(Note(UNLEARNT.format(count, len(segmenter.painted))))


@in_use()
@despite_damage
def read_ahead(slide: Slide, segmenter: Segmenter, focus: Focus, progress: Progress) -> None:
    """Read what learning from strokes on screen will need, while the user paints them."""
    network = load_segmenter() if segmenter.is_format_1 else segmenter.unrefined
    runner = Runner(network, slide, tissue_cells(slide), choose_device(), keep=True)
    every_block = list(runner.windows())
    blocks = list(islice(nearest_first(every_block, focus), MOST_BLOCKS_AHEAD))
    elsewhere = _elsewhere(slide, every_block)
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
def _examples(
    slide: Slide, strokes: np.ndarray, network: Segmenter, device: torch.device, progress: Progress
) -> Painted:
    """Read the features at a sample of the painted tissue, and of the tissue around it and elsewhere."""
    rng = random_from(slide_key(slide))
    tissue = tissue_cells(slide)
    on_tissue = strokes[tissue[strokes[:, 0], strokes[:, 1]]]
    kinds = (on_tissue[on_tissue[:, 2] == each] for each in (TUMOR, STROMA, OTHER))
    painted = np.vstack([rng.permutation(each)[:PAINTED_PER_CLASS] for each in kinds])
    if not len(painted):
        return Painted.unlearnt(strokes)
    runner = Runner(network, slide, tissue, device, keep=True)
    every_block = list(runner.windows())
    elsewhere = _elsewhere(slide, every_block)
    blocks = [block for block in every_block if block in elsewhere or within(painted[:, :2], block).any()]
    around = np.vstack([np.argwhere(tissue[block]) + [span.start for span in block] for block in blocks])
    cells = np.vstack([painted[:, :2], rng.choice(around, min(UNPAINTED, len(around)), replace=False)])

    def read(window: Window) -> np.ndarray:
        return runner.features(window, cells[within(cells, window)])

    features = np.empty((len(cells), TOKEN_FEATURES), np.float16)
    progress.start("Reading", len(blocks))
    for window, found in in_threads(read, iter(blocks)):
        features[within(cells, window)] = found
        progress.advance()
    labels = np.pad(painted[:, 2], (0, len(cells) - len(painted))).astype(np.uint8)
    return Painted(strokes, cells.astype(np.int32), features, labels)


def _elsewhere(slide: Slide, blocks: list[Window]) -> list[Window]:
    """Return the few blocks that stand for the rest of a slide."""
    return [
        blocks[index] for index in random_from(slide_key(slide)).permutation(len(blocks))[:BLOCKS_ELSEWHERE]
    ]
