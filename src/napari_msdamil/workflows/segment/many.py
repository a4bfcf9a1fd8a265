"""Segmenting a batch of slides into a folder: a result for each, and a table of areas."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import Failure, InputError, SlideError
from napari_msdamil.core.files import PathLike, refuse_existing
from napari_msdamil.core.keys import digest
from napari_msdamil.core.progress import Progress
from napari_msdamil.segmentation.imported import read_mask
from napari_msdamil.segmentation.measures import areas
from napari_msdamil.segmentation.segmenter import Segmenter, load_segmenter
from napari_msdamil.slides.slide import open_slide
from napari_msdamil.storage.results.result import Result, is_result, load_result, models_in, result_path
from napari_msdamil.storage.results.tables import OK, write_table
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
    """Write each slide's result and areas.csv, and return its rows. A case's mask and regions are used."""
    cases, table, loaded = as_cases(inputs), Path(out) / TABLE, load_segmenter(segmenter)
    if models_in(out):
        raise InputError(f"{out} holds predictions. Choose another folder, or use predict --masks.")
    refuse_existing(table, overwrite=overwrite)
    table.parent.mkdir(parents=True, exist_ok=True)
    maker = "starter" if segmenter is None else f"segmenter {loaded.fingerprint[:8]}"

    def job(case: Case, share: Progress) -> dict[str, Any]:
        slide = open_slide(case.slide, case.mpp)
        regions = read_regions(case.roi, slide) if case.roi else None
        if case.mask:
            mask = read_mask(case.mask, slide)
        else:
            mask = segment(slide, segmenter=loaded, device=device, progress=share)
        if not mask.values.any():
            raise SlideError(f"{slide.path}: no tissue was found.")
        path = result_path(out, case.slide)
        if not (is_result(path) and not overwrite and digest(load_result(path).mask) == digest(mask)):
            Result.of(slide, mask=mask).save(path, overwrite=overwrite)  # else an interrupted run wrote it
        found = areas(mask, regions)
        return {
            **{f"{name}_mm2": round(value, 6) for name, value in vars(found).items()},
            "tumor_stroma_ratio": None if found.ratio is None else round(found.ratio, 4),
            "within": "roi" if case.roi else "slide",
            "mask": "imported" if case.mask else maker,
            "status": OK,
            "damaged_tiles": len(slide.damaged),
        }

    progress = progress or Progress()
    with scheduled(scheduler, device, len(cases), progress) as scheduler:
        outcomes = each_slide("Segmenting", cases, job, progress, scheduler, out=table.parent)
    rows = [
        {"slide": case.name, "patient": case.patient, "label": case.label}
        | ({"status": outcome.reason} if isinstance(outcome, Failure) else outcome)
        for case, outcome in zip(cases, outcomes, strict=True)
    ]
    frame = pd.DataFrame(rows, columns=COLUMNS).astype({"damaged_tiles": "Int64"})
    write_table(frame, table)
    return frame
