"""Stage 2 of the ridge head: attention over all scales, and how far a slide's answer follows it.

All of it is fitted to evidence from ridges that never saw the patient.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from napari_msdamil.methods.calibration import Fitted, fit_standardised
from napari_msdamil.methods.heads.inner import InnerFolds
from napari_msdamil.methods.heads.ridge.layers import EvidenceAttention

SHARPNESS = 2.8
"""The attention logit's rise for each standard deviation of the patches' evidence."""
MOST_DIRECTIONS = 4
FOCUS = 0.15
"""A merged slide has this share of one slide's tissue. The rest is background, from `MERGED` slides."""
MERGED = 32


@dataclass(frozen=True, eq=False)
class Evidence:
    """Every patch's evidence h and outlier penalty, bag after bag and scale after scale."""

    inner: InnerFolds
    h: np.ndarray
    penalties: np.ndarray | float = 0.0

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of patches, (bags, scales)."""
        return np.array([[len(rows) for rows in bag.rows] for bag in self.inner.bags])

    @cached_property
    def shares(self) -> np.ndarray:
        return np.concatenate(
            [bag.shares(scale) for bag in self.inner.bags for scale in range(len(bag.rows))]
        )

    def by_bag(self, values: np.ndarray) -> list[list[np.ndarray]]:
        """Split values of patches by bag, and each bag's by scale."""
        pieces = np.split(values, np.cumsum(self.counts)[:-1])
        scales = self.counts.shape[1]
        return [pieces[start : start + scales] for start in range(0, len(pieces), scales)]

    def pooled(self, attention: EvidenceAttention) -> tuple[np.ndarray, np.ndarray]:
        """Return each scale's mean evidence and then that under attention, (bags, scales + 1, outputs).

        With it comes the weight that the bag's tissue draws in each of those terms, for its size.
        """
        logits = attention.logits(torch.from_numpy(self.h)).numpy() - self.penalties
        tissue = self._sums(self.shares[:, None])
        means = self._sums(self.shares[:, None] * self.h) / tissue
        weights = (self.shares * np.exp(logits))[:, None]
        total = self._sums(weights).sum(axis=1, keepdims=True)
        attended = self._sums(weights * self.h).sum(axis=1, keepdims=True) / total
        drawn = total / tissue.sum(axis=1, keepdims=True)
        return np.hstack([means, attended]), np.hstack([np.ones_like(tissue), drawn])

    def fit(self, attention: EvidenceAttention, *, merging: bool = False) -> Fitted:
        """Return the gain of each pooled term.

        If a focus decides a slide, `merging` adds each slide again as a small part of background tissue,
        since a new slide may have less disease than any in training.
        """
        inner = self.inner
        pooled, drawn = self.pooled(attention)
        background = inner.learning.background(inner.targets, attention.direction.numpy())
        if not (merging and background.any()):
            return fit_standardised(inner.learning, pooled, inner.targets, inner.weights)
        others = np.random.default_rng(0).choice(np.flatnonzero(background), (len(pooled), MERGED))

        def merged(values: np.ndarray) -> np.ndarray:
            return FOCUS * values + (1 - FOCUS) * values[others].mean(axis=1)

        both = np.concatenate([pooled, merged(drawn * pooled) / merged(drawn)])
        return fit_standardised(
            inner.learning, both, np.tile(inner.targets, 2), np.tile(inner.weights / 2, 2)
        )

    def _sums(self, values: np.ndarray) -> np.ndarray:
        """Add up values of patches, (patches, n), to (bags, scales, n)."""
        starts = np.cumsum(self.counts) - self.counts.ravel()
        return np.add.reduceat(values, starts, dtype=np.float64).reshape(*self.counts.shape, -1)


def attentions(evidence: Evidence) -> Iterator[EvidenceAttention]:
    """Yield attention on strong evidence for any output, and then attention that avoids each of the first."""
    outputs = evidence.h.shape[1]
    choices: list[dict[str, object]] = [{"magnitude": SHARPNESS}]
    for avoided in np.eye(outputs)[:MOST_DIRECTIONS] - 1 / outputs:
        choices.append({"direction": -SHARPNESS * np.sqrt(outputs) * avoided})
    for choice in choices:
        attention = EvidenceAttention(evidence.counts.shape[1], outputs)
        attention.set(**choice)
        yield attention


def calibrate(attention: EvidenceAttention, evidence: Evidence, *, attends: bool) -> None:
    """Give the attention its readout. Its fallback, and all of it unless it `attends`, has only the means."""
    inner = evidence.inner
    means = evidence.pooled(attention)[0][:, :-1]
    plain = fit_standardised(inner.learning, means, inner.targets, inner.weights)
    plain = replace(plain, gains=np.append(plain.gains, 0))
    fitted = evidence.fit(attention, merging=True) if attends else plain
    gain = fitted.gains.sum()
    attention.set(
        gain=gain,
        bias=fitted.bias,
        mix=fitted.gains / gain,
        fallback_mix=plain.gains / gain,
        fallback_bias=plain.bias - plain.gains.sum() / gain * fitted.bias,
        limit=inner.learning.most_logit(round(inner.weights.sum())),
    )
