"""A segmenter adapted to a cohort by its labels: a slide that is labelled benign holds no tumor."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import folded
from napari_msdamil.core.errors import Failure, InputError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.segmentation.masks import CELL
from napari_msdamil.segmentation.segmenter import LABELS, Labelled, Segmenter, load_segmenter
from napari_msdamil.segmentation.teaching import patient_mark, strokes_of, with_labels_fitted, with_strokes
from napari_msdamil.storage.cases.inputs import as_cases
from napari_msdamil.storage.masks import study_of, study_segmenter
from napari_msdamil.tissues.regions import read_regions
from napari_msdamil.workflows.batch.gpus import scheduled
from napari_msdamil.workflows.batch.runner import each_slide
from napari_msdamil.workflows.segment.slide import tumor_sample
from napari_msdamil.workflows.segment.strokes import tell_unlearnt

LEAST_SLIDES, MOST_LABELS_SHOWN = 3, 20
LEAST_KEPT = 0.25
ALIKE = (
    "What looks like tumor is much the same on both kinds of slide, so little tumor is left on any. "
    "Check the masks, and that the label really means no tumor."
)


def adapt_segmenter(
    cohort: Sequence[Case | PathLike] | PathLike,
    no_tumor: str | Sequence[str],
    *,
    segmenter: Segmenter | PathLike | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Segmenter:
    """Return a segmenter that no longer calls tumor what is as frequent on the slides that have none.

    Args:
        cohort: Cases, a cohort table or a study. Slides without a label teach nothing.
        no_tumor: The label, or the labels, of the slides that hold no tumor.
        segmenter: The one to go on from; by default the study's, or the starter. Its strokes are kept, and
            what other labels taught it is replaced.
        device: auto, cpu, mps, cuda or cuda:N.
        scheduler: The address of a dask scheduler to spread the slides over.
        progress: Hears of the work, and can cancel it.
    """
    progress = progress or Progress()
    cases = [case for case in as_cases(cohort) if case.label is not None]
    names = _labels(cases, [no_tumor] if isinstance(no_tumor, str) else no_tumor)
    _require_both([folded(case.label or "") in names for case in cases])
    before = load_segmenter(segmenter) if segmenter else study_segmenter(study_of(cases))
    if before.correction:
        before = with_strokes(before, strokes_of(before))
        tell_unlearnt(before, progress)
    network = before.unrefined

    def job(case: Case, share: Progress) -> tuple[str, Labelled]:
        slide = case.open_slide()
        sample = tumor_sample(slide, network, device, share)
        if case.roi:
            sample = sample[read_regions(case.roi, slide, share).at(*(sample[:, 1:3].T + 1.5) * CELL)]
        facts = sample[:, 0].sum(), folded(case.label or "") in names
        return slide.fingerprint, Labelled(sample[:, 3:].astype(np.float16), *map(np.array, facts))

    with scheduled(scheduler, device, len(cases), progress) as scheduler:
        outcomes = each_slide("Learning from the labels", cases, job, progress, scheduler)
    labelled = dict(each for each in outcomes if not isinstance(each, Failure))
    _require_both([bool(each.no_tumor) for each in labelled.values()])
    pairs = zip(cases, outcomes, strict=True)
    patients = {each[0]: patient_mark(case) for case, each in pairs if not isinstance(each, Failure)}
    spelled = tuple(sorted(names.values()))
    adapted = with_labels_fitted(replace(before, labelled=labelled, no_tumor=spelled, patients=patients))
    progress.emit(Note(_what_changes(adapted)))
    return adapted


def _labels(cases: Sequence[Case], wanted: Sequence[str]) -> dict[str, str]:
    """Return the wanted labels as the cohort spells them, by their folded form."""
    known = {folded(case.label or ""): case.label or "" for case in cases}
    if unknown := [name for name in wanted if folded(name) not in known]:
        there = ", ".join(sorted(known.values())[:MOST_LABELS_SHOWN]) or "none"
        raise InputError(f"No slide has the label {unknown[0]}. The labels are: {there}.")
    return {folded(name): known[folded(name)] for name in wanted}


def _require_both(no_tumor: list[bool]) -> None:
    without = sum(no_tumor)
    if min(without, len(no_tumor) - without) < LEAST_SLIDES:
        raise InputError(
            f"Learning from labels needs {LEAST_SLIDES} readable slides without tumor, and as many with "
            f"another label. There are {without} and {len(no_tumor) - without}."
        )


def _what_changes(adapted: Segmenter) -> str:
    """Estimate from the samples how much of the tissue is called tumor, before and after."""
    if (fit := adapted.fits.get(LABELS)) is None:
        return "On one of the two kinds of slide nothing is called tumor, so the labels change no mask."
    shares = {}
    parts = []
    for no_tumor in (True, False):
        slides = [each for each in adapted.labelled.values() if each.no_tumor == no_tumor]
        kept = [(fit(each.features) <= 1).mean() if len(each.features) else 0 for each in slides]
        before = [float(each.tumor_share) for each in slides]
        shares[no_tumor] = np.mean(before), np.mean(np.multiply(before, kept))
        kind = "slides without tumor" if no_tumor else "others"
        parts.append(
            "from {:.0%} to about {:.0%}".format(*shares[no_tumor]) + f" on the {len(slides)} {kind}"
        )
    text = f"The share of the tissue that is called tumor goes {', and '.join(parts)}."
    return f"{text} {ALIKE}" if shares[False][1] < LEAST_KEPT * shares[False][0] else text
