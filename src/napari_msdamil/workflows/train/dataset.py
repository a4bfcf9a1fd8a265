"""A cohort made ready for training: checked, cut into patches and encoded."""

from collections.abc import Sequence
from dataclasses import dataclass

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.leaks import refuse_copies, refuse_unknown_patients
from napari_msdamil.cohort.names import find_class, patient_key, unify
from napari_msdamil.cohort.splits import patients_per_class
from napari_msdamil.cohort.table import listed
from napari_msdamil.core.errors import Failure, InputError
from napari_msdamil.core.keys import digest
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.encoding.features import sampled_features
from napari_msdamil.methods.familiarity import Signature, signature_of
from napari_msdamil.methods.networks.extractors import rooted
from napari_msdamil.methods.settings import MOST_CLASSES, Settings
from napari_msdamil.methods.training.spool import Instances, Spool
from napari_msdamil.slides.damage import despite_damage
from napari_msdamil.storage.results.result import Result
from napari_msdamil.tissues.grid import Grid
from napari_msdamil.workflows.batch.runner import each_slide
from napari_msdamil.workflows.embed import Tools, training_parts, training_sample


@dataclass(frozen=True, eq=False)
class Entry:
    """One slide. `inputs[view][variant][scale]` is features or pixels; variant 0 lies on `grids[view]`."""

    blank: Result
    key: str
    area: float
    signature: Signature
    treatment: dict[str, str]
    grids: dict[str, list[Grid]]
    inputs: dict[str, list[list[Instances]]]


@dataclass(frozen=True, eq=False)
class Dataset:
    """`cases` are those that could be read, each with its entry; `failures` are the others, and why."""

    tools: Tools
    classes: list[str]
    cases: list[Case]
    entries: list[Entry]
    failures: list[tuple[Case, str]]
    unlabelled: int
    spool: Spool | None = None
    """Keeps the files that a cluster's workers wrote for the entries."""

    @property
    def fingerprints(self) -> list[str]:
        return [entry.blank.fingerprint for entry in self.entries]

    @property
    def areas(self) -> list[float]:
        """The mm² of tissue that each slide's score is based on."""
        return [entry.area for entry in self.entries]


def prepare(cohort: Sequence[Case], settings: Settings, progress: Progress) -> Dataset:
    labelled = checked(cohort, settings)
    if unlabelled := len(cohort) - len(labelled):
        progress.emit(Note(f"Slides without a label, left out: {unlabelled}."))
    tools, spool = Tools.load(settings, progress), Spool()
    outcomes = each_slide(
        "Encoding",
        labelled,
        lambda case, share: _entry(case, tools, spool, share),
        progress,
        settings.scheduler,
    )
    failures = [
        (case, each.reason)
        for case, each in zip(labelled, outcomes, strict=True)
        if isinstance(each, Failure)
    ]
    cases = [case for case, each in zip(labelled, outcomes, strict=True) if isinstance(each, Entry)]
    classes, left = list(patients_per_class(labelled)), patients_per_class(cases)
    if short := [name for name in classes if left.get(name, 0) < 2]:
        raise InputError(
            listed(f"Too few slides of class {short[0]} can be used:", [why for _, why in failures])
        )
    dataset = Dataset(
        tools, classes, cases, [e for e in outcomes if isinstance(e, Entry)], failures, unlabelled, spool
    )
    refuse_copies(cases, dataset.fingerprints)
    return dataset


def checked(cohort: Sequence[Case], settings: Settings) -> list[Case]:
    """Return the labelled cases, or raise what would make training wrong, before any work is done."""
    cases = unify([case for case in cohort if case.label is not None])
    if not cases:
        raise InputError(
            "No slide has a label. Training needs the column label, or a subfolder for each class."
        )
    if not settings.one_slide_per_patient:
        refuse_unknown_patients(cases)
    counts = patients_per_class(cases)
    if len(counts) > MOST_CLASSES:
        raise InputError(
            f"There are {len(counts)} classes, and the limit is {MOST_CLASSES}. Check the labels."
        )
    if len(counts) < 2 or min(counts.values()) < 2:
        found = ", ".join(f"{name} has {count}" for name, count in counts.items())
        raise InputError(f"Too few patients: training needs 2 or more classes of at least 2, and {found}.")
    if settings.domain == "site" and (siteless := [case.name for case in cases if not case.site]):
        raise InputError(listed("The domain is the site, and these slides have none:", siteless))
    if settings.positive:
        find_class(settings.positive, list(counts))
    return cases


def domain_of(case: Case, settings: Settings) -> str:
    """On frozen features the adversary works within each class, so there a domain has one label."""
    domain = case.site if settings.domain == "site" else patient_key(case)
    return digest(domain, None if settings.reads_pixels else case.label)


@despite_damage
def _entry(case: Case, tools: Tools, spool: Spool, progress: Progress) -> Entry:
    settings, found = tools.settings, tools.survey(case, progress)
    *features, overview = sampled_features(training_parts(found, settings), tools.encoder, progress)
    samples = {
        view: [patches.take(rows) for patches, rows in training_sample(scales, settings)]
        for view, scales in found.views.items()
    }
    kept, variants = map(spool.keep, map(rooted, features)), range(1 + (settings.augment or 0))
    inputs: dict[str, list[list[Instances]]] = {
        view: [[*scales]] if settings.reads_pixels else [[next(kept) for _ in scales] for _ in variants]
        for view, scales in samples.items()
    }
    return Entry(
        blank=Result.of(found.slide, notes=found.notes),
        key=digest(*(each.key for scales in samples.values() for each in scales)),
        area=found.area,
        signature=signature_of(overview, found.moments),
        treatment=found.treatment,
        grids={view: [each.grid for each in scales] for view, scales in samples.items()},
        inputs=inputs,
    )
