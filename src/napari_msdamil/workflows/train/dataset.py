"""A cohort made ready for training: checked, cut into patches and encoded."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.leaks import refuse_copies, refuse_unknown_patients
from napari_msdamil.cohort.names import patient_key, unify
from napari_msdamil.cohort.roles import headers_of
from napari_msdamil.cohort.sites import count_sites
from napari_msdamil.core.errors import Failure, InputError, SlideError, listed
from napari_msdamil.core.keys import digest
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.core.wording import counted
from napari_msdamil.encoding.features import sampled_features
from napari_msdamil.encoding.imported.kinds import is_imported
from napari_msdamil.methods.familiarity import Signature, signature_of
from napari_msdamil.methods.protocols import protocol_for
from napari_msdamil.methods.settings import Resolved, Settings
from napari_msdamil.methods.tasks import Task, task_type
from napari_msdamil.methods.training.spool import Instances, Spool
from napari_msdamil.segmentation.segmenter import Segmenter
from napari_msdamil.segmentation.teaching import slides_of_patients, with_patients, without_labels_of
from napari_msdamil.slides.damage import despite_damage
from napari_msdamil.storage.masks import studies_of
from napari_msdamil.storage.results.result import Result
from napari_msdamil.tissues.grid import Grid
from napari_msdamil.workflows.batch.runner import each_slide
from napari_msdamil.workflows.batch.side_by_side import side_by_side
from napari_msdamil.workflows.sources.base import Survey
from napari_msdamil.workflows.sources.samples import signature_sample, training_parts, training_sample
from napari_msdamil.workflows.survey import survey_case
from napari_msdamil.workflows.tools import Tools
from napari_msdamil.workflows.train.copies.search import Specimen, refuse_near_copies

UNKNOWN_PATIENTS = (
    "The segmenter learnt from the labels of {}, whose patients a model does not keep. They could be "
    "held out, so those labels are not used. To use them, name the segmenter's own file with --segmenter."
)


@dataclass(frozen=True, eq=False)
class TrainingSlide:
    """One slide. `inputs[view][variant][scale]` is features or pixels; variant 0 lies on `grids[view]`.

    `shares` has, in the same order, each patch's share of tissue. Unless `whole`, the patches are a sample.
    """

    blank: Result
    fingerprints: list[str]
    key: str
    signature: Signature
    treatment: dict[str, str]
    grids: dict[str, list[Grid]]
    inputs: dict[str, list[list[Instances]]]
    shares: dict[str, list[list[np.ndarray]]]
    area: float
    whole: bool


@dataclass(frozen=True, eq=False)
class Dataset:
    """`cases` are those that could be read, each with one of `slides`; `failures` are the others, and why."""

    tools: Tools
    task: Task
    cases: list[Case]
    slides: list[TrainingSlide]
    failures: list[tuple[Case, Failure]]
    unlabelled: int
    spool: Spool | None = None
    """Keeps the files that a cluster's workers wrote for the slides."""


def prepare(
    cohort: Sequence[Case], settings: Settings, progress: Progress, external: Sequence[Case] = ()
) -> Dataset:
    """Check and encode a cohort. `external` cases are only checked for copies."""
    labelled, task = checked(cohort, settings)
    unlabelled = len(cohort) - len(labelled)
    return encoded(labelled, task, unlabelled, Tools.load(settings, progress, labelled), progress, external)


def encoded(
    labelled: list[Case],
    task: Task,
    unlabelled: int,
    tools: Tools,
    progress: Progress,
    external: Sequence[Case] = (),
) -> Dataset:
    """Encode the cases that `checked` returned, and refuse copies among them.

    No label has shaped these masks: `fold_datasets` adds that. The segmenter forgets the `external` patients,
    and the cohort's patients' slides that no fold holds.
    """
    settings = tools.settings
    if unlabelled:
        progress.emit(Note(f"Slides without a label, left out: {unlabelled}."))
    if settings.draft and not settings.scheduler:
        side_by_side("Finding tissue", labelled, partial(_find_tissue, settings), lambda *_: None, progress)
    spool = Spool()
    segmenter = tools.segmenter
    unlabelled_masks = segmenter and without_labels_of(segmenter, segmenter.labelled)
    job = partial(prepared, replace(tools, segmenter=unlabelled_masks), spool)
    outcomes = [
        *zip(labelled, each_slide("Encoding", labelled, job, progress, settings.scheduler), strict=True)
    ]
    failures = [(case, each) for case, each in outcomes if isinstance(each, Failure)]
    cases = [case for case, each in outcomes if isinstance(each, TrainingSlide)]
    slides = [each for _, each in outcomes if isinstance(each, TrainingSlide)]
    if shortage := task.shortage(cases):
        reasons = [failure.reason for _, failure in failures]
        raise InputError(listed(f"Too few {shortage} can be used:", reasons))
    refuse_copies(cases, [each.blank.fingerprint for each in slides])
    pairs = zip(cases, slides, strict=True)
    specimens = [Specimen(case, each.blank.fingerprint, each.signature["patches"]) for case, each in pairs]
    if external:
        sampled = each_slide(
            "Sampling external slides", external, partial(_specimen, tools), progress, settings.scheduler
        )
        specimens += [each for each in sampled if isinstance(each, Specimen)]
    refuse_near_copies(specimens, progress, by_pixels=not is_imported(settings.encoder))
    if segmenter:
        trained = {each.blank.fingerprint for each in slides}
        others = {each.fingerprint for each in specimens} - trained
        segmenter = without_labels_of(segmenter, others)
        segmenter = _without_other_slides(segmenter, [*labelled, *external], trained, progress)
        tools = replace(tools, segmenter=segmenter)
    return Dataset(tools, task, cases, slides, failures, unlabelled, spool)


def _without_other_slides(
    segmenter: Segmenter, cases: Sequence[Case], trained: set[str], progress: Progress
) -> Segmenter:
    """Forget the labels of slides that are not `trained` on, if they are or may be of these patients."""
    if not segmenter.labelled:
        return segmenter
    known = [record.case for study in studies_of(cases) for record in study.records.values()]
    segmenter = with_patients(segmenter, known)
    if unknown := segmenter.labelled.keys() - segmenter.patients.keys() - trained:
        progress.emit(Note(UNKNOWN_PATIENTS.format(counted(len(unknown), "other slide"))))
    return without_labels_of(segmenter, unknown | (slides_of_patients(segmenter, cases) - trained))


def checked(cohort: Sequence[Case], settings: Settings) -> tuple[list[Case], Task]:
    """Return the labelled cases and their task, or raise what would make training wrong, before any work."""
    kind = task_type(cohort, settings)
    cases = unify([case for case in kind.complete(cohort) if case.label is not None])
    if not cases:
        headers = ", ".join(headers_of(cohort)[:200])
        advice = "Training needs the column label, or a subfolder for each class."
        if headers:
            advice += f" To predict another column, name it with --label: {headers}."
        raise InputError(f"No slide has a label. {advice}")
    if not settings.one_slide_per_patient:
        refuse_unknown_patients(cases)
    if settings.domain == "site" and not any(case.site for case in cases):
        raise InputError("The domain is the site, and no slide has one. Name its column with --site.")
    return cases, kind.of(cases, settings)


def with_domain(settings: Resolved, cases: Sequence[Case]) -> Resolved:
    """Settle what the adversary hides. Preset paper follows the paper."""
    if settings.domain != "auto":
        return settings
    by_site = settings.recipe.adversary and not settings.trains_encoder and count_sites(cases) > 1
    return replace(settings, domain="site" if by_site else "patient")


def domain_of(case: Case, settings: Settings) -> str:
    """All slides without a site are one more."""
    return digest(case.site if settings.domain == "site" else patient_key(case))


def _find_tissue(settings: Resolved, case: Case, progress: Progress) -> None:
    """Put it in the cache. That is much of a draft's work, and one slide's keeps only one core busy."""
    with suppress(SlideError):  # encoding reports it
        survey_case(settings, case, progress.quiet())


@despite_damage
def prepared(tools: Tools, spool: Spool, case: Case, progress: Progress) -> TrainingSlide:
    settings = tools.settings
    surveyed = tools.ignoring(tools.survey(case, progress), progress, settings.regions)
    *features, overview = sampled_features(training_parts(surveyed, settings), tools.encoder, progress)
    samples = {
        view: [patches.take(rows) for patches, rows in training_sample(surveyed, view, settings.regions)]
        for view in surveyed.views
    }
    kept = map(spool.keep, features)
    return TrainingSlide(
        blank=surveyed.source.blank(notes=surveyed.notes, ignored=surveyed.ignored_map),
        fingerprints=surveyed.source.fingerprints,
        key=digest(*(each.key for scales in samples.values() for each in scales)),
        signature=signature_of(overview, surveyed.moments, surveyed.area),
        treatment=surveyed.treatment,
        grids={view: [each.grid for each in scales] for view, scales in samples.items()},
        inputs={view: protocol_for(settings).instances(scales, kept) for view, scales in samples.items()},
        shares={
            view: [_shares(surveyed, view, settings, v) for v in range(1 + settings.augment)]
            for view in samples
        },
        area=surveyed.area,
        whole=all(len(each) <= settings.regions for scales in surveyed.views.values() for each in scales),
    )


@despite_damage
def _specimen(tools: Tools, case: Case, progress: Progress) -> Specimen:
    surveyed = tools.survey(case, progress)
    (features,) = sampled_features([signature_sample(surveyed)], tools.encoder, progress)
    return Specimen(case, surveyed.source.fingerprint, features)


def _shares(surveyed: Survey, view: str, settings: Settings, variant: int) -> list[np.ndarray]:
    sample = training_sample(surveyed, view, settings.regions, variant)
    return [shares[rows] for shares, (_, rows) in zip(surveyed.shares[view], sample, strict=True)]
