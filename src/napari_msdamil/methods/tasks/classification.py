"""Predicting one of several classes, each of which counts the same however rare it is."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from torch import Tensor, nn

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import find_class
from napari_msdamil.cohort.splits import Fold, patient_folds, patients_per_class
from napari_msdamil.core.errors import InputError
from napari_msdamil.evaluation.metrics.summary import describe, held_out
from napari_msdamil.methods.pooling.base import log_softmax
from napari_msdamil.methods.settings import Settings
from napari_msdamil.methods.tasks.base import Task

MOST_CLASSES = 100


class Classification(Task):
    """The outputs are the classes, and a target is the index of one."""

    name = "classification"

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
        if settings.positive:
            find_class(settings.positive, list(counts))
        return cls(list(counts))

    def target(self, case: Case) -> int:
        return self.outputs.index(case.label or "")

    def can_learn(self, targets: np.ndarray) -> bool:
        return len(set(targets)) == len(self.outputs)

    def weights(self, targets: np.ndarray) -> np.ndarray:
        return len(targets) / len(set(targets)) / np.bincount(targets)[targets]

    def codes(self, targets: np.ndarray) -> np.ndarray:
        return np.eye(len(self.outputs))[targets]

    def background(self, targets: np.ndarray, lean: np.ndarray) -> np.ndarray:
        """The class that attention leans away from, such as benign tissue."""
        return lean[targets] < 0

    def most_logit(self, patients: int) -> float:
        """Laplace's rule: n right answers out of n justify odds of n + 1 to 1."""
        return float(np.log(patients + 1))

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        return nn.functional.cross_entropy(logits, targets, reduction="none")

    def validate(self, logits: np.ndarray, targets: np.ndarray) -> tuple[float, float]:
        shares = self.weights(targets) / len(targets)
        losses = -log_softmax(logits)[np.arange(len(targets)), targets]
        return float(shares @ (logits.argmax(axis=1) == targets)), float(shares @ losses)

    def folds(self, cases: Sequence[Case], most: int, seed: int) -> list[Fold]:
        return patient_folds(cases, min(most, *patients_per_class(cases).values()), seed)

    def held_out(self, cases: Sequence[Case], scores: np.ndarray, settings: Settings) -> dict[str, Any]:
        return held_out(cases, scores, self.outputs, settings.seed, settings.positive)

    def describe(self, figures: dict[str, Any]) -> str:
        return describe(figures)
