"""Predicting one of several classes, each of which counts the same however rare it is."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal, Self

import numpy as np

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import find_class, folded, patient_key
from napari_msdamil.cohort.splits import patients_per_class
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.wording import percent
from napari_msdamil.evaluation.charts import Chart, Line
from napari_msdamil.evaluation.confounding import area_baseline
from napari_msdamil.evaluation.metrics import classification as metrics
from napari_msdamil.evaluation.metrics.patients import Patients
from napari_msdamil.evaluation.metrics.table import Key
from napari_msdamil.methods.learning import ClassLearning
from napari_msdamil.methods.settings import Settings
from napari_msdamil.methods.tasks.base import Task, header_of

MOST_CLASSES = 100
MOST_CURVES = 8

NO_FINDING = re.compile(
    r"(0|-|false|no|not?[ _-].*|non.*|neg.*|normal|benign|healthy|control|reactive|other|wild.*|wt|mss|low)"
)

_folded = lru_cache(maxsize=4096)(folded)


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
    def title(self) -> str:
        return ", ".join(self.outputs)

    @property
    def classes(self) -> list[str]:
        return self.outputs

    @property
    def _positive(self) -> int:
        return self.outputs.index(self.positive or "")

    @property
    def reading(self) -> tuple[Any, ...]:
        is_plain = self.cutoff is None and self.patient_rule == "mean"
        return () if is_plain else (self.cutoff, self.positive, self.patient_rule)

    # The cohort

    def target(self, case: Case) -> int | None:
        label = _folded(case.label or "")
        return next((index for index, name in enumerate(self.outputs) if _folded(name) == label), None)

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

    # Training

    @property
    def learning(self) -> ClassLearning:
        return ClassLearning(len(self.outputs))

    @property
    def has_cutoff(self) -> bool:
        return self.sensitivity is not None

    def tuned(self, cases: Sequence[Case], probabilities: np.ndarray) -> Self:
        if self.sensitivity is None:
            return self
        patients = replace(self, cutoff=0.0).patients(cases, probabilities)
        scores = patients.scores[0, patients.truth == self._positive, self._positive]
        if not len(scores):
            raise InputError(
                f"A threshold needs validation patients of class {self.positive}, and a fold has none. "
                "Use 3 or more folds, or leave the sensitivity open."
            )
        return replace(self, cutoff=metrics.threshold_for(self.sensitivity, scores))

    def from_area(self, cases: Sequence[Case], areas: np.ndarray, new_areas: np.ndarray) -> np.ndarray:
        return area_baseline(cases, areas, new_areas)

    # Patients

    def predicted(self, scores: np.ndarray, cutoffs: np.ndarray | float | None) -> np.ndarray:
        """Return the most probable class. With a threshold, that alone decides on the positive one."""
        if cutoffs is None or np.isnan(cutoffs).all():
            return scores.argmax(axis=-1)
        scores = scores.copy()
        own = scores[..., self._positive]
        scores[..., self._positive] = np.where(own >= cutoffs, 2, np.where(own < cutoffs, -1, own))
        return scores.argmax(axis=-1)

    def patient_targets(self, cases: Sequence[Case]) -> list[Any]:
        targets = super().patient_targets(cases)
        if self.patient_rule == "mean":
            return targets
        pairs = list(zip(map(patient_key, cases), targets, strict=True))
        positive = {patient for patient, target in pairs if target == self._positive}
        return [self._positive if patient in positive else target for patient, target in pairs]

    def patient_case(self, cases: Sequence[Case]) -> Case:
        positive = [case for case in cases if self.patient_rule == "any" and case.label == self.positive]
        return super().patient_case(positive or cases)

    def pooled(self, scores: np.ndarray, cutoff: float | None) -> np.ndarray:
        if self.patient_rule == "mean":
            return super().pooled(scores, cutoff)
        called = self.predicted(scores, cutoff) == self._positive
        return scores[np.argmax(called + scores[:, self._positive])]

    def groups(self, truth: np.ndarray) -> np.ndarray:
        return truth.astype(int)

    def metrics(
        self, truth: np.ndarray, scores: np.ndarray, cutoffs: np.ndarray, weights: np.ndarray
    ) -> dict[Key, np.ndarray]:
        return metrics.class_metrics(truth, scores, self.predicted(scores, cutoffs), weights)

    def support(self, patients: Patients, key: Key) -> float:
        name, c = key
        counts = np.bincount(patients.groups, minlength=len(self.outputs))
        if name == "accuracy":
            return patients.count
        if name == "precision":
            return max(1.0, (self.predicted(patients.scores, patients.cutoffs) == c).sum(axis=1).mean())
        if c is not None and name != "auc":
            return max(1.0, counts.sum() - counts[c] if name == "specificity" else counts[c])
        sides = counts if c is None else np.array([counts[c], counts.sum() - counts[c]])
        sides = sides[sides > 0]
        return min(patients.count, len(sides) ** 2 / (1 / sides).sum())  # the small classes weigh as much

    def arranged(self, values: Mapping[Key, Any]) -> dict[str, Any]:
        """AUC and average precision are means over the classes. A positive class lends all but its AUC."""
        per_class = {
            label: {name: values.get((name, c)) for name in metrics.PER_CLASS}
            for c, label in enumerate(self.outputs)
        }
        own = per_class[self.positive] if self.positive else {}
        lent = {name: figure for name, figure in own.items() if name != "auc"}
        return {name: values.get((name, None)) for name in metrics.OVERALL} | lent | {"per_class": per_class}

    def details(self, patients: Patients, unscored: Sequence[Case]) -> dict[str, Any]:
        counts = np.bincount(patients.groups, minlength=len(self.outputs)).tolist()
        missed = Counter(map(self.target, unscored))
        return {
            "patients_per_class": dict(zip(self.outputs, counts, strict=True)),
            "unscored": {name: missed[index] for index, name in enumerate(self.outputs)},
            "classes": list(self.outputs),
            "positive": self.positive,
            "patient_rule": self.patient_rule,
            "confusion": self._confusion(patients),
        }

    def charts(self, patients: Patients) -> list[Chart]:
        lines = [Line([0, 1], [0, 1], "guide")]
        names = self.outputs[:MOST_CURVES] if len(self.outputs) > 2 else self.outputs[1:]
        for colour, name in enumerate([self.positive] if self.positive else names):
            index = self.outputs.index(name)
            if 0 < (members := patients.groups == index).sum() < len(members):
                curve = metrics.roc_curve(members, patients.scores[0, :, index])
                lines.append(Line(*curve, "line", name, colour))
        return [
            Chart("ROC curve", "1 − specificity", "Sensitivity", lines),
            Chart("Patients", "Predicted", "Label", classes=self.outputs, counts=self._confusion(patients)),
        ]

    def _confusion(self, patients: Patients) -> list[list[Any]]:
        """Return counts with a row for each true class; with repeats, their mean."""
        classes = len(self.outputs)
        pairs = patients.groups * classes + self.predicted(patients.scores, patients.cutoffs)
        counts = np.bincount(pairs.ravel(), minlength=classes**2).reshape(classes, classes)
        return (counts if len(pairs) == 1 else counts / len(pairs)).tolist()

    # Wording

    def prediction(self, scores: np.ndarray) -> str:
        return self.outputs[self.predicted(scores, self.cutoff)]

    def main_output(self, scores: np.ndarray) -> str:
        return self.prediction(scores)

    @property
    def mapped_output(self) -> str:
        """The positive class, or else the first whose name does not say that nothing was found."""
        findings = (name for name in self.outputs if not NO_FINDING.fullmatch(_folded(name)))
        return self.positive or next(findings, self.outputs[-1])

    def cells(self, scores: np.ndarray) -> dict[str, Any]:
        cells: dict[str, Any] = {"prediction": self.prediction(scores)}
        cells |= {f"p_{name}": p for name, p in zip(self.outputs, scores.tolist(), strict=True)}
        return cells | ({"threshold": self.cutoff} if self.has_cutoff else {})

    def headline(self, scores: np.ndarray) -> str:
        if self.cutoff is None:
            return f"{self.prediction(scores)}  {percent(self.confidence(scores))}"
        reached = f"{self.positive} {percent(scores[self._positive])}, threshold {percent(self.cutoff)}"
        return f"{self.prediction(scores)} ({reached})"

    def readings(self, scores: np.ndarray) -> dict[str, str]:
        return dict(zip(self.outputs, map(percent, scores), strict=True))

    def confidence(self, scores: np.ndarray) -> float:
        return float(scores[self.predicted(scores, self.cutoff)])

    def error(self, scores: np.ndarray, case: Case) -> float | None:
        """The probability that the model gives to other classes than the label."""
        target = self.target(case)
        return sum(p for index, p in enumerate(scores.tolist()) if index != target) if case.label else None

    def is_wrong(self, scores: np.ndarray, case: Case) -> bool:
        return bool(case.label and self.predicted(scores, self.cutoff) != self.target(case))

    def asks_the_same(self, other: Task) -> bool:
        rules = {
            each.positive if each.patient_rule == "any" else None
            for each in (self, other)
            if isinstance(each, Classification)
        }
        return super().asks_the_same(other) and len(rules) == 1

    def notes(self) -> list[str]:
        if self.cutoff is None:
            return []
        return [
            f"The model calls {self.positive} from a probability of {percent(self.cutoff)}, chosen on "
            f"validation patients for a sensitivity of {100 * (self.sensitivity or 0):g}%. In the figures, "
            "each fold used a threshold that its test patients had no part in."
        ]
