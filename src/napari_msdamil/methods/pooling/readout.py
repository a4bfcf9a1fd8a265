"""How a head of preset fast weighs a slide's plain means against its attention, and how sure it may be."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

FORMAT_2_TEMPERATURES = (2.0, 1.0)
FORMAT_2_LARGER = 4.0


@dataclass(frozen=True, eq=False)
class PatchScores:
    """Each patch's weight and evidence, (n, classes), scale after scale. The `weights` sum to one."""

    weights: np.ndarray
    evidence: np.ndarray

    @property
    def logits(self) -> np.ndarray:
        return self.weights @ self.evidence


@dataclass(frozen=True)
class Readout:
    """`mix` weighs each scale's mean evidence, and then the evidence under attention. It sums to one.

    Attention is trusted only on tissue like that in training. So `fallback_mix` and `fallback_bias` take over
    by the slide's share of outliers. No two logits of an answer differ by more than `limit`.

    A model of format 2 has a `size` in patches, and its fallback takes over on slides larger than that. It
    weighs attention twice, at two temperatures.
    """

    mix: Sequence[float]
    fallback_mix: Sequence[float]
    fallback_bias: Sequence[float]
    limit: float | None
    size: float | None = None

    def scores(self, scales: Sequence[np.ndarray], shares: Sequence[np.ndarray]) -> PatchScores:
        """`scales` has each scale's outputs, and `shares` those patches' shares of tissue."""
        outputs = np.concatenate(scales, dtype=np.float64)
        tissue = np.concatenate(shares, dtype=np.float64)
        if self.size is None:
            fallback = np.average(outputs[:, -1] > 0, weights=tissue)
        else:
            fallback = np.clip(np.log(tissue.sum() / self.size) / np.log(FORMAT_2_LARGER), 0, 1)
        mix = (1 - fallback) * np.array(self.mix) + fallback * np.array(self.fallback_mix)
        of_means, of_attention = np.split(mix, [len(scales)])
        weights = np.concatenate([part * own / own.sum() for part, own in zip(of_means, shares, strict=True)])
        temperatures = 1.0 if self.size is None else FORMAT_2_TEMPERATURES
        weights += attention_weights(outputs[:, :1] / temperatures, tissue[:, None]) @ of_attention
        evidence = outputs[:, 1 : 1 + len(self.fallback_bias)]
        return PatchScores(
            weights / mix.sum(), mix.sum() * evidence + fallback * np.array(self.fallback_bias)
        )

    def shrinkage(self, logits: np.ndarray) -> float:
        """Return the factor that keeps a slide's logits within the limit."""
        if self.limit is None or not (gap := np.ptp(logits)):
            return 1.0
        return self.limit * np.tanh(gap / self.limit) / gap


def has_penalties(readouts: Sequence[Readout]) -> bool:
    """Whether the networks' outputs end with a column of outlier penalties, as those of format 3 do."""
    return any(readout.size is None for readout in readouts)


def attention_weights(logits: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """a_i = s_i exp(logit_i) / Σ_j s_j exp(logit_j), where s_i is patch i's share of tissue."""
    weights = shares * np.exp(logits - logits.max(axis=0))
    return weights / weights.sum(axis=0)
