"""What a new segmenter changes on a few slides, each judged by one field."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, zip_longest

import numpy as np

from napari_msdamil.cache.eviction import in_use
from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.maps import TUMOR, Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.encoding.device import choose_device
from napari_msdamil.exports.drawing import window as drawing
from napari_msdamil.exports.drawing.overlay import Style, mask_overlay
from napari_msdamil.exports.drawing.panes import blend
from napari_msdamil.segmentation.masks import CELL
from napari_msdamil.segmentation.segmenter import Segmenter
from napari_msdamil.slides.damage import despite_damage
from napari_msdamil.storage.cases.study import StudyCases
from napari_msdamil.storage.masks import mask_path
from napari_msdamil.storage.results.result import load_result, load_scores
from napari_msdamil.workflows.segment.slide import runner_for, tissue_cells

PICTURE_SIDE = 112


@dataclass(frozen=True, eq=False)
class Change:
    """The mm² of tumor in a field, and its picture with the cells that changed in their new colours."""

    case: Case
    before: float
    after: float
    picture: np.ndarray


def changes(
    study: StudyCases, cases: Sequence[Case], before: Segmenter, after: Segmenter, progress: Progress
) -> Iterator[Change]:
    """Go through the labels in turn, and through each one's slides with the most known tumor first."""
    by_label = defaultdict(list)
    for case in sorted(cases, key=lambda case: -_known_tumor(study, case)):
        by_label[case.label].append(case)
    for case in filter(None, chain.from_iterable(zip_longest(*by_label.values()))):
        with suppress(InputError):  # segmenting that slide says what is wrong with it
            if not case.mask and (change := _change(study, case, before, after, progress)):
                yield change


def _known_tumor(study: StudyCases, case: Case) -> float:
    with suppress(InputError):
        return float(load_scores(mask_path(study, case), follow=False).areas["tumor_mm2"])
    return 0.0


@in_use()
@despite_damage
def _change(
    study: StudyCases, case: Case, before: Segmenter, after: Segmenter, progress: Progress
) -> Change | None:
    """The field is the block with the most tumor in the stored mask, or else with the most tissue."""
    progress.advance(0)
    slide = case.open_slide()
    runners = [runner_for(each, slide, choose_device(), keep=True) for each in (before, after)]
    tissue = tissue_cells(slide)
    stored = load_result(path).mask if (path := mask_path(study, case)).exists() else None
    tumor = stored.values == TUMOR if stored and stored.values.shape == tissue.shape else tissue
    block = max(runners[1].windows(), key=lambda each: (tumor[each].sum(), tissue[each].sum()), default=None)
    if block is None:
        return None
    old, new = (each.finished(each.classes(block), block) for each in runners)
    top, left = (span.start * CELL for span in block)
    window = drawing.Window.over((top, left, top + len(new) * CELL, left + new.shape[1] * CELL), PICTURE_SIDE)
    overlay = mask_overlay(Map(new * (old != new), CELL, (top, left)), Style())
    picture = blend(window.read(slide), overlay.rgba(window.sample(overlay.heat)), 0.8)
    was, is_now = (np.count_nonzero(each == TUMOR) * (CELL / 1000) ** 2 for each in (old, new))
    return Change(case, was, is_now, picture)
