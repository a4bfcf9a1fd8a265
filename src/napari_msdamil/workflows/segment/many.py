"""Segmenting a batch of slides, into their study or into a folder with a table of areas."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import Failure, InputError, SlideError
from napari_msdamil.core.files import PathLike, refuse_existing
from napari_msdamil.core.keys import digest
from napari_msdamil.core.progress import Progress
from napari_msdamil.segmentation.segmenter import Segmenter, load_segmenter
from napari_msdamil.storage.cases.inputs import as_cases
from napari_msdamil.storage.masks import AREA_COLUMNS, keep_segmenter, study_of, study_segmenter
from napari_msdamil.storage.results.folder import ResultsFolder
from napari_msdamil.storage.results.result import Result, load_scores
from napari_msdamil.storage.results.tables import OK, distinctly_named, write_table
from napari_msdamil.workflows.batch.gpus import scheduled
from napari_msdamil.workflows.batch.runner import each_slide
from napari_msdamil.workflows.segment.case import measured, segment_case
from napari_msdamil.workflows.segment.labels import adapt_segmenter

TABLE, SEGMENTER = "areas.csv", "segmenter.safetensors"
COLUMNS = ["slide", "patient", "label", *AREA_COLUMNS, "status", "damaged_tiles"]

Outcome = dict[str, Any] | Failure


def segment_many(
    inputs: Sequence[Case | PathLike] | PathLike,
    out: PathLike | None = None,
    *,
    segmenter: Segmenter | PathLike | None = None,
    no_tumor: str | Sequence[str] = (),
    overwrite: bool = False,
    device: str = "auto",
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Segment slides, and return a row of areas for each. A case's own mask and regions count.

    Args:
        inputs: Cases, or the paths of slides, folders, cohort tables and studies. A study keeps the masks
            that its own segmenter makes.
        out: A folder for each slide's result and areas.csv. A study needs none.
        segmenter: A segmenter or its file, in place of the study's or the starter.
        no_tumor: Labels to learn from first, as `adapt_segmenter` does. A study's own segmenter keeps what
            it learns, and `out` gets a copy.
        overwrite: Replace other masks and the table in `out`.
        device: auto, cpu, mps, cuda or cuda:N.
        scheduler: The address of a dask scheduler to spread the slides over.
        progress: Hears of the work, and can cancel it.
    """
    progress = progress or Progress()
    given = as_cases(inputs)
    study = None if segmenter else study_of(given)
    loaded = load_segmenter(segmenter) if segmenter else study_segmenter(study)

    def adapted() -> Segmenter:
        learnt = adapt_segmenter(
            given, no_tumor, segmenter=loaded, device=device, scheduler=scheduler, progress=progress
        )
        if study and not study.is_read_only:
            keep_segmenter(study, learnt)
        return learnt

    def run(cases: list[Case], job: Callable[[Case, Progress], Outcome], **options: Any) -> pd.DataFrame:
        with scheduled(scheduler, device, len(cases), progress) as address:
            outcomes = each_slide("Segmenting", cases, job, progress, address, **options)
        return _table(list(zip(cases, outcomes, strict=True)))

    if out is None:
        if not (study and all(map(study.gave, given))):
            raise InputError("Name a folder with --out. Only a study keeps masks, and of its own segmenter.")
        study.require_writable()
        loaded = adapted() if no_tumor else loaded
        return run(given, lambda case, share: _row(segment_case(case, loaded, study, share, device=device)))
    folder = ResultsFolder(out)
    with folder.writing(progress):
        if folder.models():
            raise InputError(f"{out} holds predictions. Choose another folder, or use predict --masks.")
        refuse_existing(folder.path / TABLE, overwrite=overwrite)
        if no_tumor:
            loaded = adapted()
            _save_segmenter(loaded, folder.path / SEGMENTER, overwrite)
        cases = folder.add(given, progress)
        own = {case.key: each for case, each in zip(cases, given, strict=True) if study and study.gave(each)}

        def job(case: Case, share: Progress) -> Outcome:
            result = segment_case(own.get(case.key, case), loaded, study, share, device=device)
            _save(folder, case, result, overwrite)
            return _row(result)

        def finished(case: Case, outcome: Outcome) -> None:
            folder.note(case, outcome if isinstance(outcome, Failure) else None)

        rows = run(cases, job, out=folder.path, finished=finished)
        stored = [(case, outcome) for case in folder.cohort.cases if (outcome := _stored(folder, case))]
        write_table(_table(stored), folder.path / TABLE)
    return rows


def _save_segmenter(segmenter: Segmenter, path: Path, overwrite: bool) -> None:
    """An interrupted run may have written the same."""
    if overwrite or not path.exists() or load_segmenter(path).fingerprint != segmenter.fingerprint:
        segmenter.save(path, overwrite=overwrite)


def _row(result: Result) -> dict[str, Any]:
    return result.areas | {"damaged_tiles": result.damaged}


def _save(folder: ResultsFolder, case: Case, result: Result, overwrite: bool) -> None:
    old = folder.earlier(case, overwrite=overwrite)
    is_same = old and (old.fingerprint, digest(old.mask)) == (result.fingerprint, digest(result.mask))
    if old and old.mask and not is_same and not overwrite:
        raise SlideError(
            f"{result.slide}: {folder.path} holds another mask of it. Pass --overwrite to replace that."
        )
    if not (old and is_same and old.areas == result.areas):  # else an interrupted run wrote it
        folder.save(case, result)


def _stored(folder: ResultsFolder, case: Case) -> Outcome | None:
    """Return a case's outcome as the folder has it. A mask of format 1 is measured anew."""
    if reason := folder.failure_of(case):
        return Failure(reason)
    if not folder.path_of(case).exists():
        return None
    try:
        result = load_scores(folder.path_of(case))
        if not result.areas and (mask := folder.load(case).mask):
            result.areas = measured(mask, case, case.open_slide())
    except InputError as error:
        return Failure(str(error))
    return _row(result) if result.areas else None


def _table(outcomes: Sequence[tuple[Case, Outcome]]) -> pd.DataFrame:
    cases = distinctly_named([case for case, _ in outcomes])
    rows = [
        {"slide": case.name, "patient": case.patient, "label": case.label}
        | ({"status": outcome.reason} if isinstance(outcome, Failure) else outcome | {"status": OK})
        for case, (_, outcome) in zip(cases, outcomes, strict=True)
    ]
    return pd.DataFrame(rows, columns=COLUMNS).astype({"damaged_tiles": "Int64"})
