"""A slide's tumor/stroma mask, block by block and through the cache."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
import torch

from napari_msdamil.cache import arrays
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

MOST_BLOCKS_KEPT = 32
"""What the network sees of a block takes 1.7 MB, so a batch keeps it only of slides as small as a biopsy."""


@in_use()
@despite_damage
def segment(
    slide: Slide | PathLike,
    *,
    segmenter: Segmenter | PathLike | None = None,
    mpp: float | None = None,
    device: str = "auto",
    focus: Focus | None = None,
    keep: bool = False,
    progress: Progress | None = None,
) -> Map:
    """Return a map in cells of 4 µm: 0 glass, 1 tumor, 2 stroma, 3 other tissue.

    Args:
        slide: An open slide, or its path.
        segmenter: A segmenter or its file; by default the starter. What was painted keeps its class.
        mpp: The slide's µm/px, in place of what its file states.
        device: `auto`, `cpu`, `cuda` or `mps`.
        focus: Returns what is on screen. The nearest blocks come first, each emitted as a `Block`.
        keep: Keep in the cache what the network sees of a small slide, so that other strokes or labels give
            their mask at once. With `focus` that is done for any slide.
        progress: Reports the work, and cancels it.
    """
    opened, loaded, chosen = as_slide(slide, mpp), load_segmenter(segmenter), choose_device(device)
    report = progress or Progress()
    tell_damage(opened.decoder, report)
    key = _key("mask", opened, loaded, chosen)
    return Map(arrays.remembered(key, lambda: _masks(opened, [loaded], chosen, report, focus, keep)[0]), CELL)


@in_use()
@despite_damage
def segment_by_each(slide: Slide, segmenters: Sequence[Segmenter], device: str, progress: Progress) -> None:
    """Put into the cache the masks of segmenters that share their network, which runs only once."""
    chosen = choose_device(device)
    keys = {_key("mask", slide, each, chosen): each for each in segmenters}
    if missing := {key: each for key, each in keys.items() if arrays.load(key) is None}:
        for key, mask in zip(missing, _masks(slide, [*missing.values()], chosen, progress), strict=True):
            arrays.store(key, mask)


@in_use()
@despite_damage
def tumor_sample(slide: Slide, network: Segmenter, device: str, progress: Progress) -> np.ndarray:
    """Return `Runner.tumor_sample`. Segmenting leaves it in the cache, so it costs little afterwards."""
    chosen = choose_device(device)
    while (sample := arrays.load(_key("tumor sample", slide, network, chosen))) is None:
        key = _key("mask", slide, network, chosen)
        arrays.store(key, _masks(slide, [network], chosen, progress, keep=True)[0])
    return sample[1:]


def runner_for(
    segmenter: Segmenter, slide: Slide, device: torch.device, *, keep: bool
) -> Runner | Format1Runner:
    if segmenter.is_format_1:
        return Format1Runner(segmenter, slide, tissue_cells(slide), device)
    return Runner(segmenter, slide, tissue_cells(slide), device, keep=keep)


def _key(kind: str, slide: Slide, segmenter: Segmenter, device: torch.device) -> str:
    return digest(kind, VERSION, slide.key, segmenter.fingerprint, device.type)


def _masks(
    slide: Slide,
    segmenters: Sequence[Segmenter],
    device: torch.device,
    progress: Progress,
    focus: Focus | None = None,
    keep: bool = False,
) -> list[np.ndarray]:
    """The segmenters share their network and their strokes."""
    sample_key = _key("tumor sample", slide, segmenters[0].unrefined, device)
    strokes = segmenters[0].strokes(slide).values
    blocks = list(runner_for(segmenters[0], slide, device, keep=False).windows())
    keep = focus is not None or (keep and len(blocks) <= MOST_BLOCKS_KEPT)
    runners = [runner_for(each, slide, device, keep=keep) for each in segmenters]
    masks = [np.zeros_like(strokes) for _ in runners]

    def finished(index: int, window: Window) -> np.ndarray:
        classes = runners[index].finished(masks[index][window], window)
        return np.where(strokes[window], strokes[window], classes)

    def classify(window: Window) -> list[np.ndarray]:
        return [each.classes(window) for each in runners]

    progress.start("Segmenting", len(blocks))
    for window, parts in in_threads(classify, nearest_first(blocks, focus)):
        for mask, classes in zip(masks, parts, strict=True):
            mask[window] = classes
        if focus:
            progress.emit(Block(window, finished(0, window)))
        progress.advance()
    if isinstance(first := runners[0], Runner):
        arrays.remembered(sample_key, lambda: np.pad(first.tumor_sample(), ((1, 0), (0, 0))))  # never empty
    whole = slice(0, strokes.shape[0]), slice(0, strokes.shape[1])
    return [finished(index, whole) for index in range(len(masks))]


def tissue_cells(slide: Slide) -> np.ndarray:
    """Return which cells of the mask may be tissue. Kept for the last slide, so that Update is quick."""
    return _tissue_cells(slide, slide.key)


@lru_cache(maxsize=1)
def _tissue_cells(slide: Slide, key: str) -> np.ndarray:
    return without_damage(cached_tissue(slide).resample(blank_mask(slide)), slide).values


def nearest_first(blocks: list[Window], focus: Focus | None) -> Iterator[Window]:
    middles = [[(span.start + span.stop) / 2 * CELL for span in block] for block in blocks]
    return (blocks[index] for index in by_focus(np.reshape(middles, (-1, 2)), np.arange(len(blocks)), focus))
