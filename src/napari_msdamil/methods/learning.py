"""`Learning`: all that training needs to know of a task. It imports torch only for its loss."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from napari_msdamil.evaluation.metrics.survival import concordance, martingale_residuals
from napari_msdamil.methods.pooling.base import log_softmax

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Learning(ABC):
    """A model gives each slide this many `outputs`, as logits. A number is the log-odds between two.

    `regularisation` is the rank of the ridge's default α and penalty among its choices, from the strongest.
    """

    regularisation: ClassVar[int] = 0
    outputs: int

    @abstractmethod
    def can_learn(self, targets: np.ndarray) -> bool:
        """Whether training slides with these targets are enough to fit a network."""

    @abstractmethod
    def codes(self, targets: np.ndarray) -> np.ndarray:
        """Return the numbers, (slides, outputs), that a patch's evidence should resemble."""

    @abstractmethod
    def loss(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        """Return the loss of each row."""

    @abstractmethod
    def validate(self, logits: np.ndarray, targets: np.ndarray) -> tuple[float, float]:
        """Return the accuracy, which is 1 / outputs by chance, and the loss that choose between networks."""

    def weights(self, targets: np.ndarray) -> np.ndarray:
        """Return how much each slide counts, 1 on average."""
        return np.ones(len(targets))

    def observed(self, targets: np.ndarray) -> np.ndarray:
        """Return which targets are not censored."""
        return np.ones(len(targets), bool)

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """Return each slide's group of like targets, from 0. A number has a lower and an upper half."""
        numbers = self.codes(targets)[:, 1]
        return (numbers > np.median(numbers)).astype(int)

    def background(self, targets: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """Return which slides' tissue could be added to any other slide without changing its target.

        `direction` weighs the outputs by how much attention seeks them.
        """
        return np.zeros(len(targets), bool)

    def most_logit(self, patients: int) -> float:
        """Return by how much two outputs may differ, in a model of so many patients."""
        return np.inf


class ClassLearning(Learning):
    """A target is a class's index. Each class counts the same, however rare it is."""

    def can_learn(self, targets: np.ndarray) -> bool:
        return len(set(targets)) == self.outputs

    def codes(self, targets: np.ndarray) -> np.ndarray:
        return np.eye(self.outputs)[targets]

    def loss(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        from torch.nn.functional import cross_entropy

        return cross_entropy(logits, targets, reduction="none")

    def validate(self, logits: np.ndarray, targets: np.ndarray) -> tuple[float, float]:
        shares = self.weights(targets) / len(targets)
        losses = -log_softmax(logits)[np.arange(len(targets)), targets]
        return float(shares @ (logits.argmax(axis=1) == targets)), float(shares @ losses)

    def weights(self, targets: np.ndarray) -> np.ndarray:
        return len(targets) / len(set(targets)) / np.bincount(targets)[targets]

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return targets

    def background(self, targets: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """The class that attention avoids, such as benign tissue."""
        return direction[targets] < 0

    def most_logit(self, patients: int) -> float:
        """Laplace's rule: n right answers out of n justify odds of n + 1 to 1."""
        return float(np.log(patients + 1))


@dataclass(frozen=True)
class NumberLearning(Learning):
    """A target is a number, from labels with this `mean` and standard `deviation`."""

    mean: float
    deviation: float

    def can_learn(self, targets: np.ndarray) -> bool:
        return len(set(targets)) > 1

    def codes(self, targets: np.ndarray) -> np.ndarray:
        return _as_logits((targets - self.mean) / self.deviation)

    def loss(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        return (logits[:, 1] - logits[:, 0] - (targets - self.mean) / self.deviation) ** 2

    def validate(self, logits: np.ndarray, targets: np.ndarray) -> tuple[float, float]:
        """The accuracy is the share of pairs of slides that are put in the right order."""
        values = logits[:, 1] - logits[:, 0]
        everyone = np.ones((1, len(targets)))
        in_order = np.nan_to_num(concordance(-targets, everyone[0], values, everyone)[0], nan=0.5)
        return float(in_order), float(np.square(values - (targets - self.mean) / self.deviation).mean())


class SurvivalLearning(Learning):
    """A target is (time, event), and the log-odds are the log of Cox's hazard ratio."""

    regularisation = 1

    def can_learn(self, targets: np.ndarray) -> bool:
        return len(targets) > 1 and bool(self.observed(targets).any())

    def observed(self, targets: np.ndarray) -> np.ndarray:
        return targets[:, 1] > 0

    def codes(self, targets: np.ndarray) -> np.ndarray:
        """Martingale residuals: the gradient of Cox's likelihood where all risks are equal."""
        return _as_logits(martingale_residuals(*targets.T))

    def loss(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        """The rows are one another's risk set."""
        return cox_losses(logits[:, 1] - logits[:, 0], *targets.T)

    def validate(self, logits: np.ndarray, targets: np.ndarray) -> tuple[float, float]:
        import torch

        time, event = targets.T
        in_order = concordance(time, event, logits[:, 1] - logits[:, 0], np.ones((1, len(targets))))[0]
        loss = self.loss(torch.from_numpy(logits), torch.from_numpy(targets)).mean()
        return float(np.nan_to_num(in_order, nan=0.5)), float(loss)


def cox_losses(risk: "Tensor", time: "Tensor", event: "Tensor") -> "Tensor":
    """Return each patient's part of Cox's negative log partial likelihood, with Efron's rule for ties.

    Of d events at one time, the k-th has k/d of their hazard taken out of its risk set.
    """
    times, tie = time.unique(return_inverse=True)
    risk = risk.double() - risk.max().detach()
    event = event.double()

    def at_each_time(values: "Tensor") -> "Tensor":
        return values.new_zeros(len(times)).index_add(0, tie, values)

    events = at_each_time(event)
    order = tie.argsort()
    earlier = (event[order].cumsum(0) - event[order])[order.argsort()] - (events.cumsum(0) - events)[tie]
    tied = events.clamp(min=1)[tie]
    at_risk = at_each_time(risk.exp()).flip(0).cumsum(0).flip(0)[tie]
    left = at_risk - event * earlier / tied * at_each_time(event * risk.exp())[tie]
    return event * (at_each_time(event * left.clamp(min=1e-300).log())[tie] / tied - risk)


def _as_logits(numbers: np.ndarray) -> np.ndarray:
    return np.outer(numbers, [-0.5, 0.5])
