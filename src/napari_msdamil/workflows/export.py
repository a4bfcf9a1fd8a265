"""Exporting results for other programs and for people."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import pandas as pd

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import InputError, SlideError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.keys import digest
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.exports.case_files import WRITERS, CaseExport, remove_files
from napari_msdamil.exports.checklist import Checklist
from napari_msdamil.exports.hot_spots import hot_spots
from napari_msdamil.exports.tables import SPOT_COLUMNS, spot_rows
from napari_msdamil.storage.cases.study import StudyCases
from napari_msdamil.storage.layout import MASKS, is_study
from napari_msdamil.storage.lock import sole_writer
from napari_msdamil.storage.masks import mask_path, study_segmenter
from napari_msdamil.storage.results.entry import WAITING, Entry, reader_table, review_table
from napari_msdamil.storage.results.folder import ResultsFolder
from napari_msdamil.storage.results.result import Result, is_result, load_result, result_key, results_in
from napari_msdamil.storage.results.tables import OK, distinctly_named, write_table
from napari_msdamil.storage.study import Study
from napari_msdamil.workflows.segment.case import study_mask

FORMATS = tuple(WRITERS)
CASES = "reviews.csv"
READERS = "readers.csv"
SPOTS = "hot_spots.csv"
HOT_SPOTS = 12

GivenResult = Result | PathLike
Exportable = tuple[Result | ResultsFolder, Entry]
"""A result or the folder that holds it, and its row of the worklist."""


@dataclass(frozen=True)
class Exported:
    """The folder of each case that is done, and the reason for each that is not."""

    folders: list[Path]
    failures: list[str]


def export(
    results: GivenResult | Sequence[GivenResult],
    out: PathLike,
    *,
    formats: Sequence[str] = FORMATS,
    slides: PathLike | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Exported:
    """Write a folder for each result, and tables of them all. One bad result does not stop the others.

    `results` are `Result`s, their folders or folders of them. `slides` is where moved slides are now.
    """
    if not formats or set(formats) - set(FORMATS):
        raise InputError(f"Choose formats among {', '.join(FORMATS)}, not {', '.join(formats) or 'none'}.")
    progress = progress or Progress()
    out = Path(out)
    if isinstance(results, Result | str | os.PathLike):
        results = [results]
    if len(results) == 1 and not isinstance(results[0], Result) and is_study(results[0]):
        each_model = partial(export, formats=formats, slides=slides, overwrite=overwrite, progress=progress)
        return _export_study(Study(results[0]), out, each_model, progress)
    entries, jobs = _gather(results, out)
    done = Exported([], [])
    spots = []
    with sole_writer(out, progress):
        checklist = Checklist(out)
        checklist.claim(
            [*jobs, *(out / name for name in (CASES, READERS, SPOTS) if "tables" in formats)],
            overwrite=overwrite,
        )
        for (folder, (source, entry)), share in progress.parts("Exporting", list(jobs.items())):
            try:
                spots += _export_one(folder, source, entry, formats, slides, checklist, share)
                done.folders.append(folder)
            except InputError as error:
                done.failures.append(str(error))
                progress.emit(Note(f"Not exported in full: {error}"))
        if "tables" in formats:
            write_table(review_table(entries), out / CASES)
            write_table(reader_table(entries), out / READERS)
            write_table(pd.DataFrame(spots, columns=SPOT_COLUMNS), out / SPOTS)
        checklist.close()
    return done


def _export_study(
    study: Study, out: Path, export_one: Callable[[ResultsFolder, Path], Exported], progress: Progress
) -> Exported:
    """Each model's results go to a folder of their own, and so do the study's masks."""
    _segment_painted(study, progress)
    folders = [*map(study.results, study.result_names), ResultsFolder(study.path / MASKS)]
    done = Exported([], [])
    for results in filter(results_in, folders):
        part = export_one(results, out / results.path.name)
        done.folders.extend(part.folders)
        done.failures.extend(part.failures)
    return done


def _segment_painted(study: Study, progress: Progress) -> None:
    """Make the mask of each slide that was corrected, where the study does not keep it yet."""
    segmenter = study_segmenter(study)
    for case in study.cases if segmenter.painted else ():
        with suppress(SlideError):
            if (
                not mask_path(study, case).exists()
                and segmenter.key_of(case.open_slide()) in segmenter.painted
            ):
                study_mask(study, case, progress, make=True)


def _loaded(source: ResultsFolder, case: Case, progress: Progress) -> Result:
    """In a study a result has the study's mask, unless its answer was made from the mask that it holds."""
    result = source.load(case)
    is_free = not result.model or not (result.own_mask or {"tumor", "stroma"} & set(result.members))
    if is_free and isinstance(study := source.cohort, StudyCases):
        is_stale = bool(result.mask) and study.segmenter_path.exists()
        result.mask = study_mask(study, case, progress, make=is_stale) or result.mask
    return result


def _export_one(
    folder: Path,
    source: Result | ResultsFolder,
    entry: Entry,
    formats: Sequence[str],
    slides: PathLike | None,
    checklist: Checklist,
    progress: Progress,
) -> list[tuple[Any, ...]]:
    """Write a case's folder, unless an interrupted export has. Returns its rows of hot_spots.csv."""
    result = source if isinstance(source, Result) else _loaded(source, entry.case, progress)
    if entry.result is None and (result.probabilities or entry.status != WAITING):
        remove_files(folder)  # an earlier export's must not pass for the present answer
        raise InputError(f"{entry.case.name} has no score now: {entry.status}")
    spots = hot_spots(result, HOT_SPOTS)
    answer = result.model, result.inputs, result.probabilities, result.mask, entry.case.roi
    stamp = digest(
        sorted(formats), *answer, entry.case.label, entry.label, entry.case.patient, entry.reviews, entry.ihc
    )
    if not checklist.is_finished(folder, stamp):
        checklist.mark(folder, "")
        files = CaseExport(folder, result, spots, entry, slides, progress)
        for name in filter(formats.__contains__, WRITERS):
            WRITERS[name](files)
        checklist.mark(folder, stamp)
    return spot_rows(entry.case.name, result, spots)


def _gather(sources: Sequence[GivenResult], out: Path) -> tuple[list[Entry], dict[Path, Exportable]]:
    """Return the table's rows, which may include cases without a result, and the results by their folders."""

    @cache
    def listed(folder: Path) -> dict[Path, Exportable]:
        results = ResultsFolder(folder)
        return {entry.folder: (results, entry) for entry in results.entries()}

    pairs: list[Exportable] = []
    for source in sources:
        if isinstance(source, Result):
            pairs.append(_alone(source))
        elif is_result(path := Path(source).resolve()):
            pairs.append(listed(path.parent).get(path) or _alone(load_result(path)))
        elif results_in(path):
            pairs += listed(path).values()
        else:
            raise InputError(f"{source} holds no results. Name a folder that predict or segment wrote.")
    cases = distinctly_named([entry.case for _, entry in pairs])
    pairs = [(source, replace(entry, case=case)) for (source, entry), case in zip(pairs, cases, strict=True)]
    jobs: dict[Path, Exportable] = {}
    for source, entry in pairs:
        if isinstance(source, Result) or entry.folder.exists():
            if (folder := out / entry.case.key) in jobs:
                raise InputError(
                    f"There are two results of {entry.case.slide}. Export them to different folders."
                )
            jobs[folder] = source, entry
    return [entry for _, entry in pairs], jobs


def _alone(result: Result) -> Exportable:
    entry = Entry(Case(slide := Path(result.slide), key=result_key(slide)), Path())
    return result, replace(entry, result=result, status=OK) if result.probabilities else entry
