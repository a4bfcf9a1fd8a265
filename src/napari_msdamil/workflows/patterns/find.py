"""The patterns of a cohort, in the order of how much they move a model's answers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, overload

import numpy as np

from napari_msdamil.cache.eviction import in_use
from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.columns import Choices
from napari_msdamil.cohort.names import patient_key, tidy
from napari_msdamil.core.errors import InputError, some_of
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.keys import digest
from napari_msdamil.core.progress import Progress
from napari_msdamil.encoding.threads import one_blas_thread
from napari_msdamil.methods.patterns.grouping import fit_centres, joined, nearest
from napari_msdamil.methods.patterns.rule import Rule
from napari_msdamil.methods.patterns.sites import Explained, explained
from napari_msdamil.slides.spots import magnification
from napari_msdamil.storage.cases.folder import CaseFolder
from napari_msdamil.storage.cases.inputs import as_cases
from napari_msdamil.storage.models.model import Model
from napari_msdamil.storage.patterns import PatternName, Shares, as_study, keep_name, keep_shares, kept_names
from napari_msdamil.storage.study import Study
from napari_msdamil.workflows.imported import Folders, with_features, with_their_files
from napari_msdamil.workflows.patterns.index import Example, Index, index_of
from napari_msdamil.workflows.patterns.selection import Selection

EXAMPLES = 8
SAME_TISSUE = 0.9
"""A kept name goes to the pattern that is most like its tissue, if their cosine is at least this."""


@dataclass(eq=False)
class Pattern:
    """Tissue that looks alike to a model. `number` counts from 1.

    `influence` is its share of all that moves the answers, and `tissue` its mean share of a patient's tissue.
    It `speaks_for` one of the model's outputs, and occurs in so many `patients`.
    """

    number: int
    speaks_for: str
    influence: float
    tissue: float
    patients: int
    explained: Explained
    examples: list[Example] = field(repr=False)
    index: Index = field(repr=False)
    rows: np.ndarray = field(repr=False)
    centre: np.ndarray = field(repr=False)
    name: str = ""
    name_key: str = field(default="", repr=False)

    @property
    def title(self) -> str:
        return self.name or f"pattern {self.number}"

    @property
    def key(self) -> str:
        """What a study keeps its name under."""
        return self.name_key or digest(self.centre)

    @property
    def follows_site(self) -> bool:
        return self.explained.follows_site

    @cached_property
    def selection(self) -> Selection:
        """What ignoring the pattern would leave out."""
        return Selection.of(self.index, self.rows)

    @property
    def rule(self) -> Rule:
        return self.selection.rule

    def facts(self) -> str:
        patients = f"{self.patients} of {self.index.patients.max() + 1} patients"
        shares = f"{self.influence:.0%} of the answers · {self.tissue:.1%} of the tissue"
        return f"For {self.speaks_for} · {shares} · in {patients}"

    def site_warning(self) -> str:
        return (
            "It follows the site more than the label. Of the differences between patients, the site explains "
            f"{self.explained.site:.0%} and the label {self.explained.label:.0%}."
        )

    def rename(self, name: str, study: CaseFolder | None = None) -> None:
        """Name the pattern, and keep the name in a study."""
        if study is not None:
            mean = self.index.space.features_at(self.centre)
            named = PatternName(name=tidy(name), features=self.index.tools.features_key, mean=mean.tolist())
            keep_name(study, self.key, named)
        self.name = tidy(name)


class Patterns(Sequence[Pattern]):
    """`shares` is (slides, patterns) of tissue, and `sums` (slides, patterns, outputs) of contributions.

    The slides are those of `cohort.scans`. Their `labels` are classes, or the halves of a number, or "".
    """

    def __init__(self, index: Index, progress: Progress) -> None:
        self.cohort = index
        self.labels = _labels(index)
        self._centres = fit_centres(index.coordinates[index.sample], index.weights)
        progress.advance()
        pieces = np.array_split(index.coordinates, 1 + len(index.coordinates) // 2**15)
        closest = np.concatenate([nearest(each, self._centres) for each in pieces])
        groups = joined(self._centres, index.coordinates[index.sample])
        count = groups.max() + 1
        sums = np.stack([index.by_slide(each, groups[closest], count) for each in index.contributions.T], 2)
        weights = 1 / np.bincount(index.patients)[index.patients]
        moved = weights @ np.abs(sums).sum(axis=2)
        order = np.argsort(-moved, kind="stable")
        self._numbers = np.argsort(order)[groups]
        members = self._numbers[closest]
        areas = index.by_slide(index.tissue, members, count)
        self.shares = areas / areas.sum(axis=1, keepdims=True)
        self.sums = sums[:, order]
        self._patterns = []
        for at, tied in enumerate(self._explained()):
            progress.advance(1 / count)
            rows = np.flatnonzero(members == at)
            output = int((weights @ self.sums[:, at]).argmax())
            centre = index.coordinates[rows].mean(axis=0)
            pattern = Pattern(
                number=at + 1,
                speaks_for=index.model.classes[output],
                influence=float(moved[order[at]] / (moved.sum() or 1)),
                tissue=float(np.average(self.shares[:, at], weights=weights)),
                patients=len(set(index.patients[areas[:, at] > 0])),
                explained=tied,
                examples=_examples(index, rows, centre),
                index=index,
                rows=rows,
                centre=centre,
            )
            self._patterns.append(pattern)

    @overload
    def __getitem__(self, at: int) -> Pattern: ...
    @overload
    def __getitem__(self, at: slice) -> list[Pattern]: ...
    def __getitem__(self, at: Any) -> Any:
        return self._patterns[at]

    def __len__(self) -> int:
        return len(self._patterns)

    @property
    def scales(self) -> list[float]:
        """Those that pictures show: the model's finest and its coarsest."""
        scales = self.cohort.model.settings.scales
        return sorted({min(scales), max(scales)})

    def about_pictures(self) -> str:
        named = (f"{magnification(scale)} ({scale:g} µm/px)" for scale in self.scales)
        return f"Pictures show {' above '.join(named)}."

    def assign(self, coordinates: np.ndarray) -> np.ndarray:
        """Return the index of each patch's pattern."""
        return self._numbers[nearest(coordinates, self._centres)]

    def take_names(self, study: CaseFolder) -> None:
        """Give each pattern the name that the study has for its tissue, if any."""
        centres = np.array([each.centre / (np.linalg.norm(each.centre) or 1) for each in self])
        matches = []
        for key, named in kept_names(study).items():
            if named.features == self.cohort.tools.features_key:
                (point,) = self.cohort.space.coordinates(np.array([named.mean]))
                cosines = centres @ point / (np.linalg.norm(point) or 1)
                matches.append((cosines.max(), int(cosines.argmax()), named.name, key))
        best = {at: (name, key) for cosine, at, name, key in sorted(matches) if cosine >= SAME_TISSUE}
        for at, pattern in enumerate(self):
            pattern.name, pattern.name_key = best.get(at, ("", ""))

    def share_with(self, folder: CaseFolder) -> None:
        """Take a study's names and, if the model is one of its own, give its table each case's shares."""
        self.take_names(study := Study(folder))
        model = self.cohort.model
        if study.name_of({model.fingerprint}) and not study.is_read_only:
            rows = zip(self.cohort.scans, self.shares.round(5).tolist(), strict=True)
            cases = {each.case.key: shares for each, shares in rows}
            names = [each.key for each in self]
            keep_shares(study.results(model), Shares(model=model.fingerprint, names=names, cases=cases))

    def notes(self) -> list[str]:
        """Say which slides are missing, and whose contributions are not held out."""
        notes = [f"Left out: {reason}" for reason in self.cohort.failures]
        if seen := [each.case.slide.name for each in self.cohort.scans if each.answered_by == "seen"]:
            notes.append(
                some_of("Slides whose contributions come from networks that saw their patient", seen)
            )
        return notes

    def _explained(self) -> list[Explained]:
        """Each labelled patient counts once for each of their labels and sites."""
        slides: dict[tuple[str, str, str], list[int]] = {}
        for at, (own, label) in enumerate(zip(self.cohort.scans, self.labels, strict=True)):
            if label:
                slides.setdefault((patient_key(own.case), label, own.case.site or ""), []).append(at)
        if not slides:
            return [Explained(0, 0, False)] * self.shares.shape[1]
        _, labels, sites = zip(*slides, strict=True)
        return explained(
            np.array([self.shares[each].mean(axis=0) for each in slides.values()]), labels, sites
        )


@in_use()
def patterns(
    model: Model,
    cohort: Sequence[Case] | PathLike,
    *,
    clinical: PathLike | None = None,
    label: str | None = None,
    patient: str | None = None,
    site: str | None = None,
    features: Folders | None = None,
    patch_side: float | None = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> Patterns:
    """Return the patterns of a cohort's tissue, the one that moves the model's answers most first.

    Args:
        model: What `train` or `load_model` returned. Its training patients are scored out-of-fold.
        cohort: Cases, a cohort table, a study, or a folder of slides.
        clinical: A table with a row for each patient. `label`, `patient` and `site` name columns.
        features: For a model of imported features, their folder, or one for each scale.
        patch_side: The side of their patches in the slide's pixels, where the files do not state it.
        device: auto, cpu, mps, cuda or cuda:N.
        progress: Hears of the work, and can cancel it.
    """
    progress = progress or Progress()
    model = with_features(model, features, patch_side)
    index = index_of(
        model, cases_for(model, cohort, Choices(clinical, label, patient, site), progress), device, progress
    )
    progress.start("Grouping patches", 2)
    with one_blas_thread():
        found = Patterns(index, progress)
    if (study := as_study(cohort)) is not None:
        found.share_with(study)
    return found


def cases_for(
    model: Model, cohort: Sequence[Case] | PathLike, choices: Choices, progress: Progress
) -> list[Case]:
    """Return the cases, with the labels of the model's own column unless another is chosen."""
    if not (cases := as_cases(cohort, choices, progress, need_slides=not model.settings.features)):
        raise InputError("The cohort has no slides.")
    return with_their_files(cases if choices.label else [*map(model.task.labelled, cases)], model.settings)


def _examples(index: Index, rows: np.ndarray, centre: np.ndarray) -> list[Example]:
    """Return the patches nearest to the pattern's middle, each from another patient."""
    distances = np.linalg.norm(index.coordinates[rows] - centre, axis=1)
    return [*map(index.example, index.best(rows, -distances, EXAMPLES))]


def _labels(index: Index) -> list[str]:
    task = index.model.task
    cases = [each.case for each in index.scans]
    if task.classes:
        return [case.label or "" for case in cases]
    known = {at: case for at, case in enumerate(cases) if case.label and task.target(case) is not None}
    strata = dict(zip(known, task.stratified([*known.values()], 2) if known else (), strict=True))
    return [strata[at].label or "" if at in strata else "" for at in range(len(cases))]
