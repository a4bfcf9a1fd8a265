"""A job for each slide or fold, here or on a cluster. A batch of slides goes on when one fails."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from napari_msdamil.cache.eviction import in_use
from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import Failure, SlideError
from napari_msdamil.core.memory import release_freed_memory
from napari_msdamil.core.progress import Note, Progress

T = TypeVar("T")
R = TypeVar("R")


def each_slide(
    stage: str,
    cases: Sequence[Case],
    job: Callable[[Case, Progress], R],
    progress: Progress,
    scheduler: str | None = None,
    *,
    out: Path | None = None,
    finished: Callable[[Case, R | Failure], None] = lambda case, outcome: None,
) -> list[R | Failure]:
    """Return each case's outcome or why it has none. `finished` is called with each as it comes.

    `out` is a folder that the job writes to.
    """
    outcomes: dict[int, R | Failure] = {}

    def keep(index: int, outcome: R | Failure | SlideError) -> None:
        if isinstance(outcome, SlideError):
            outcome = Failure(f"{cases[index].slide}: {outcome}")
        if isinstance(outcome, Failure):
            progress.emit(Note(f"Skipped {outcome.reason}"))
        outcomes[index] = outcome
        finished(cases[index], outcome)

    def files(case: Case) -> list[Path]:
        return [each for each in (*vars(case).values(), out) if isinstance(each, Path)]

    each_item(stage, cases, partial(_or_failure, job), keep, progress, scheduler, files)
    return [outcomes[index] for index in range(len(cases))]


def each_item(
    stage: str,
    items: Sequence[T],
    job: Callable[[T, Progress], R],
    keep: Callable[[int, R | SlideError], None],
    progress: Progress,
    scheduler: str | None = None,
    files: Callable[[T], list[Path]] = lambda item: [],
) -> None:
    """Pass each item's index and outcome to `keep`: in order here, in any order from a scheduler's workers.

    A worker must see the item's `files`. The outcome of an item that kills its workers is a `SlideError`.
    """
    if scheduler:
        from napari_msdamil.workflows.batch.cluster import on_cluster

        on_cluster(stage, items, job, keep, progress, scheduler, files)
        return
    for index, (item, share) in enumerate(progress.parts(stage, items)):
        with in_use():
            outcome = job(item, share)
        keep(index, outcome)


def _or_failure(job: Callable[[Case, Progress], R], case: Case, progress: Progress) -> R | Failure:
    try:
        return job(case, progress)
    except SlideError as error:
        return Failure(str(error))
    finally:
        release_freed_memory()
