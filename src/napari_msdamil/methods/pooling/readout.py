"""How preset fast weighs a slide's plain mean against its attention, and how sure it may be."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

FIRMNESS = (0.5, 1.0)
"""Evidence is pooled under attention twice, with its logits times each of these: gently, and in full."""
LARGER = 4.0
"""A slide with this many times the tissue of the largest training slides is read only as a large one."""


@dataclass(frozen=True)
class Readout:
    """`mix` weighs each scale's mean evidence and then the evidence under attention. It sums to one.

    `size` is the tissue of the largest training slides, in patches. Beyond it `large_mix` and `large_bias`
    take over, which were fitted to merged slides. No two logits of an answer differ by more than `limit`.
    """

    mix: Sequence[float]
    large_mix: Sequence[float]
    large_bias: Sequence[float]
    size: float
    limit: float | None

    def logits(self, pooled: np.ndarray, size: float) -> np.ndarray:
        """`pooled` is what `pooled_evidence` returns, for a slide with `size` patches of tissue."""
        large = np.clip(np.log(size / self.size) / np.log(LARGER), 0, 1)
        return (1 - large) * (self.mix @ pooled) + large * (self.large_mix @ pooled + self.large_bias)

    def bounded(self, logits: np.ndarray) -> np.ndarray:
        """Draw the logits together, keeping their order, so that a small cohort gives no certainty."""
        if self.limit is None or not (gap := np.ptp(logits)):
            return logits
        return logits * self.limit * np.tanh(gap / self.limit) / gap


def attention_weights(logits: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """a_i = s_i exp(logit_i) / Σ_j s_j exp(logit_j), where s_i is patch i's share of tissue."""
    weights = shares * np.exp(logits - logits.max(axis=0))
    return weights / weights.sum(axis=0)


def pooled_evidence(scales: Sequence[np.ndarray], shares: Sequence[np.ndarray]) -> np.ndarray:
    """Return each scale's mean evidence and then that under attention, (scales + 2, outputs)."""
    means = [own @ outputs[:, 1:] / own.sum() for outputs, own in zip(scales, shares, strict=True)]
    outputs = np.concatenate(scales, dtype=np.float64)
    weights = attention_weights(np.outer(outputs[:, 0], FIRMNESS), np.concatenate(shares)[:, None])
    return np.concatenate([means, weights.T @ outputs[:, 1:]])
