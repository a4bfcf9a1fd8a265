"""Predicting a number, such as a Ki67 index."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.values import number
from napari_msdamil.core.errors import InputError
from napari_msdamil.evaluation.charts import Chart, Line
from napari_msdamil.evaluation.metrics.patients import Patients
from napari_msdamil.evaluation.metrics.regression import number_metrics
from napari_msdamil.evaluation.metrics.table import Key
from napari_msdamil.methods.learning import NumberLearning
from napari_msdamil.methods.settings import Settings
from napari_msdamil.methods.tasks.base import Task, header_of
from napari_msdamil.methods.tasks.numeric import Numeric, log_odds

FAR = 0.5
"""Two numbers disagree if they differ by more than this many of the labels' standard deviations."""


@dataclass(frozen=True, kw_only=True)
class Regression(Numeric):
    """The labels have the `mean` and standard `deviation`. Only if `signed` is an answer negative."""

    name = "regression"
    metric_names = ("spearman", "pearson", "mae")
    mean: float
    deviation: float
    signed: bool

    @classmethod
    def of(cls, cases: Sequence[Case], settings: Settings) -> Self:
        values = np.sort(cls.numbers(cases))
        cls.check(cases, settings)
        if not np.ptp(values):
            raise InputError(f"Every label is {cases[0].label}, so there is nothing to learn.")
        column = header_of(cases, "label")
        return cls(
            outputs=[f"{end} {column or 'value'}" for end in ("low", "high")],
            column=column,
            mean=float(values.mean()),
            deviation=float(values.std()),
            signed=bool(values[0] < 0),
        )

    @property
    def title(self) -> str:
        return self.column or "value"

    @property
    def reading(self) -> tuple[Any, ...]:
        return self.mean, self.deviation, self.signed

    def target(self, case: Case) -> float | None:
        return number(case.label or "")

    @property
    def learning(self) -> NumberLearning:
        return NumberLearning(len(self.outputs), self.mean, self.deviation)

    def scores(self, probabilities: np.ndarray) -> np.ndarray:
        return np.maximum(self.mean + self.deviation * log_odds(probabilities), -np.inf if self.signed else 0)

    def metrics(
        self, truth: np.ndarray, scores: np.ndarray, cutoffs: np.ndarray, weights: np.ndarray
    ) -> dict[Key, np.ndarray]:
        return number_metrics(truth, scores[:, 0], weights)

    def charts(self, patients: Patients) -> list[Chart]:
        pairs = sorted(zip(patients.truth.tolist(), patients.scores[0, :, 0].tolist(), strict=True))
        labels = [label for label, _ in pairs]
        ends = labels[:1] + labels[-1:]
        lines = [Line(ends, ends, "guide"), Line(labels, [value for _, value in pairs], "dots")]
        return [Chart(self.title, "Label", "Predicted", lines)]

    def prediction(self, scores: np.ndarray) -> float:
        return float(scores[0])

    def cells(self, scores: np.ndarray) -> dict[str, Any]:
        return {"prediction": self.prediction(scores)}

    def headline(self, scores: np.ndarray) -> str:
        return f"{self.title}  {self.readings(scores)[self.title]}"

    def readings(self, scores: np.ndarray) -> dict[str, str]:
        decimals = max(0, 2 - math.floor(math.log10(self.deviation * 3)))
        return {self.title: f"{scores[0]:.{decimals}f}"}

    def error(self, scores: np.ndarray, case: Case) -> float | None:
        target = self.target(case)
        return None if target is None else abs(float(scores[0]) - target) / self.deviation

    def is_wrong(self, scores: np.ndarray, case: Case) -> bool:
        return (self.error(scores, case) or 0) > FAR

    def disagrees(self, scores: np.ndarray, other: Task, theirs: np.ndarray) -> bool:
        return bool(abs(scores[0] - theirs[0]) > FAR * self.deviation)
