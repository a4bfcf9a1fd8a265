"""One of several classes."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.special import logit

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import folded, patient_key
from napari_msdamil.evaluation.charts import Chart, Line
from napari_msdamil.evaluation.endpoints.base import Endpoint, Question
from napari_msdamil.evaluation.metrics import classification as metrics
from napari_msdamil.evaluation.metrics.patients import Patients
from napari_msdamil.evaluation.metrics.table import Key
from napari_msdamil.evaluation.regressions.outcomes import Binary

MOST_CURVES = 8
NO_FINDING = re.compile(
    r"(0|-|false|no|not?[ _-].*|non.*|neg.*|normal|benign|healthy|control|reactive|other|wild.*|wt|mss|low)"
)
ROC = "ROC curve", "1 − specificity", "Sensitivity"
DIAGONAL = Line([0, 1], [0, 1], "guide")


def main_class(classes: Sequence[str], positive: str | None) -> str:
    """Return the positive class, or else the first whose name does not say that nothing was found."""
    return positive or next((name for name in classes if not NO_FINDING.fullmatch(folded(name))), classes[-1])


def shown_classes(classes: Sequence[str], positive: str | None) -> list[str]:
    """Return those whose own figures and curves are shown. Of two, the second's only mirror the first's."""
    return [main_class(classes, positive)] if positive or len(classes) == 2 else list(classes)


@dataclass(frozen=True, kw_only=True)
class ClassEndpoint(Endpoint):
    """A target is a class's index, and the cut-off is the `positive` class's threshold.

    By the `patient_rule` "any", a patient is positive if one of their slides is.
    """

    name = "classification"
    positive: str | None = None
    patient_rule: Literal["mean", "any"] = "mean"

    @property
    def title(self) -> str:
        return ", ".join(self.outputs)

    @property
    def positive_index(self) -> int:
        return self.outputs.index(self.positive or "")

    def target(self, case: Case) -> int | None:
        label = folded(case.label or "")
        return next((index for index, name in enumerate(self.outputs) if folded(name) == label), None)

    def predicted(self, scores: np.ndarray, cutoffs: np.ndarray | float | None) -> np.ndarray:
        """Return the most probable class. With a threshold, that alone decides on the positive one."""
        if cutoffs is None or np.isnan(cutoffs).all():
            return scores.argmax(axis=-1)
        scores = scores.copy()
        own = scores[..., self.positive_index]
        scores[..., self.positive_index] = np.where(own >= cutoffs, 2, np.where(own < cutoffs, -1, own))
        return scores.argmax(axis=-1)

    def prediction(self, scores: np.ndarray) -> str:
        return self.outputs[self.predicted(scores, self.cutoff)]

    def confidence(self, scores: np.ndarray) -> float:
        return float(scores[self.predicted(scores, self.cutoff)])

    def error(self, scores: np.ndarray, case: Case) -> float | None:
        """The probability that the model gives to other classes than the label."""
        target = self.target(case)
        return sum(p for index, p in enumerate(scores.tolist()) if index != target) if case.label else None

    def is_wrong(self, scores: np.ndarray, case: Case) -> bool:
        return bool(case.label and self.predicted(scores, self.cutoff) != self.target(case))

    def patient_targets(self, cases: Sequence[Case]) -> list[Any]:
        targets = super().patient_targets(cases)
        if self.patient_rule == "mean":
            return targets
        pairs = list(zip(map(patient_key, cases), targets, strict=True))
        positive = {patient for patient, target in pairs if target == self.positive_index}
        return [self.positive_index if patient in positive else target for patient, target in pairs]

    def pooled(self, scores: np.ndarray, cutoff: float | None) -> np.ndarray:
        if self.patient_rule == "mean":
            return super().pooled(scores, cutoff)
        called = self.predicted(scores, cutoff) == self.positive_index
        return scores[np.argmax(called + scores[:, self.positive_index])]

    def groups(self, truth: np.ndarray) -> np.ndarray:
        return truth.astype(int)

    def metrics(
        self, truth: np.ndarray, scores: np.ndarray, cutoffs: np.ndarray, weights: np.ndarray
    ) -> dict[Key, np.ndarray]:
        return metrics.class_metrics(truth, scores, self.predicted(scores, cutoffs), weights)

    def support(self, patients: Patients, key: Key) -> float:
        name, c = key
        counts = np.bincount(patients.groups, minlength=len(self.outputs))
        if name in ("accuracy", "brier"):
            return patients.count
        if name == "precision":
            return max(1.0, (self.predicted(patients.scores, patients.cutoffs) == c).sum(axis=1).mean())
        if c is not None and name != "auc":
            return max(1.0, counts.sum() - counts[c] if name == "specificity" else counts[c])
        sides = counts if c is None else np.array([counts[c], counts.sum() - counts[c]])
        sides = sides[sides > 0]
        return min(patients.count, len(sides) ** 2 / (1 / sides).sum())  # the small classes weigh as much

    def arranged(self, values: Mapping[Key, Any]) -> dict[str, Any]:
        """The AUC is the mean over the classes. All else is the positive class's, if there is one."""
        per_class = {
            label: {name: values.get((name, c)) for name in metrics.PER_CLASS}
            for c, label in enumerate(self.outputs)
        }
        own = per_class[self.positive] if self.positive else {}
        of_positive = {name: figure for name, figure in own.items() if name != "auc"}
        return (
            {name: values.get((name, None)) for name in metrics.OVERALL}
            | of_positive
            | {"per_class": per_class}
        )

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
        lines = [
            Line(*metrics.roc_curve(members, scores), "line", name, colour)
            for colour, (name, members, scores) in enumerate(self._against_the_rest(patients))
        ]
        return [
            Chart(*ROC, [DIAGONAL, *lines]),
            Chart("Patients", "Predicted", "Label", classes=self.outputs, counts=self._confusion(patients)),
        ]

    def curves(self, patients: Patients) -> list[Chart]:
        charts = []
        for name, members, scores in self._against_the_rest(patients):
            chance = Line([0, 1], [float(members.mean())] * 2, "guide")
            predicted, observed, sizes = metrics.calibration_curve(members, scores)
            roc = Line(*metrics.roc_curve(members, scores), "line")
            precision = Line(*metrics.precision_curve(members, scores), "line")
            bins = Line(predicted, observed, "bins", patients=sizes)
            charts += [
                Chart(f"{ROC[0]}: {name}", *ROC[1:], [DIAGONAL, roc]),
                Chart(f"Precision and recall: {name}", "Recall", "Precision", [chance, precision]),
                Chart(f"Calibration: {name}", "Predicted probability", "Observed share", [DIAGONAL, bins]),
            ]
        return charts

    def questions(self, patients: Patients) -> list[Question]:
        return [
            Question(
                name, Binary(members), logit(p.clip(1e-12, 1 - 1e-12)), ("auc", self.outputs.index(name)), p
            )
            for name, members, p in self._against_the_rest(patients)
        ]

    def _against_the_rest(self, patients: Patients) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Yield each shown class that some patients have and some do not: who has it, and its probability."""
        for name in shown_classes(self.outputs, self.positive)[:MOST_CURVES]:
            index = self.outputs.index(name)
            if 0 < (members := patients.groups == index).sum() < len(members):
                yield name, members, patients.scores[0, :, index]

    def _confusion(self, patients: Patients) -> list[list[Any]]:
        """Return counts with a row for each true class; with repeats, their mean."""
        classes = len(self.outputs)
        pairs = patients.groups * classes + self.predicted(patients.scores, patients.cutoffs)
        counts = np.bincount(pairs.ravel(), minlength=classes**2).reshape(classes, classes)
        return (counts if len(pairs) == 1 else counts / len(pairs)).tolist()
