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
from napari_msdamil.core.drafts import remove
from napari_msdamil.core.errors import InputError, SlideError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.keys import digest
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.exports import geojson
from napari_msdamil.exports.case_report import write_report
from napari_msdamil.exports.hot_spots import HotSpot, hot_spots
from napari_msdamil.exports.journal import Journal
from napari_msdamil.exports.ome_zarr import write_maps
from napari_msdamil.exports.tables import SPOT_COLUMNS, patch_table, spot_rows
from napari_msdamil.segmentation.measures import measure
from napari_msdamil.storage.cases.study import StudyCases
from napari_msdamil.storage.layout import MASKS, is_study
from napari_msdamil.storage.lock import sole_writer
from napari_msdamil.storage.masks import mask_path, study_segmenter
from napari_msdamil.storage.results.entry import WAITING, Entry, reader_table, review_table
from napari_msdamil.storage.results.folder import ResultsFolder
from napari_msdamil.storage.results.result import Result, is_result, load_result, result_key, results_in
from napari_msdamil.storage.results.tables import OK, distinctly_named, write_table
from napari_msdamil.storage.study import Study
from napari_msdamil.tissues.regions import read_regions
from napari_msdamil.workflows.segment.case import study_mask

FORMATS = ("report", "geojson", "maps", "tables")
CASES = "reviews.csv"
READERS = "readers.csv"
SPOTS = "hot_spots.csv"
CASE_FILES = ("report.html", "hot_spots.geojson", "mask.geojson", "bed.geojson", "maps", "patches.csv")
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
        journal = Journal(out)
        journal.claim(
            [*jobs, *(out / name for name in (CASES, READERS, SPOTS) if "tables" in formats)],
            overwrite=overwrite,
        )
        for (folder, (source, entry)), share in progress.parts("Exporting", list(jobs.items())):
            try:
                spots += _export_one(folder, source, entry, formats, slides, journal, share)
                done.folders.append(folder)
            except InputError as error:
                done.failures.append(str(error))
                progress.emit(Note(f"Not exported in full: {error}"))
        if "tables" in formats:
            write_table(review_table(entries), out / CASES)
            write_table(reader_table(entries), out / READERS)
            write_table(pd.DataFrame(spots, columns=SPOT_COLUMNS), out / SPOTS)
        journal.close()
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
    for case in study.cases if segmenter.lessons else ():
        with suppress(SlideError):
            if (
                not mask_path(study, case).exists()
                and segmenter.key_of(case.open_slide()) in segmenter.lessons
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
    journal: Journal,
    progress: Progress,
) -> list[tuple[Any, ...]]:
    """Write a case's folder, unless an interrupted export has. Returns its rows of hot_spots.csv."""
    result = source if isinstance(source, Result) else _loaded(source, entry.case, progress)
    if entry.result is None and (result.probabilities or entry.status != WAITING):
        for name in CASE_FILES:  # an earlier export's must not pass for the present answer
            remove(folder / name)
        raise InputError(f"{entry.case.name} has no score now: {entry.status}")
    spots = hot_spots(result, HOT_SPOTS)
    answer = result.model, result.inputs, result.probabilities, result.mask, entry.case.roi
    stamp = digest(
        sorted(formats), *answer, entry.case.label, entry.label, entry.case.patient, entry.reviews, entry.ihc
    )
    if not journal.is_finished(folder, stamp):
        journal.mark(folder, "")
        _write_maps_and_patches(folder, result, formats)
        _write_with_slide(folder, result, spots, entry, formats, slides, progress)
        journal.mark(folder, stamp)
    return spot_rows(entry.case.name, result, spots)


def _write_maps_and_patches(folder: Path, result: Result, formats: Sequence[str]) -> None:
    if "maps" in formats:
        write_maps(folder / "maps", result)
    if "tables" in formats and result.attention:
        write_table(patch_table(result), folder / "patches.csv")


def _write_with_slide(
    folder: Path,
    result: Result,
    spots: list[HotSpot],
    entry: Entry,
    formats: Sequence[str],
    slides: PathLike | None,
    progress: Progress,
) -> None:
    if not {"geojson", "report"} & set(formats):
        return
    slide = result.open_slide(slides and Path(slides) / Path(result.slide).name)
    regions = read_regions(entry.case.roi, slide) if result.mask and entry.case.roi else None
    measures = result.mask and measure(result.mask, regions)
    if "geojson" in formats:
        files = {
            "hot_spots.geojson": geojson.hot_spot_features(spots, slide, result.main_output),
            "mask.geojson": geojson.mask_features(result.mask, slide, progress) if result.mask else [],
            "bed.geojson": geojson.bed_features(measures, slide) if measures else [],
        }
        for name, features in files.items():
            if features or (folder / name).exists():  # an earlier result's must not pass for this one's
                geojson.write_features(folder / name, features)
    if "report" in formats:
        write_report(folder / "report.html", slide, result, spots, entry, measures)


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
