"""Training on the masks of a segmenter that labels taught. No held-out patient's label may shape any mask."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.splits import Fold
from napari_msdamil.core.errors import Failure, InputError, SlideError
from napari_msdamil.core.progress import Progress
from napari_msdamil.core.wording import counted
from napari_msdamil.segmentation.segmenter import load_segmenter
from napari_msdamil.segmentation.teaching import without_labels_of
from napari_msdamil.storage.models.facts import OWN_SEGMENTER
from napari_msdamil.workflows.batch.runner import each_slide
from napari_msdamil.workflows.segment.slide import segment_by_each
from napari_msdamil.workflows.train.dataset import Dataset, TrainingSlide, prepared


def fold_datasets(dataset: Dataset, folds: Sequence[Fold], progress: Progress) -> list[Dataset]:
    """Return each fold's dataset, with the masks of a segmenter that its test patients did not teach."""
    segmenter = dataset.tools.segmenter
    if not (segmenter and segmenter.labelled and (spool := dataset.spool)):
        return [dataset] * len(folds)
    tested = [frozenset(dataset.slides[at].blank.fingerprint for at in fold.test) for fold in folds]
    left_out = [each.intersection(segmenter.labelled) for each in tested]
    segmenters = {each: without_labels_of(segmenter, each) for each in dict.fromkeys(left_out)}
    tools = [replace(dataset.tools, segmenter=each) for each in segmenters.values()]
    settings = dataset.tools.settings

    def job(case: Case, share: Progress) -> list[TrainingSlide | None]:
        if not case.mask:
            segment_by_each(case.open_slide(), [*segmenters.values()], settings.device, share)
        slides: list[TrainingSlide | None] = []
        for each, part in share.parts("Folds", tools):
            try:
                slides.append(prepared(each, spool, case, part))
            except SlideError:  # this fold's mask leaves nothing that the method looks at
                slides.append(None)
        return slides

    by_slide = []
    for outcome in each_slide("Encoding for each fold", dataset.cases, job, progress, settings.scheduler):
        if isinstance(outcome, Failure):
            raise InputError(outcome.reason)
        by_slide.append(outcome)
    datasets = {}
    for number, key in enumerate(segmenters):
        pairs = zip(by_slide, dataset.slides, strict=True)
        slides = [own[number] or replace(plain, inputs={}) for own, plain in pairs]
        datasets[key] = replace(dataset, tools=tools[number], slides=slides)
    return [datasets[each] for each in left_out]


def other_teachers(dataset: Dataset, folds: Sequence[Fold]) -> dict[str, Any]:
    """Return items of `Model.training` for the slides that only taught the segmenter. No fold tests them."""
    teachers = set(dataset.tools.segmenter.labelled if dataset.tools.segmenter else ())
    others = teachers - {slide.blank.fingerprint for slide in dataset.slides}
    return {each: {"fold": len(folds), "probabilities": {}} for each in sorted(others)}


def masks_note(dataset: Dataset) -> str | None:
    segmenter = dataset.tools.segmenter
    if segmenter is None or segmenter.fingerprint == load_segmenter().fingerprint:
        return None
    taught = (
        f" It learnt from the labels of {len(segmenter.labelled)} slides, and was taught anew for each fold "
        "without that fold's held-out patients."
    )
    painted = (
        f" It learnt from strokes on {counted(len(segmenter.painted), 'slide')}, which count in every fold. "
        "Where held-out slides were painted by someone who knew their labels, the figures may be too good."
    )
    return OWN_SEGMENTER + taught * bool(segmenter.labelled) + painted * bool(segmenter.painted)
