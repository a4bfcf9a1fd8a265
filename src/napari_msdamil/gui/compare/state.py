"""What the IHC tab knows of one H&E slide, and what it saves."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from napari import Viewer

from napari_msdamil.core.files import PathLike
from napari_msdamil.core.maps import Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.exports.drawing.overlay import Style
from napari_msdamil.gui.layers.slides import MASK, find_map, map_of
from napari_msdamil.gui.session import OpenCase
from napari_msdamil.ihc.agreement.comparison import BASELINE, Comparison
from napari_msdamil.ihc.agreement.marker import THRESHOLD
from napari_msdamil.ihc.counting.shares import Count
from napari_msdamil.ihc.registration.warp import Warp
from napari_msdamil.segmentation.imported import read_mask
from napari_msdamil.slides.slide import open_slide
from napari_msdamil.storage.masks import study_of
from napari_msdamil.storage.results.agreement import StoredAgreement, agreements_in, save_agreement
from napari_msdamil.storage.results.agreement_table import agreement_rows, agreement_table, count_cells
from napari_msdamil.storage.results.alignment import best_alignment, save_alignment
from napari_msdamil.storage.results.result import Result
from napari_msdamil.storage.results.tables import write_table
from napari_msdamil.workflows.compare.pair import compare
from napari_msdamil.workflows.segment.case import study_mask

UNSTORED = ("lasso",)
"""A shape that was only drawn on screen is not kept, so neither are its figures."""


@dataclass
class Compared:
    """`warps` has every alignment so far by IHC file, and `comparisons` those with `result` by marker.

    `kinds` says how each marker is to be counted, and `counts` has what was counted of it.
    """

    shown: OpenCase
    warps: dict[Path, Warp]
    alignments: Path | None = None
    """The study's folder for this slide's alignments, which needs no result."""
    result: Result | None = None
    comparisons: dict[str, Comparison] = field(default_factory=dict)
    kinds: dict[str, str] = field(default_factory=dict)
    counts: dict[str, Count] = field(default_factory=dict)

    def drop_stale(self) -> bool:
        """Forget the scores if the slide has a new result, and return whether there were any."""
        stale = self.result is not self.shown.result and bool(self.comparisons)
        if stale:
            self.comparisons.clear()
            self.counts.clear()
        return stale

    def recall(self, marker: str) -> float:
        """Take up the kind of marker that was stored, and return its threshold."""
        own, shared = (
            agreements_in(each).get(marker) if each else None for each in (self.shown.folder, self.alignments)
        )
        row = (own and own.counts) or next((each.rows[0] for each in (shared, own) if each and each.rows), {})
        self.kinds.setdefault(marker, row.get("kind", ""))
        return float(row.get("dab_threshold", THRESHOLD))

    def count_cells(self) -> dict[str, dict[str, Any]]:
        """Return the figures of each marker: as counted now, or else as they were stored."""
        stored = self._stored()
        cells = {marker: each.counts for marker, each in stored.items() if marker not in self.comparisons}
        cells |= {marker: count_cells(count) for marker, count in self.counts.items()}
        return {marker: cells[marker] for marker in sorted(cells) if cells[marker]}

    def job(
        self, viewer: Viewer, path: Path, threshold: float, landmarks: np.ndarray | None
    ) -> Callable[[Progress], Comparison]:
        """Return the work of comparing one section. An alignment from before is used again."""
        self.drop_stale()
        shown = self.shown
        known = self.warps.get(path)
        mask = self._mask_on_screen(viewer)
        self.result = result = shown.result

        def work(progress: Progress) -> Comparison:
            he = shown.slide
            ihc = open_slide(path)
            tumor = mask
            warp = best_alignment([shown.folder, self.alignments], he, ihc, known)
            if tumor is None and shown.case.mask:
                tumor = read_mask(shown.case.mask, he)
            tumor = tumor or study_mask(study_of([shown.case]), shown.case, progress)
            return compare(
                he,
                ihc,
                result,
                mask=tumor,
                warp=warp,
                landmarks=landmarks,
                threshold=threshold,
                progress=progress,
            )

        return work

    def keep(self, marker: str, comparison: Comparison) -> None:
        self.warps[comparison.aligned.ihc.path] = comparison.aligned.warp
        self.comparisons[marker] = comparison

    def save_alignment(self, marker: str) -> None:
        for folder in filter(None, (self.alignments, self.shown.folder)):
            save_alignment(folder, self.comparisons[marker].aligned, marker)

    def save_scores(self, marker: str) -> None:
        """They go with the result. What depends on no model also goes with the alignments."""
        comparison = self._counted()[marker]
        if self.result is not self.shown.result:
            return
        kind = self.kinds.get(marker, "")
        if self.shown.folder and not _holds_more(self.shown.folder, marker, kind, comparison):
            save_agreement(self.shown.folder, marker, comparison, UNSTORED)
        if self.alignments and not _holds_more(self.alignments, marker, kind, comparison):
            own = replace(comparison, agreements={BASELINE: comparison.agreements[BASELINE]}, warnings=())
            save_agreement(self.alignments, marker, own, (*UNSTORED, "attended", "rest"))

    def save_figure(self, path: PathLike, style: Style) -> None:
        from napari_msdamil.exports.figure import save_comparison

        save_comparison(path, self._counted(), self.result, style)

    def save_table(self, path: PathLike) -> None:
        case = self.shown.case
        rows = [row for each in self._counted().items() for row in agreement_rows(case, *each)]
        write_table(agreement_table(rows), path)

    def _counted(self) -> dict[str, Comparison]:
        return {
            marker: replace(each, count=self.counts.get(marker)) for marker, each in self.comparisons.items()
        }

    def _stored(self) -> dict[str, StoredAgreement]:
        folders = filter(None, (self.alignments, self.shown.folder))
        return {marker: each for folder in folders for marker, each in agreements_in(folder).items()}

    def _mask_on_screen(self, viewer: Viewer) -> Map | None:
        layer = find_map(viewer, self.shown.slide, MASK)
        return None if layer is None else replace(map_of(layer), values=np.array(layer.data))


def _holds_more(folder: Path, marker: str, kind: str, comparison: Comparison) -> bool:
    """Whether this kind of count is stored with more fields, or with a mask that this window lacks."""
    stored = known.counts if (known := agreements_in(folder).get(marker)) else {}
    if stored.get("kind") != kind:
        return False
    if not (count := comparison.count):  # the counting has not given a field yet
        return True
    if stored.get("dab_threshold") != count.threshold:
        return False
    return stored["fields_counted"] > count.done or (
        "tumor_counted" in stored and "tumor" not in count.regions
    )
