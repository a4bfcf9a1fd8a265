"""`Task`: all that depends on the kind of thing that is predicted."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from torch import Tensor

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.splits import Fold
from napari_msdamil.methods.settings import Settings


@dataclass(frozen=True)
class Task(ABC):
    """`outputs` names the numbers that a model gives for a slide."""

    name: ClassVar[str]
    outputs: list[str]

    @classmethod
    @abstractmethod
    def of(cls, cases: Sequence[Case], settings: Settings) -> Self:
        """Return the task that labelled cases pose, or raise why it cannot be learnt from them."""

    @abstractmethod
    def target(self, case: Case) -> Any:
        """Return what the loss is given for a case."""

    @abstractmethod
    def can_learn(self, targets: np.ndarray) -> bool:
        """Whether training slides with these targets are enough to fit a network."""

    @abstractmethod
    def weights(self, targets: np.ndarray) -> np.ndarray:
        """Return how much each slide counts, 1 on average."""

    @abstractmethod
    def codes(self, targets: np.ndarray) -> np.ndarray:
        """Return the numbers, (slides, outputs), that a patch's evidence should resemble."""

    def background(self, targets: np.ndarray, lean: np.ndarray) -> np.ndarray:
        """Return which slides could be added to any other without changing its target.

        `lean` weighs the outputs by how much attention seeks them.
        """
        return np.zeros(len(targets), bool)

    def most_logit(self, patients: int) -> float:
        """Return by how much two outputs may differ, in a model of so many patients."""
        return np.inf

    @abstractmethod
    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Return the loss of each row."""

    @abstractmethod
    def validate(self, logits: np.ndarray, targets: np.ndarray) -> tuple[float, float]:
        """Return the accuracy and the loss by which validation slides choose between networks."""

    @abstractmethod
    def folds(self, cases: Sequence[Case], most: int, seed: int) -> list[Fold]:
        """Split the patients evenly into as many folds as they allow, up to `most`."""

    @abstractmethod
    def held_out(self, cases: Sequence[Case], scores: np.ndarray, settings: Settings) -> dict[str, Any]:
        """Return the metrics of (slides, outputs) scores, which are NaN for a slide that has none."""

    @abstractmethod
    def describe(self, figures: dict[str, Any]) -> str:
        """Return those metrics in words."""
