"""A job for each slide of a batch, which goes on when one slide fails."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.progress import Note, Progress

T = TypeVar("T")


def each_slide(
    stage: str, cases: Sequence[Case], job: Callable[[Case, Progress], T], progress: Progress
) -> list[T | str]:
    """Return each case's outcome or, as text, why it has none."""
    outcomes: list[T | str] = []
    for case, share in progress.parts(stage, cases):
        try:
            outcomes.append(job(case, share))
        except SlideError as error:
            outcomes.append(str(error))
            progress.emit(Note(f"Skipped {error}"))
    return outcomes
