"""`Pooling`, and the arithmetic of logits.

A patch's outputs are a row of 1 + classes: its attention logit, then its class logits.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from napari_msdamil.methods.pooling.readout import Readout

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

    def pool(self, scales: Sequence[np.ndarray], *, in_bags: bool) -> np.ndarray:
        """Return a slide's logits from each scale's outputs. `in_bags` matters to attention alone."""
        return self.logits(np.concatenate(scales, dtype=np.float64))

    def read_out(
        self, scales: Sequence[np.ndarray], shares: Sequence[np.ndarray], readout: Readout
    ) -> np.ndarray:
        """Return a slide's logits in preset fast, which also knows each patch's share of tissue."""
        return self.pool(scales, in_bags=False)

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


def slide_score(bag_logits: np.ndarray) -> np.ndarray:
    """Return the log of the normalised geometric mean of the probabilities of (bags, classes) logits."""
    return log_softmax(bag_logits.mean(axis=0))


def combine(probabilities: Sequence[np.ndarray], weights: Sequence[float]) -> np.ndarray:
    """ECDEDL, section 2.3: the weighted mean of the members that have an answer."""
    return np.average(probabilities, axis=0, weights=weights)
