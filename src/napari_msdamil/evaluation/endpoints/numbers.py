"""A number or a risk, which is the log-odds between the two outputs "low" and "high"."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.values import number
from napari_msdamil.evaluation.charts import Chart, Line
from napari_msdamil.evaluation.endpoints.base import Endpoint, Question
from napari_msdamil.evaluation.metrics.patients import Patients
from napari_msdamil.evaluation.metrics.regression import number_metrics
from napari_msdamil.evaluation.metrics.survival import concordance, log_rank
from napari_msdamil.evaluation.metrics.table import Key
from napari_msdamil.evaluation.plots.lines import survival_curve
from napari_msdamil.evaluation.regressions.outcomes import Continuous, Times

FAR = 0.5
"""Two numbers disagree if they differ by more than this many of the labels' standard deviations."""


@dataclass(frozen=True, kw_only=True)
class NumericEndpoint(Endpoint):
    """`column` is the header of the labels."""

    metric_names: ClassVar[tuple[str, ...]]
    column: str

    def arranged(self, values: Mapping[Key, Any]) -> dict[str, Any]:
        return {name: values.get((name, None)) for name in self.metric_names}

    def details(self, patients: Patients, unscored: Sequence[Case]) -> dict[str, Any]:
        return super().details(patients, unscored) | {"patients_per_group": {}}


@dataclass(frozen=True, kw_only=True)
class NumberEndpoint(NumericEndpoint):
    """The labels have the `mean` and standard `deviation`. Only if `signed` is an answer negative."""

    name = "regression"
    metric_names = ("spearman", "pearson", "mae")
    mean: float
    deviation: float
    signed: bool

    @property
    def title(self) -> str:
        return self.column or "value"

    def target(self, case: Case) -> float | None:
        return number(case.label or "")

    def scores(self, probabilities: np.ndarray) -> np.ndarray:
        return np.maximum(self.mean + self.deviation * log_odds(probabilities), -np.inf if self.signed else 0)

    def prediction(self, scores: np.ndarray) -> float:
        return float(scores[0])

    def error(self, scores: np.ndarray, case: Case) -> float | None:
        target = self.target(case)
        return None if target is None else abs(float(scores[0]) - target) / self.deviation

    def is_wrong(self, scores: np.ndarray, case: Case) -> bool:
        return (self.error(scores, case) or 0) > FAR

    def disagrees(self, scores: np.ndarray, other: Endpoint, theirs: np.ndarray) -> bool:
        return bool(abs(scores[0] - theirs[0]) > FAR * self.deviation)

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

    def questions(self, patients: Patients) -> list[Question]:
        predicted = patients.scores[0, :, 0]
        return [Question(self.title, Continuous(patients.truth), predicted, ("spearman", None), predicted)]


@dataclass(frozen=True, kw_only=True)
class SurvivalEndpoint(NumericEndpoint):
    """A target is (time, event), and the score is the risk. Half of the events came by the `typical_time`."""

    name = "survival"
    metric_names = ("c_index",)
    typical_time: float

    @property
    def title(self) -> str:
        return f"survival ({self.column})" if self.column else "survival"

    def target(self, case: Case) -> tuple[float, float] | None:
        time = number(case.label or "")
        return None if time is None or case.event is None else (time, float(case.event))

    def scores(self, probabilities: np.ndarray) -> np.ndarray:
        return log_odds(probabilities)

    def prediction(self, scores: np.ndarray) -> str:
        return self.outputs[int(scores[0] > (self.cutoff or 0))]

    def error(self, scores: np.ndarray, case: Case) -> float | None:
        """By how much the risk of an early event is too low, or that of a long time too high."""
        if (target := self.target(case)) is None:
            return None
        excess = float(scores[0]) - (self.cutoff or 0)
        return excess if target[0] > self.typical_time else -excess if target[1] else None

    def is_wrong(self, scores: np.ndarray, case: Case) -> bool:
        return (self.error(scores, case) or 0) > 0

    def groups(self, truth: np.ndarray) -> np.ndarray:
        return truth.reshape(-1, 2)[:, 1].astype(int)

    def metrics(
        self, truth: np.ndarray, scores: np.ndarray, cutoffs: np.ndarray, weights: np.ndarray
    ) -> dict[Key, np.ndarray]:
        return {("c_index", None): concordance(truth[:, 0], truth[:, 1], scores[:, 0], weights)}

    def support(self, patients: Patients, key: Key) -> float:
        return max(1, patients.groups.sum())

    def details(self, patients: Patients, unscored: Sequence[Case]) -> dict[str, Any]:
        event = patients.groups
        return super().details(patients, unscored) | {
            "patients_per_group": {"with the event": int(event.sum()), "censored": int((1 - event).sum())},
        }

    def tests(self, patients: Patients, *, crossed: bool) -> dict[str, Any]:
        """The hazard ratio's interval would be too narrow in a cross-validation, so there is none."""
        time, event = patients.truth.reshape(-1, 2).T
        high = _is_high(patients)
        if (p := log_rank(time, event, high, crossed=crossed)) is None or crossed:
            return {"log_rank_p": p}
        fit = Times(patients.truth).fit(high[:, None].astype(float))
        return {"log_rank_p": p, "hazard_ratio": fit.figure(0, ratio=True)}

    def questions(self, patients: Patients) -> list[Question]:
        return [Question(self.title, Times(patients.truth), patients.scores[0, :, 0], ("c_index", None))]

    def charts(self, patients: Patients) -> list[Chart]:
        lines = []
        for colour, name in enumerate(self.outputs):
            if (members := _is_high(patients) == colour).any():
                lines += survival_curve(patients.truth[members], name, colour)
        return [Chart("Kaplan-Meier curves", self.column or "Time", "Share without the event", lines)]


def log_odds(probabilities: np.ndarray) -> np.ndarray:
    """Return the number that two outputs' probabilities stand for, on a last axis of one."""
    return np.diff(np.log(np.maximum(probabilities, 1e-300)))


def _is_high(patients: Patients) -> np.ndarray:
    """With repeats, the groups are those of the first."""
    return patients.scores[0, :, 0] > patients.cutoffs[0]
