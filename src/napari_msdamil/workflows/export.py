"""Exporting results for other programs and for people."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import pandas as pd

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike, refuse_existing
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.exports import geojson
from napari_msdamil.exports.case_report import write_report
from napari_msdamil.exports.hot_spots import HotSpot, hot_spots
from napari_msdamil.exports.ome_zarr import write_maps
from napari_msdamil.exports.tables import SPOT_COLUMNS, patch_table, spot_rows
from napari_msdamil.storage.results.cases import recorded_cases
from napari_msdamil.storage.results.result import (
    Result,
    is_result,
    load_result,
    load_scores,
    result_path,
    results_in,
)
from napari_msdamil.storage.results.review import load_reviews
from napari_msdamil.storage.results.tables import OK, write_table
from napari_msdamil.workflows.review.worklist import Entry, read_entry, read_worklist, review_table

FORMATS = ("report", "geojson", "maps", "tables")
CASES, SPOTS = "reviews.csv", "hot_spots.csv"
HOT_SPOTS = 12

Source = Result | PathLike
Job = tuple[Result | Path, Entry]
"""A result or its folder, and its row of the worklist."""


@dataclass(frozen=True)
class Exported:
    """The folder of each case that is done, and the reason for each that is not."""

    folders: list[Path]
    failures: list[str]


def export(
    results: Source | Sequence[Source],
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
    progress, done, rows = progress or Progress(), Exported([], []), []
    entries, found = _gather([results] if isinstance(results, Result | str | os.PathLike) else results)
    jobs = _by_folder(found, Path(out), done.failures)
    for path in (*jobs, *(Path(out) / name for name in (CASES, SPOTS) if "tables" in formats)):
        refuse_existing(path, overwrite=overwrite)
    for (folder, (source, entry)), share in progress.parts("Exporting", list(jobs.items())):
        try:
            result = source if isinstance(source, Result) else load_result(source)
            spots = hot_spots(result, HOT_SPOTS)
            rows += spot_rows(entry.case.name, result, spots)
            _write_maps_and_patches(folder, result, formats)
            _write_with_slide(folder, result, spots, entry, formats, slides, share)
            done.folders.append(folder)
        except InputError as error:
            done.failures.append(str(error))
    for failure in done.failures:
        progress.emit(Note(f"Not exported in full: {failure}"))
    if "tables" in formats:
        write_table(review_table(entries), Path(out) / CASES)
        write_table(pd.DataFrame(rows, columns=SPOT_COLUMNS), Path(out) / SPOTS)
    return done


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
    if "geojson" in formats:
        files = {
            "hot_spots.geojson": geojson.hot_spot_features(spots, slide, result.prediction or ""),
            "mask.geojson": geojson.mask_features(result.mask, slide, progress) if result.mask else [],
        }
        for name, features in files.items():
            if features or (folder / name).exists():  # an earlier result's must not pass for this one's
                geojson.write_features(folder / name, features)
    if "report" in formats:
        write_report(folder / "report.html", slide, result, spots, entry.case, entry.review, entry.ihc)


def _gather(sources: Sequence[Source]) -> tuple[list[Entry], list[Job]]:
    """Return the rows of the table, which may include cases without a result, and the results."""
    cases_in, reviews_in = cache(recorded_cases), cache(load_reviews)
    entries: list[Entry] = []
    found: list[Job] = []
    for source in sources:
        if isinstance(source, Result):
            entry = Entry(Case(Path(source.slide)), Path())
            entries.append(replace(entry, result=source, status=OK) if source.probabilities else entry)
            found.append((source, entries[-1]))
        elif is_result(path := Path(source)):
            entry = read_entry(path, cases_in(path.parent).get(path))
            review = reviews_in(path.parent).get(entry.result.fingerprint) if entry.result else None
            entries.append(replace(entry, review=review))
            found.append((path, entries[-1]))
        elif folders := results_in(path):
            entries += (listed := read_worklist(path))
            rows = {entry.folder: entry for entry in listed}
            found += [(each, rows.get(each) or read_entry(each, None)) for each in folders]
        else:
            raise InputError(f"{path} holds no results. Name a folder that predict or segment wrote.")
    return entries, found


def _by_folder(found: list[Job], out: Path, failures: list[str]) -> dict[Path, Job]:
    """Return the results by the folder that each goes to. Those that cannot be read go to `failures`."""
    jobs: dict[Path, Job] = {}
    for source, entry in found:
        try:
            slide = (source if isinstance(source, Result) else entry.result or load_scores(source)).slide
        except InputError as error:
            failures.append(str(error))
            continue
        if (folder := result_path(out, Path(slide)).with_suffix("")) in jobs:
            raise InputError(f"There are two results of {slide}. Export them to different folders.")
        jobs[folder] = source, entry
    return jobs
