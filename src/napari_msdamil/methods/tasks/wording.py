"""`Wording`: a task's answers and labels as text, and as the cells of tables."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.wording import percent
from napari_msdamil.evaluation.endpoints.base import Endpoint
from napari_msdamil.evaluation.endpoints.classes import ClassEndpoint, main_class
from napari_msdamil.evaluation.endpoints.numbers import NumberEndpoint


@dataclass(frozen=True)
class Wording(ABC):
    """`scores` are one slide's or one patient's, as `Endpoint.scores` gives them."""

    endpoint: Endpoint

    @property
    def mapped_output(self) -> str:
        """The output that maps are drawn for, so that a colour means the same on every slide."""
        return self.endpoint.outputs[-1]

    def main_output(self, scores: np.ndarray) -> str:
        """Return the output that the answer is about: the predicted class, or a high number."""
        return self.endpoint.outputs[-1]

    @abstractmethod
    def cells(self, scores: np.ndarray) -> dict[str, Any]:
        """Return the answer's cells of predictions.csv, by header."""

    @abstractmethod
    def headline(self, scores: np.ndarray) -> str: ...

    @abstractmethod
    def score_texts(self, scores: np.ndarray) -> dict[str, str]:
        """Return each score's name and text."""

    def label_cells(self, case: Case) -> dict[str, Any]:
        """Return the label's cells of predictions.csv."""
        return {"label": case.label}

    def label_text(self, case: Case) -> str:
        return case.label or ""

    def notes(self) -> list[str]:
        """Return what a model's summary should say of its cut-off."""
        return []


@dataclass(frozen=True)
class ClassWording(Wording):
    """`sensitivity` is that which the threshold was chosen for."""

    endpoint: ClassEndpoint
    sensitivity: float | None

    @property
    def mapped_output(self) -> str:
        return main_class(self.endpoint.outputs, self.endpoint.positive)

    def main_output(self, scores: np.ndarray) -> str:
        return self.endpoint.prediction(scores)

    def cells(self, scores: np.ndarray) -> dict[str, Any]:
        cells: dict[str, Any] = {"prediction": self.endpoint.prediction(scores)}
        cells |= {f"p_{name}": p for name, p in zip(self.endpoint.outputs, scores.tolist(), strict=True)}
        return cells | ({"threshold": self.endpoint.cutoff} if self.sensitivity else {})

    def headline(self, scores: np.ndarray) -> str:
        endpoint = self.endpoint
        if endpoint.cutoff is None:
            return f"{endpoint.prediction(scores)}  {percent(endpoint.confidence(scores))}"
        reached = f"{endpoint.positive} {percent(scores[endpoint.positive_index])}"
        return f"{endpoint.prediction(scores)} ({reached}, threshold {percent(endpoint.cutoff)})"

    def score_texts(self, scores: np.ndarray) -> dict[str, str]:
        return dict(zip(self.endpoint.outputs, map(percent, scores), strict=True))

    def notes(self) -> list[str]:
        if (cutoff := self.endpoint.cutoff) is None:
            return []
        return [
            f"The model calls {self.endpoint.positive} from a probability of {percent(cutoff)}, chosen on "
            f"validation patients for a sensitivity of {100 * (self.sensitivity or 0):g}%. In the training "
            "cohort's figures, each fold used a threshold that its test patients had no part in."
        ]


@dataclass(frozen=True)
class NumberWording(Wording):
    endpoint: NumberEndpoint

    def cells(self, scores: np.ndarray) -> dict[str, Any]:
        return {"prediction": self.endpoint.prediction(scores)}

    def headline(self, scores: np.ndarray) -> str:
        return f"{self.endpoint.title}  {self.score_texts(scores)[self.endpoint.title]}"

    def score_texts(self, scores: np.ndarray) -> dict[str, str]:
        decimals = max(0, 2 - math.floor(math.log10(self.endpoint.deviation * 3)))
        return {self.endpoint.title: f"{scores[0]:.{decimals}f}"}


class SurvivalWording(Wording):
    def cells(self, scores: np.ndarray) -> dict[str, Any]:
        return {
            "prediction": self.endpoint.prediction(scores),
            "risk": float(scores[0]),
            "cut_off": self.endpoint.cutoff,
        }

    def headline(self, scores: np.ndarray) -> str:
        return f"{self.endpoint.prediction(scores)}  {scores[0]:+.2f}"

    def score_texts(self, scores: np.ndarray) -> dict[str, str]:
        return {"risk": f"{scores[0]:+.2f}"}

    def label_cells(self, case: Case) -> dict[str, Any]:
        return super().label_cells(case) | {"event": case.event}

    def label_text(self, case: Case) -> str:
        return f"{case.label} ({'event' if case.event else 'censored'})" if self.endpoint.target(case) else ""

    def notes(self) -> list[str]:
        cutoff = self.endpoint.cutoff or 0
        return [f"A risk above {cutoff:+z.2f}, the median of the training patients, counts as high."]
