"""Attention pooling (MS-DA-MIL, section 3)."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from napari_msdamil.methods.pooling.base import Loss, Pooling, log_softmax, logsumexp
from napari_msdamil.methods.pooling.readout import PatchScores, Readout, attention_weights

if TYPE_CHECKING:
    from torch import Tensor

BAG = 100
"""Places in one of the paper's bags. Each has a patch at every scale."""


class Attention(Pooling):
    """z = Σ a_i h'_i, with one softmax over the patches of all scales."""

    name = "attention"
    attends = True

    def logits(self, outputs: np.ndarray) -> np.ndarray:
        return np.exp(log_softmax(outputs[:, 0])) @ outputs[:, 1:]

    def scores(
        self, scales: Sequence[np.ndarray], shares: Sequence[np.ndarray], readout: Readout | None
    ) -> PatchScores:
        if readout:
            return readout.scores(scales, shares)
        outputs = np.concatenate(scales, dtype=np.float64)
        return PatchScores(attention_weights(outputs[:, 0], np.concatenate(shares)), outputs[:, 1:])

    def scores_in_bags(self, scales: Sequence[np.ndarray]) -> PatchScores:
        """The softmax is within bags of about 100 places, and the slide's logits are the mean of the bags'.

        That gives the normalised geometric mean of the bags' probabilities.
        """
        outputs = np.stack(scales, dtype=np.float64)
        bags = random_bags(outputs.shape[1], outputs.shape[1])
        weights = np.empty(outputs.shape[:2])
        for bag in bags:
            logits = outputs[:, bag, 0]
            weights[:, bag] = np.exp(logits - logsumexp(logits.ravel())) / len(bags)
        return PatchScores(weights.ravel(), np.concatenate(outputs)[:, 1:])

    def bag_losses(self, outputs: "Tensor", member: "Tensor", targets: "Tensor", loss: Loss) -> "Tensor":
        return loss(attention(outputs, member) @ outputs[:, 1:], targets)


def attention(outputs: "Tensor", member: "Tensor") -> "Tensor":
    """a_i = exp(logit_i) / Σ_j exp(logit_j) within each bag. `member` is (bags, n) and boolean."""
    return outputs[:, 0].masked_fill(~member, -np.inf).softmax(dim=1)


def random_bags(count: int, places: int) -> list[np.ndarray]:
    """Split `count` indices, always in the same way, into as many bags as `places` fill."""
    return np.array_split(np.random.default_rng(0).permutation(count), max(1, round(places / BAG)))
