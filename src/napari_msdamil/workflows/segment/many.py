"""Segmenting a batch of slides into a folder: a result for each, and a table of areas."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import Failure, InputError, SlideError, listed
from napari_msdamil.core.files import PathLike, refuse_existing
from napari_msdamil.core.keys import digest
from napari_msdamil.core.maps import Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.segmentation.imported import read_mask
from napari_msdamil.segmentation.measures import areas
from napari_msdamil.segmentation.segmenter import Segmenter, load_segmenter
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.results.folder import ResultsFolder
from napari_msdamil.storage.results.result import Result, load_scores
from napari_msdamil.storage.results.tables import OK, distinctly_named, write_table
from napari_msdamil.storage.study import Study
from napari_msdamil.tissues.regions import read_regions
from napari_msdamil.workflows.batch.gpus import scheduled
from napari_msdamil.workflows.batch.runner import each_slide
from napari_msdamil.workflows.embed import as_cases
from napari_msdamil.workflows.segment.slide import segment

TABLE = "areas.csv"
COLUMNS = ["slide", "patient", "label", "tumor_mm2", "stroma_mm2", "other_mm2", "tumor_stroma_ratio"]
COLUMNS += ["within", "mask", "status", "damaged_tiles"]


def segment_many(
    inputs: Sequence[Case | PathLike] | PathLike,
    out: PathLike,
    *,
    segmenter: Segmenter | PathLike | None = None,
    overwrite: bool = False,
    device: str = "auto",
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Write each slide's result and areas.csv, and return their rows. A case's mask and regions count."""
    progress = progress or Progress()
    given = as_cases(inputs)
    segmenter = segmenter or _of_study(given)
    loaded = load_segmenter(segmenter)
    folder = ResultsFolder(out)
    maker = "starter" if segmenter is None else f"segmenter {loaded.fingerprint[:8]}"

    def job(case: Case, share: Progress) -> dict[str, Any]:
        slide = case.open_slide()
        if case.mask:
            mask = read_mask(case.mask, slide, share)
        else:
            mask = segment(slide, segmenter=loaded, device=device, progress=share)
        if not mask.values.any():
            raise SlideError(f"{slide.path}: no tissue was found.")
        measured = _measured(mask, case, slide, share) | {"mask": "imported" if case.mask else maker}
        result = Result.of(slide, mask=mask, own_mask=True, areas=measured)
        old = folder.earlier(case, overwrite=overwrite)
        is_same = old and (old.fingerprint, digest(old.mask)) == (result.fingerprint, digest(mask))
        if old and old.mask and not is_same and not overwrite:
            raise SlideError(
                f"{slide.path}: {out} holds another mask of it. Pass --overwrite to replace that."
            )
        if not (old and is_same and old.areas == measured):  # else an interrupted run wrote it
            folder.save(case, result)
        return measured | {"damaged_tiles": result.damaged}

    def finished(case: Case, outcome: dict[str, Any] | Failure) -> None:
        folder.note(case, outcome if isinstance(outcome, Failure) else None)

    with folder.writing(progress):
        if folder.models():
            raise InputError(f"{out} holds predictions. Choose another folder, or use predict --masks.")
        refuse_existing(folder.path / TABLE, overwrite=overwrite)
        cases = folder.add(given, progress)
        with scheduled(scheduler, device, len(cases), progress) as scheduler:
            outcomes = each_slide(
                "Segmenting", cases, job, progress, scheduler, out=folder.path, finished=finished
            )
        stored = [(case, outcome) for case in folder.cohort.cases if (outcome := _stored(folder, case))]
        write_table(_table(stored), folder.path / TABLE)
    return _table(list(zip(cases, outcomes, strict=True)))


def _of_study(cases: Sequence[Case]) -> Path | None:
    """Return the refined segmenter of the study that the cases come from, if it has one."""
    folders = {case.as_read.get("folder") for case in cases} - {None}
    found = sorted(filter(Path.exists, (Study(folder).segmenter_path for folder in folders)))
    if len(found) > 1:
        raise InputError(
            listed(
                "These studies have different segmenters. Choose one with --segmenter:", [*map(str, found)]
            )
        )
    return next(iter(found), None)


def _measured(mask: Map, case: Case, slide: Slide, progress: Progress | None = None) -> dict[str, Any]:
    measured = areas(mask, read_regions(case.roi, slide, progress) if case.roi else None)
    return {
        **{f"{name}_mm2": round(value, 6) for name, value in vars(measured).items()},
        "tumor_stroma_ratio": None if measured.ratio is None else round(measured.ratio, 4),
        "within": "roi" if case.roi else "slide",
    }


def _stored(folder: ResultsFolder, case: Case) -> dict[str, Any] | Failure | None:
    """Return a case's outcome as the folder has it. A mask of format 1 is measured anew."""
    if reason := folder.failure_of(case):
        return Failure(reason)
    if not folder.path_of(case).exists():
        return None
    try:
        result = load_scores(folder.path_of(case))
        if not result.areas and (mask := folder.load(case).mask):
            result.areas = _measured(mask, case, case.open_slide())
    except InputError as error:
        return Failure(str(error))
    return result.areas | {"damaged_tiles": result.damaged} if result.areas else None


def _table(outcomes: Sequence[tuple[Case, dict[str, Any] | Failure]]) -> pd.DataFrame:
    cases = distinctly_named([case for case, _ in outcomes])
    rows = [
        {"slide": case.name, "patient": case.patient, "label": case.label}
        | ({"status": outcome.reason} if isinstance(outcome, Failure) else outcome | {"status": OK})
        for case, (_, outcome) in zip(cases, outcomes, strict=True)
    ]
    return pd.DataFrame(rows, columns=COLUMNS).astype({"damaged_tiles": "Int64"})
