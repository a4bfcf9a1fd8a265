"""Comparing every IHC section of some cases, into a folder of results, figures and one table."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import Failure, InputError, SlideError
from napari_msdamil.core.files import refuse_existing
from napari_msdamil.core.maps import Map
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.exports.drawing.overlay import Style
from napari_msdamil.exports.figure import save_comparison
from napari_msdamil.exports.nuclei import write_nuclei
from napari_msdamil.ihc.agreement.comparison import Comparison, check_threshold
from napari_msdamil.ihc.agreement.marker import THRESHOLD
from napari_msdamil.ihc.counting.fields import NUCLEAR
from napari_msdamil.ihc.counting.sampling import count_marker, fields_of
from napari_msdamil.segmentation.imported import read_mask
from napari_msdamil.slides.slide import Slide, as_slide, open_slide
from napari_msdamil.storage.cases.study import StudyCases
from napari_msdamil.storage.layout import is_study
from napari_msdamil.storage.masks import study_segmenter
from napari_msdamil.storage.results.agreement import agreements_in, save_agreement
from napari_msdamil.storage.results.agreement_table import agreement_rows, agreement_table
from napari_msdamil.storage.results.alignment import best_alignment, save_alignment
from napari_msdamil.storage.results.folder import ResultsFolder
from napari_msdamil.storage.results.result import (
    Result,
    is_result,
    load_result,
    load_scores,
    result_path,
    results_in,
)
from napari_msdamil.storage.results.tables import distinctly_named, write_table
from napari_msdamil.tissues.regions import read_regions
from napari_msdamil.workflows.batch.runner import each_slide
from napari_msdamil.workflows.compare.pair import compare
from napari_msdamil.workflows.segment.case import study_mask

TABLE = "agreement.csv"


@dataclass(frozen=True)
class CompareJob:
    """Compares a case of `out`, by its result in `results`, which is only read, or else in `out`.

    With `segment`, a case that has no tumor mask gets its study's or the starter's. The markers in `kinds`
    are counted, and with `qupath` their nuclei are written out.
    """

    out: Path
    results: Path | None = None
    threshold: float = THRESHOLD
    landmarks: np.ndarray | None = None
    segment: bool = False
    device: str = "auto"
    seed: int = 0
    overwrite: bool = False
    kinds: Mapping[str, str] = field(default_factory=dict)
    qupath: bool = False

    def __call__(self, case: Case, progress: Progress) -> list[dict[str, Any]]:
        try:
            he, source, result = self._open(case)
            mask = self._mask(case, he, result, progress)
            regions = read_regions(case.roi, he, progress) if case.roi and self.kinds else None
        except InputError as error:  # one damaged result or mask must not stop the other cases
            raise SlideError(str(error)) from error
        folder = self._folder.path_of(case)
        is_there = folder == source or (is_result(folder) and not self.overwrite and _holds(folder, result))
        if not is_there:  # else an interrupted run may have drawn the figure
            for path in (folder, figure_path(folder)):
                refuse_existing(path, overwrite=self.overwrite)
        outcomes: dict[str, Comparison | Failure] = {}
        for marker, share in progress.parts("Stains", list(case.ihc)):
            outcome = self._compare(he, case.ihc[marker], result, mask, [source, folder], share)
            if isinstance(outcome, Comparison) and marker in self.kinds:
                outcome = _counted(outcome, self.kinds[marker], regions, share)
            outcomes[marker] = outcome
        if done := {marker: each for marker, each in outcomes.items() if isinstance(each, Comparison)}:
            if not is_there:
                self._folder.save(case, result)
            for marker, comparison in done.items():
                save_alignment(folder, comparison.aligned, marker)
                save_agreement(folder, marker, comparison)
                if self.qupath and comparison.count and self.kinds[marker] == NUCLEAR:
                    write_nuclei(folder.with_suffix(f".{quote(marker, safe=' ')}.geojson"), comparison.count)
            save_comparison(figure_path(folder), done, result, Style())
        return [row for marker, each in outcomes.items() for row in agreement_rows(case, marker, each)]

    @cached_property
    def _folder(self) -> ResultsFolder:
        return ResultsFolder(self.out)

    @cached_property
    def _study(self) -> StudyCases | None:
        """The study that the results are in."""
        places = (place for each in (self.results, self.out) if each for place in each.resolve().parents[:3])
        return next(map(StudyCases, filter(is_study, places)), None)

    @cached_property
    def _sources(self) -> dict[str, list[Path]]:
        """The results in `results`, by fingerprint."""
        sources: dict[str, list[Path]] = {}
        for path in (self.results, *results_in(self.results)) if self.results else ():
            with suppress(InputError):
                sources.setdefault(load_scores(path).fingerprint, []).append(path.resolve())
        return sources

    def _source(self, case: Case, he: Slide) -> Path | None:
        if self.results is None:
            own = self._folder.path_of(case)
            return own if is_result(own) and he.is_known_as(load_scores(own).fingerprint) else None
        alike = he.look_up(self._sources) or []
        own = result_path(self.results.resolve(), he.path)
        for path in () if alike else filter(is_result, (self.results, own)):
            load_scores(path)  # says why it cannot be read
        return own if own in alike else next(iter(alike), None)

    def _open(self, case: Case) -> tuple[Slide, Path | None, Result]:
        """Return the H&E at its result's µm/px, the result's folder if it has one, and the result."""
        he = case.open_slide()
        source = self._source(case, he)
        if self.results and source is None:
            raise SlideError(f"{he.path}: {self.results} holds no result of this slide.")
        result = load_result(source) if source else Result.of(he)
        result = replace(result, slide=str(he.path), fingerprint=he.fingerprint)
        if case.mpp and result.mpp and case.mpp != result.mpp:
            raise SlideError(f"{he.path}: its result was made at {result.mpp} µm/px, not {case.mpp}.")
        return as_slide(he, result.mpp), source, result

    def _mask(self, case: Case, he: Slide, result: Result, progress: Progress) -> Map | None:
        if case.mask:
            return read_mask(case.mask, he, progress)
        study = self._study
        if study and (own := study.case_of(he)) and (kept := study_mask(study, own, progress)):
            return kept
        if result.mask is None and self.segment:
            from napari_msdamil.workflows.segment.slide import segment

            return segment(he, segmenter=study_segmenter(study), device=self.device, progress=progress)
        return None

    def _compare(
        self,
        he: Slide,
        path: Path,
        result: Result,
        mask: Map | None,
        saved: list[Path | None],
        progress: Progress,
    ) -> Comparison | Failure:
        try:
            ihc = open_slide(path)
            warp = best_alignment(saved, he, ihc)
            options: dict[str, Any] = {
                "landmarks": self.landmarks,
                "threshold": self.threshold,
                "seed": self.seed,
            }
            return compare(he, ihc, result, mask=mask, warp=warp, progress=progress, **options)
        except SlideError as error:
            progress.emit(Note(str(error)))
            return Failure(str(error))


def _counted(comparison: Comparison, kind: str, regions: Map | None, progress: Progress) -> Comparison:
    """A section that cannot be counted keeps its scores."""
    if regions:
        comparison = replace(comparison, regions=comparison.regions | {"drawn": regions})
    try:
        return replace(comparison, count=count_marker(comparison, fields_of(comparison, kind), progress))
    except SlideError as error:
        return replace(comparison, uncounted=str(error))


def compare_cohort(cases: Sequence[Case], job: CompareJob, progress: Progress | None = None) -> pd.DataFrame:
    """Compare the cases that have an IHC section, write the table, and return their rows."""
    progress, stained = progress or Progress(), [case for case in cases if case.ihc]
    check_threshold(job.threshold)
    if not stained:
        raise InputError("No case has an IHC section. Name them in a column ihc or ihc_<marker>.")
    if job.landmarks is not None and sum(len(case.ihc) for case in stained) > 1:
        raise InputError("Landmarks belong to one pair of slides. Compare that pair alone.")
    if job.results and not job.results.is_dir():
        raise InputError(f"{job.results}: there is no such folder of results.")
    folder = ResultsFolder(job.out)
    with folder.writing(progress):
        refuse_existing(job.out / TABLE, overwrite=job.overwrite)
        if len(stained) < len(cases):
            progress.emit(Note(f"{len(cases) - len(stained)} of {len(cases)} slides have no IHC section."))
        recorded = distinctly_named(folder.add(stained, progress))
        stained = [replace(case, ihc=given.ihc) for case, given in zip(recorded, stained, strict=True)]
        rows = []
        for case, outcome in zip(stained, each_slide("Comparing", stained, job, progress), strict=True):
            if isinstance(outcome, Failure):
                rows += [row for marker in case.ihc for row in agreement_rows(case, marker, outcome)]
            else:
                rows += outcome
        write_table(agreement_table([*_other_rows(folder, stained), *rows]), job.out / TABLE)
    return agreement_table(rows)


def _other_rows(folder: ResultsFolder, compared: Sequence[Case]) -> list[dict[str, Any]]:
    """Return the rows of the pairs that earlier runs compared."""
    done = {(case.key, marker) for case in compared for marker in case.ihc}
    return [
        row
        for case in distinctly_named(folder.cohort.cases)
        for marker, agreement in agreements_in(folder.path_of(case)).items()
        if (case.key, marker) not in done
        for row in agreement_rows(case, marker, agreement.rows)
    ]


def _holds(folder: Path, result: Result) -> bool:
    there = load_scores(folder)
    return (there.model, there.inputs, there.probabilities) == (
        result.model,
        result.inputs,
        result.probabilities,
    )


def figure_path(result: Path) -> Path:
    return result.with_suffix(".ihc.png")
