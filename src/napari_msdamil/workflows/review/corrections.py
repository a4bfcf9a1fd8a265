"""Using a folder's reviews: corrected labels for a cohort, and training again with them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import folded, unify
from napari_msdamil.core.errors import InputError, SlideError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.slides.slide import open_slide
from napari_msdamil.storage.models.model import Model, load_model, settings_of
from napari_msdamil.storage.results.review import load_reviews
from napari_msdamil.workflows.embed import as_cases
from napari_msdamil.workflows.review.worklist import read_worklist
from napari_msdamil.workflows.train.model import train


def apply_reviews(
    cohort: Sequence[Case] | PathLike, results: PathLike, progress: Progress | None = None
) -> list[Case]:
    """Return the cases with the labels that were corrected in a folder of results, marked as `corrected`.

    Slides are known by their content, so they may have been moved or renamed since.
    """
    if not Path(results).is_dir():
        raise InputError(f"{results}: there is no such folder of results.")
    cases, progress = list(as_cases(cohort)), progress or Progress()
    wanted = {key: review for key, review in load_reviews(results).items() if review.corrected}
    names = {Path(review.slide).name for review in wanted.values()}
    likely_first = sorted(range(len(cases)), key=lambda at: cases[at].slide.name not in names)
    for at, _ in progress.parts("Finding corrected slides", likely_first):
        if not wanted:
            break
        with suppress(SlideError):  # training reports it
            review = wanted.pop(open_slide(cases[at].slide).fingerprint, None)
            if review and folded(review.corrected or "") != folded(cases[at].label or ""):
                cases[at] = replace(cases[at], label=review.corrected, corrected=True)
    for review in wanted.values():
        progress.emit(Note(f"The corrected slide {review.slide} is not in the cohort, or has changed."))
    return unify(cases)


def retrain(
    model: PathLike,
    results: PathLike,
    cohort: Sequence[Case] | PathLike | None = None,
    *,
    progress: Progress | None = None,
    **options: Any,
) -> Model:
    """Return a new model with the settings of the one in the folder `model`, trained on corrected labels.

    The cohort is by default that of `results`. `options` are fields of `Settings`.
    """
    progress = progress or Progress()
    cohort = [entry.case for entry in read_worklist(results)] if cohort is None else cohort
    cases = apply_reviews(cohort, results, progress)
    if not any(case.corrected for case in cases):
        raise InputError(f"{results} holds no correction of these slides' labels.")
    before = load_model(model, options.get("encoder"))
    made = train(cases, settings_of(model, options.pop("encoder", None)), progress=progress, **options)
    if absent := set(before.training) - set(made.training):
        made.notes.append(f"{len(absent)} of the earlier model's training slides were not in this cohort.")
        progress.emit(Note(made.notes[-1]))
    return made
