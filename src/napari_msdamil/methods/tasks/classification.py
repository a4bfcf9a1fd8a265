"""Predicting one of several classes, each of which counts the same however rare it is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import find_class
from napari_msdamil.cohort.splits import patients_per_class
from napari_msdamil.core.errors import InputError
from napari_msdamil.evaluation.confounding import area_baseline
from napari_msdamil.evaluation.endpoints.classes import ClassEndpoint
from napari_msdamil.evaluation.metrics import classification as metrics
from napari_msdamil.methods.learning import ClassLearning
from napari_msdamil.methods.settings import Settings
from napari_msdamil.methods.tasks.base import Task, header_of
from napari_msdamil.methods.tasks.wording import ClassWording

MOST_CLASSES = 100


@dataclass(frozen=True, kw_only=True)
class Classification(Task):
    """The outputs are the classes, and a target is the index of one.

    The cut-off is the `positive` class's threshold, for the wanted `sensitivity`. By the `patient_rule`
    "any", a patient is positive if one of their slides is.
    """

    name = "classification"
    positive: str | None = None
    sensitivity: float | None = None
    patient_rule: Literal["mean", "any"] = "mean"

    def __post_init__(self) -> None:
        if self.positive not in self.outputs and (self.cutoff is not None or self.patient_rule == "any"):
            raise ValueError("its positive class is none of its classes")

    @property
    def learning(self) -> ClassLearning:
        return ClassLearning(len(self.outputs))

    @cached_property
    def endpoint(self) -> ClassEndpoint:
        return ClassEndpoint(
            self.outputs, self.cutoff, positive=self.positive, patient_rule=self.patient_rule
        )

    @cached_property
    def wording(self) -> ClassWording:
        return ClassWording(self.endpoint, self.sensitivity)

    @classmethod
    def of(cls, cases: Sequence[Case], settings: Settings) -> Self:
        counts = patients_per_class(cases)
        if len(counts) > MOST_CLASSES:
            raise InputError(
                f"There are {len(counts)} classes, and the limit is {MOST_CLASSES}. Check the labels."
            )
        if len(counts) < 2 or min(counts.values()) < 2:
            sizes = ", ".join(f"{name} has {count}" for name, count in counts.items()) or "there are none"
            raise InputError(
                f"Too few patients: training needs 2 or more classes of at least 2, and {sizes}."
            )
        if not settings.positive and (settings.sensitivity or settings.patient_rule == "any"):
            raise InputError(
                "A wanted sensitivity, or the patient rule any, needs a positive class (--positive): "
                f"one of {', '.join(counts)}."
            )
        return cls(
            outputs=list(counts),
            column=header_of(cases, "label"),
            positive=find_class(settings.positive, list(counts)) if settings.positive else None,
            sensitivity=settings.sensitivity,
            patient_rule="any" if settings.patient_rule == "any" else "mean",
        )

    @property
    def classes(self) -> list[str]:
        return self.outputs

    @property
    def fingerprint_parts(self) -> tuple[Any, ...]:
        is_plain = self.cutoff is None and self.patient_rule == "mean"
        return () if is_plain else (self.cutoff, self.positive, self.patient_rule)

    def check_external(self, cases: Sequence[Case]) -> None:
        labels = patients_per_class(cases)
        if not labels or labels.keys() - set(self.outputs):
            raise InputError(
                f"The external cohort's labels must be among {self.title}, "
                f"but it has {', '.join(labels) or 'none'}."
            )

    def shortage(self, cases: Sequence[Case]) -> str | None:
        counts = patients_per_class(cases)
        return next((f"slides of class {name}" for name in self.outputs if counts.get(name, 0) < 2), None)

    def most_folds(self, cases: Sequence[Case]) -> int:
        return min(patients_per_class(cases).values())

    def stratified(self, cases: Sequence[Case], most: int) -> list[Case]:
        return list(cases)

    @property
    def has_cutoff(self) -> bool:
        return self.sensitivity is not None

    def tuned(self, cases: Sequence[Case], probabilities: np.ndarray) -> Self:
        if self.sensitivity is None:
            return self
        patients = replace(self, cutoff=0.0).endpoint.patients(cases, probabilities)
        scores = patients.scores[
            0, patients.truth == self.endpoint.positive_index, self.endpoint.positive_index
        ]
        if not len(scores):
            raise InputError(
                f"A threshold needs validation patients of class {self.positive}, and a fold has none. "
                "Use 3 or more folds, or leave the sensitivity open."
            )
        return replace(self, cutoff=metrics.threshold_for(self.sensitivity, scores))

    def from_area(self, cases: Sequence[Case], areas: np.ndarray, new_areas: np.ndarray) -> np.ndarray:
        return area_baseline(cases, areas, new_areas)

    def patient_case(self, cases: Sequence[Case]) -> Case:
        positive = [case for case in cases if self.patient_rule == "any" and case.label == self.positive]
        return super().patient_case(positive or cases)

    def asks_the_same(self, other: Task) -> bool:
        rules = {
            each.positive if each.patient_rule == "any" else None
            for each in (self, other)
            if isinstance(each, Classification)
        }
        return super().asks_the_same(other) and len(rules) == 1
