"""A slide's tumor/stroma mask, block by block and through the cache."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from napari_msdamil.cache.arrays import remembered
from napari_msdamil.cache.eviction import in_use
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.keys import digest
from napari_msdamil.core.maps import Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.encoding.device import choose_device
from napari_msdamil.encoding.features import Focus, by_focus
from napari_msdamil.encoding.threads import in_threads
from napari_msdamil.segmentation.format1 import Format1Runner
from napari_msdamil.segmentation.inference import Runner
from napari_msdamil.segmentation.masks import CELL, Block, Window, blank_mask
from napari_msdamil.segmentation.segmenter import Segmenter, load_segmenter
from napari_msdamil.slides.damage import despite_damage, tell_damage, without_damage
from napari_msdamil.slides.slide import Slide, as_slide
from napari_msdamil.tissues.mask import cached_tissue
from napari_msdamil.tissues.patches import VERSION


@in_use()
@despite_damage
def segment(
    slide: Slide | PathLike,
    *,
    segmenter: Segmenter | PathLike | None = None,
    mpp: float | None = None,
    device: str = "auto",
    focus: Focus | None = None,
    progress: Progress | None = None,
) -> Map:
    """Return a map in cells of 4 µm: 0 glass, 1 tumor, 2 stroma, 3 other tissue.

    Args:
        slide: An open slide, or its path.
        segmenter: A segmenter or its file; by default the starter. What was painted keeps its class.
        mpp: The slide's µm/px, in place of what its file states.
        device: `auto`, `cpu`, `cuda` or `mps`.
        focus: Returns what is on screen. The nearest blocks come first, each emitted as a `Block`.
        progress: Reports the work, and cancels it.
    """
    opened, loaded, chosen = as_slide(slide, mpp), load_segmenter(segmenter), choose_device(device)
    report, key = progress or Progress(), opened.key
    tell_damage(opened.decoder, report)

    def compute() -> np.ndarray:
        mask = loaded.strokes(opened).values
        tissue = tissue_cells(opened)
        runner: Runner | Format1Runner
        if loaded.is_format_1:
            runner = Format1Runner(loaded, opened, tissue, chosen)
        else:
            runner = Runner(loaded, opened, tissue, chosen, keep=focus is not None)
        blocks = list(runner.windows())
        report.start("Segmenting", len(blocks))
        for window, classes in in_threads(runner.classes, nearest_first(blocks, focus)):
            mask[window] = np.where(mask[window], mask[window], classes * tissue[window])
            if focus:
                report.emit(Block(window, mask[window]))
            report.advance()
        return mask

    return Map(remembered(digest("mask", VERSION, key, loaded.fingerprint, chosen.type), compute), CELL)


def tissue_cells(slide: Slide) -> np.ndarray:
    """Return which cells of the mask may be tissue. Kept for the last slide, so that Update is quick."""
    return _tissue_cells(slide, slide.key)


@lru_cache(maxsize=1)
def _tissue_cells(slide: Slide, key: str) -> np.ndarray:
    return without_damage(cached_tissue(slide).resample(blank_mask(slide)), slide).values


def nearest_first(blocks: list[Window], focus: Focus | None) -> Iterator[Window]:
    middles = [[(span.start + span.stop) / 2 * CELL for span in block] for block in blocks]
    return (blocks[index] for index in by_focus(np.reshape(middles, (-1, 2)), np.arange(len(blocks)), focus))
