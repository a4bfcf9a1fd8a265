"""`Task`: the kind of thing that is predicted."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import patient_key
from napari_msdamil.cohort.roles import BY_PATIENT, BY_SITE, assign_role
from napari_msdamil.cohort.sites import has_enough_sites
from napari_msdamil.cohort.splits import (
    Fold,
    folds_of_sites,
    given_folds,
    has_split,
    patient_folds,
    site_folds,
)
from napari_msdamil.core.errors import InputError
from napari_msdamil.evaluation.endpoints.base import Endpoint
from napari_msdamil.methods.learning import Learning
from napari_msdamil.methods.settings import Settings
from napari_msdamil.methods.tasks.wording import Wording

MOST_STRATA = 10


@dataclass(frozen=True, kw_only=True)
class Task(ABC):
    """What a cohort's labels pose. A model and its results keep its fields.

    Its `learning` trains, its `endpoint` measures, and its `wording` puts answers into words.
    `outputs` names what a model gives probabilities to, and the `cutoff` parts low scores from high ones.
    `column` and `event_column` are the headers that the labels came from, if they came from a table.
    """

    name: ClassVar[str]
    outputs: list[str] = field(kw_only=False)
    cutoff: float | None = None
    column: str = ""
    event_column: str = ""

    @property
    @abstractmethod
    def learning(self) -> Learning: ...

    @cached_property
    @abstractmethod
    def endpoint(self) -> Endpoint: ...

    @cached_property
    @abstractmethod
    def wording(self) -> Wording: ...

    @property
    def title(self) -> str:
        return self.endpoint.title

    def target(self, case: Case) -> Any:
        return self.endpoint.target(case)

    def scores(self, probabilities: np.ndarray) -> np.ndarray:
        return self.endpoint.scores(probabilities)

    @property
    def classes(self) -> list[str]:
        """The labels that a slide can have, if they are classes."""
        return []

    # The cohort

    @classmethod
    def complete(cls, cases: Sequence[Case]) -> list[Case]:
        """Return the cases, without the label of any that lacks the rest of its target."""
        return list(cases)

    @classmethod
    @abstractmethod
    def of(cls, cases: Sequence[Case], settings: Settings) -> Self:
        """Return the task that labelled cases pose, or raise why it cannot be learnt from them."""

    @abstractmethod
    def check_external(self, cases: Sequence[Case]) -> None:
        """Raise unless the labels of a second cohort fit this task."""

    @abstractmethod
    def shortage(self, cases: Sequence[Case]) -> str | None:
        """Return what these cases have too few of to train on, such as "slides of class a"."""

    @abstractmethod
    def most_folds(self, cases: Sequence[Case]) -> int: ...

    @abstractmethod
    def stratified(self, cases: Sequence[Case], most: int) -> list[Case]:
        """Return the cases with their stratum as their label. A number is cut into `most` strata."""

    def folds(self, cases: Sequence[Case], count: int, seed: int, *, by_site: bool = False) -> list[Fold]:
        """Return a fold for each site, or the cases' own split, or else `count` even folds.

        Those keep each site together if each class has enough, unless the user chose otherwise. Patients are
        dealt by their labels before review, so a correction moves nobody if it need not.
        """
        if any(case.corrected for case in cases):
            targets = np.array([self.target(case) for case in cases])
            with suppress(InputError):
                folds = self._dealt([*map(self._before_review, cases)], count, seed, by_site)
                if all(self.learning.can_learn(targets[fold.train]) for fold in folds):
                    return folds
        return self._dealt(cases, count, seed, by_site)

    def _before_review(self, case: Case) -> Case:
        before = replace(case, label=case.original)
        return before if case.corrected and self.target(before) is not None else case

    def _dealt(self, cases: Sequence[Case], count: int, seed: int, by_site: bool) -> list[Fold]:
        if by_site or has_split(cases):
            return (site_folds if by_site else given_folds)(self.stratified(cases, 1), seed)
        grouping = header_of(cases, "split")
        classes = self.stratified(cases, 1)
        if grouping == BY_SITE:
            return folds_of_sites(classes, count, seed)
        if grouping != BY_PATIENT and has_enough_sites(classes):
            targets = np.array([self.target(case) for case in cases])
            with suppress(InputError):
                folds = folds_of_sites(classes, count, seed)
                if all(self.learning.can_learn(targets[fold.train]) for fold in folds):
                    return folds
        strata = min(max(1, len(set(map(patient_key, cases))) // count), MOST_STRATA)
        return patient_folds(self.stratified(cases, strata), count, seed)

    def labelled(self, case: Case) -> Case:
        """Return a case with the label of this task's column, in a table that has several."""
        for role, header in (("label", self.column), ("event", self.event_column)):
            if header in case.columns and case.roles.get(role) != header:
                with suppress(InputError):
                    (case,) = assign_role([case], role, header)
        return case

    # The cut-off and the baseline

    @property
    def has_cutoff(self) -> bool:
        return False

    def tuned(self, cases: Sequence[Case], probabilities: np.ndarray) -> Self:
        """Return the task with its cut-off, if it has one, chosen on these slides' answers."""
        return self

    @abstractmethod
    def from_area(self, cases: Sequence[Case], areas: np.ndarray, new_areas: np.ndarray) -> np.ndarray:
        """Return probabilities for `new_areas` from tissue area alone. An area of NaN gets NaN."""

    # The model

    def patient_case(self, cases: Sequence[Case]) -> Case:
        """Return a case that stands for one patient's slides. It lists their labels, if they differ."""
        labelled = [case for case in cases if case.label is not None] or cases
        return replace(labelled[0], label="; ".join(sorted({case.label or "" for case in labelled})) or None)

    def answer(self, probabilities: np.ndarray | list[float]) -> np.ndarray:
        """Return probabilities, along the last axis, followed by the cut-off."""
        cutoffs = np.full((*np.shape(probabilities)[:-1], 1), self.cutoff, float)
        return np.concatenate([probabilities, cutoffs], axis=-1)

    def of_fold(self, cutoffs: Sequence[float], fold: int) -> Self:
        """Return the task with the cut-off that this fold chose, among those of all folds."""
        return replace(self, cutoff=cutoffs[fold]) if fold < len(cutoffs) else self

    def asks_the_same(self, other: "Task") -> bool:
        """Whether two models predict the same thing, and count patients alike."""
        columns = zip((self.column, self.event_column), (other.column, other.event_column), strict=True)
        same_columns = all(ours == theirs for ours, theirs in columns if ours and theirs)
        return same_columns and (self.name, self.outputs) == (other.name, other.outputs)

    @property
    def fingerprint_parts(self) -> tuple[Any, ...]:
        """What turns the same probabilities into other answers, and so makes another model."""
        return () if self.cutoff is None else (self.cutoff,)

    def recorded(self) -> dict[str, Any]:
        return {"name": self.name} | asdict(self)


def header_of(cases: Sequence[Case], role: str) -> str:
    """Return the header of the column that gave the cases a field, or "" if none did."""
    return next((case.roles[role] for case in cases if case.roles.get(role)), "")
