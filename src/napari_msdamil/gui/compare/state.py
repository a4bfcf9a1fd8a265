"""What the Compare widget knows of one H&E slide, and what it saves."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from napari import Viewer

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.maps import Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.exports.drawing.overlay import Style
from napari_msdamil.gui.layers.slides import MASK, find_map, map_of
from napari_msdamil.gui.session import OpenCase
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


@dataclass
class Compared:
    """`warps` has every alignment so far by IHC file, and `comparisons` those with `result` by marker."""

    shown: OpenCase
    warps: dict[Path, Warp]
    alignments: Path | None = None
    """The study's folder for this slide's alignments, which needs no result."""
    result: Result | None = None
    comparisons: dict[str, Comparison] = field(default_factory=dict)

    def drop_stale(self) -> bool:
        """Forget the scores if the slide has a new result, and return whether there were any."""
        stale = self.result is not self.shown.result and bool(self.comparisons)
        if stale:
            self.comparisons.clear()
        return stale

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
        self._save_in(self.alignments, self.shown.folder)

    def _save_in(self, alignments: Path | None, result: Path | None) -> None:
        for marker, comparison in self.comparisons.items():
            if folder := alignments or result:
                save_alignment(folder, comparison.aligned, marker)
            if result and self.result is self.shown.result:
                save_agreement(result, marker, comparison)

    def save_result(self, out: PathLike) -> Path:
        """Save the slide's result in a folder of results, with its alignments."""
        shown = self.shown
        folder = result_path(out, shown.slide.path)
        if not (shown.folder and shown.folder.resolve() == folder.resolve()):
            if folder.exists():
                raise InputError(f"{folder} already exists. Choose another folder.")
            (shown.result or Result.of(shown.slide)).save(folder)
        shown.folder = shown.folder or folder
        self._save_in(None, folder)
        return folder

    def save_figure(self, path: PathLike, style: Style) -> None:
        from napari_msdamil.exports.figure import save_comparison

        save_comparison(path, self.comparisons, self.result, style)

    def save_table(self, path: PathLike) -> None:
        case = self.shown.case
        rows = [row for each in self.comparisons.items() for row in agreement_rows(case, *each)]
        write_table(agreement_table(rows), path)

    def _mask_on_screen(self, viewer: Viewer) -> Map | None:
        layer = find_map(viewer, self.shown.slide, MASK)
        return None if layer is None else replace(map_of(layer), values=np.array(layer.data))
