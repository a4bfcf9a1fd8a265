"""What the Compare widget knows of one H&E slide, and what it saves."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from napari import Viewer
from napari.utils.events import EventEmitter

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.maps import Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.gui.layers.slides import MASK, Record, find_map, map_of
from napari_msdamil.ihc.agreement.comparison import Comparison
from napari_msdamil.ihc.registration.warp import Warp
from napari_msdamil.segmentation.imported import read_mask
from napari_msdamil.slides.slide import open_slide
from napari_msdamil.storage.results.agreement import save_agreement
from napari_msdamil.storage.results.agreement_table import agreement_rows, agreement_table
from napari_msdamil.storage.results.alignment import best_alignment, save_alignment
from napari_msdamil.storage.results.result import Result, result_path
from napari_msdamil.storage.results.tables import write_table
from napari_msdamil.workflows.compare.pair import compare

scores_saved = EventEmitter(type_name="scores_saved")
"""Fires with the `folder` of a result whose agreement with IHC has been saved."""


@dataclass
class Compared:
    """`warps` has every alignment so far by IHC file, and `comparisons` those with `result` by marker."""

    record: Record
    warps: dict[Path, Warp]
    result: Result | None = None
    comparisons: dict[str, Comparison] = field(default_factory=dict)

    def drop_stale(self) -> bool:
        """Forget the scores if the slide has a new result, and return whether there were any."""
        stale = self.result is not self.record.result and bool(self.comparisons)
        if stale:
            self.comparisons.clear()
        return stale

    def job(
        self, viewer: Viewer, path: Path, threshold: float, landmarks: np.ndarray | None
    ) -> Callable[[Progress], Comparison]:
        """Return the work of comparing one section. An alignment from before is used again."""
        self.drop_stale()
        record, known, mask = self.record, self.warps.get(path), self._mask_on_screen(viewer)
        self.result = result = record.result

        def work(progress: Progress) -> Comparison:
            he, ihc, tumor = record.slide, open_slide(path), mask
            warp = best_alignment([record.folder], he, ihc, known)
            if tumor is None and record.case and record.case.mask:
                tumor = read_mask(record.case.mask, he)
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

    def save_alignments(self) -> None:
        if self.record.folder:
            for marker, comparison in self.comparisons.items():
                save_alignment(self.record.folder, comparison.aligned, marker)
                save_agreement(self.record.folder, marker, comparison)
            scores_saved(folder=self.record.folder)

    def save_result(self, out: PathLike) -> Path:
        """Save the slide's result in a folder of results, with its alignments."""
        record = self.record
        folder = result_path(out, record.slide.path)
        if not (record.folder and record.folder.resolve() == folder.resolve()):
            if folder.exists():
                raise InputError(f"{folder} already exists. Choose another folder.")
            (record.result or Result.of(record.slide)).save(folder)
        record.folder = folder
        self.save_alignments()
        return folder

    def save_figure(self, path: PathLike) -> None:
        from napari_msdamil.exports.ihc_figure import save_figure

        save_figure(path, self.comparisons, self.result.attention if self.result else {})

    def save_table(self, path: PathLike) -> None:
        case = self.record.case or Case(self.record.slide.path)
        rows = [row for each in self.comparisons.items() for row in agreement_rows(case, *each)]
        write_table(agreement_table(rows), path)

    def _mask_on_screen(self, viewer: Viewer) -> Map | None:
        layer = find_map(viewer, self.record.slide, MASK)
        return None if layer is None else replace(map_of(layer), values=np.array(layer.data))
