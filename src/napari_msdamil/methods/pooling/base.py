"""`Pooling`, and the arithmetic of logits.

A patch's outputs are a row of 1 + classes: its attention logit, then its class logits.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from napari_msdamil.methods.pooling.readout import PatchScores, Readout

if TYPE_CHECKING:
    from torch import Tensor

Loss = Callable[["Tensor", "Tensor"], "Tensor"]
"""From rows of logits and their targets to a loss for each row."""


class Pooling(ABC):
    """`name` is stored in results. If it `attends`, the attention logits are trained and shown as maps."""

    name: str
    attends = False

    @abstractmethod
    def logits(self, outputs: np.ndarray) -> np.ndarray:
        """Return a bag's class logits from its patches' outputs, (patches, 1 + classes)."""

    def scores(
        self, scales: Sequence[np.ndarray], shares: Sequence[np.ndarray], readout: Readout | None
    ) -> PatchScores | None:
        """Return a slide's logits as a weighted sum over its patches, or None if they are no such sum.

        `scales` has each scale's outputs, and `shares` those patches' shares of tissue.
        """
        return None

    def scores_in_bags(self, scales: Sequence[np.ndarray]) -> PatchScores | None:
        """The same for preset paper, where every patch counts in full."""
        return self.scores(scales, [np.ones(len(each)) for each in scales], None)

    def bag_losses(self, outputs: "Tensor", member: "Tensor", targets: "Tensor", loss: Loss) -> "Tensor":
        """Return L_bag for each row of the boolean `member`, (bags, patches). Each patch takes its label."""
        return mean_within(member, loss(outputs[:, 1:], targets[member.byte().argmax(dim=0)]))


def mean_within(member: "Tensor", values: "Tensor") -> "Tensor":
    """Return each bag's mean of a value of its patches."""
    return (member / member.sum(dim=1, keepdim=True)) @ values


def logsumexp(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """SciPy's looks into torch, and fails while another thread is importing that."""
    top = values.max(axis=axis, keepdims=True).astype(np.float64)
    return np.log(np.exp(values - top).sum(axis=axis)) + top.squeeze(axis)


def log_softmax(logits: np.ndarray) -> np.ndarray:
    return logits - logsumexp(logits)[..., None]


def combine(probabilities: Sequence[np.ndarray], weights: Sequence[float]) -> np.ndarray:
    """ECDEDL, section 2.3: the weighted mean of the members that have an answer."""
    return np.average(probabilities, axis=0, weights=weights)
