"""Stage 2 of preset fast: attention over all scales, and how far a slide's answer follows it.

All of it is fitted to evidence from ridges that never saw the patient.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from napari_msdamil.methods.calibration import Fitted, Prior, fit_gains
from napari_msdamil.methods.networks.linear import EvidenceAttention
from napari_msdamil.methods.tasks.base import Task

SHARPNESS = 2.0
"""The attention logit's rise for each standard deviation of the patches' evidence."""
MOST_LEANS = 4
GAIN_DEVIATION = 1.0
"""The prior's, in logits for each standard deviation of the slides' pooled evidence."""
FEW_PATCHES = 40
"""Attention over a few patches is nearly a maximum, and noisy. On slides of this size it gets half that."""
LEAST_GAIN = 0.01
FOCUS = 0.1
"""A merged slide has this share of one slide, and the rest of `MERGED` slides of the background."""
MERGED = 8


@dataclass(frozen=True, eq=False)
class Evidence:
    """h and the tissue share of every patch, bag after bag and scale after scale; `counts` is (bags, scales).

    `weights` has each bag's say, and sums to the number of patients.
    """

    h: np.ndarray
    shares: np.ndarray
    counts: np.ndarray
    targets: np.ndarray
    weights: np.ndarray

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Add up values of patches, (patches, n), to (bags, scales, n)."""
        starts = np.cumsum(self.counts) - self.counts.ravel()
        return np.add.reduceat(values, starts, dtype=np.float64).reshape(*self.counts.shape, -1)

    @cached_property
    def tissue(self) -> np.ndarray:
        return self.sums(self.shares[:, None])

    @cached_property
    def means(self) -> np.ndarray:
        return self.sums(self.shares[:, None] * self.h) / self.tissue

    def attended(self, attention: EvidenceAttention) -> tuple[np.ndarray, np.ndarray]:
        """Return each bag's h under attention, and how much attention its tissue draws for its size."""
        drawn = (self.shares * attention.logits(torch.from_numpy(self.h)).exp().numpy())[:, None]
        total = self.sums(drawn).sum(axis=1)
        return self.sums(drawn * self.h).sum(axis=1) / total, total / self.tissue.sum(axis=1)

    def pooled(self, attention: EvidenceAttention) -> np.ndarray:
        """Return `pooled_evidence` of every bag, (bags, scales + 1, outputs)."""
        return np.concatenate([self.means, self.attended(attention)[0][:, None]], axis=1)


def fit_attention(evidence: Evidence, task: Task, *, attends: bool) -> tuple[EvidenceAttention, float]:
    """Return the best predictor, calibrated, and its cost. Unless it `attends`, it takes the mean."""
    size = np.median(evidence.tissue.sum(axis=(1, 2)))
    trust = size / (size + FEW_PATCHES) if attends else 0.0
    trials = [
        (each, _fit(task, evidence.pooled(each), evidence.targets, evidence.weights, trust))
        for each in list(_candidates(evidence))[: None if attends else 1]
    ]
    predictor, best = min(trials, key=lambda trial: trial[1].cost)
    gain = best.gains.sum()
    mix = best.gains / gain
    predictor.set(
        gain=gain,
        bias=best.bias,
        mix=mix,
        large_mix=mix,
        size=np.percentile(evidence.tissue.sum(axis=(1, 2)), 95),
        limit=task.most_logit(round(evidence.weights.sum())),
    )
    if (background := task.background(evidence.targets, predictor.lean.numpy())).any():
        large = _fit(task, *_with_merged(evidence, predictor, background), trust=1.0)
        large_mix = large.gains / gain
        predictor.set(large_mix=large_mix, large_bias=large.bias - large_mix.sum() * best.bias)
    return predictor, best.cost


def _candidates(evidence: Evidence) -> Iterator[EvidenceAttention]:
    """Yield attention on whatever is telling, and then attention away from each of the first outputs."""
    _, scales, outputs = evidence.means.shape
    say = evidence.weights / evidence.weights.sum()
    centre = say @ evidence.means.mean(axis=1)
    squares = evidence.sums(evidence.shares[:, None] * np.square(evidence.h - centre)) / evidence.tissue
    variances = say @ squares.mean(axis=1) + 1e-12
    leans = np.eye(outputs) - 1 / outputs
    choices: list[dict[str, object]] = [{"telling": SHARPNESS / np.sqrt(variances.sum())}]
    for lean, variance in zip(leans[:MOST_LEANS], variances, strict=False):
        choices.append({"lean": -SHARPNESS * lean / np.sqrt(variance)})
    for choice in choices:
        attention = EvidenceAttention(scales, outputs)
        attention.set(centre=centre, **choice)
        yield attention


def _fit(task: Task, pooled: np.ndarray, targets: np.ndarray, weights: np.ndarray, trust: float) -> Fitted:
    """Weigh standardised scores, so that no scale counts more by the size of its numbers.

    `trust`, from 0 to 1, narrows the prior of the last, which is that under attention.
    """
    say = weights / weights.sum()
    centre = np.tensordot(say, pooled, 1)
    deviation = np.sqrt(say @ np.square(pooled - centre).mean(axis=2)) + 1e-6
    units = np.append(np.ones(len(deviation) - 1), trust) / deviation
    scores = (pooled - centre) * units[:, None]
    fitted = fit_gains(task, scores, targets, weights, Prior(0.0, GAIN_DEVIATION, LEAST_GAIN))
    gains = fitted.gains * units
    return replace(fitted, gains=gains, bias=fitted.bias - gains @ centre)


def _with_merged(
    evidence: Evidence, attention: EvidenceAttention, background: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return pooled evidence, targets and weights: of the bags, and of each as a focus in background."""
    pooled = evidence.pooled(attention)
    drawn = np.ones((*pooled.shape[:2], 1))
    drawn[:, -1] = evidence.attended(attention)[1]
    others = np.random.default_rng(0).choice(np.flatnonzero(background), (len(pooled), MERGED))

    def merged(values: np.ndarray) -> np.ndarray:
        return FOCUS * values + (1 - FOCUS) * values[others].mean(axis=1)

    both = np.concatenate([pooled, merged(drawn * pooled) / merged(drawn)])
    return both, np.concatenate([evidence.targets] * 2), np.tile(evidence.weights / 2, 2)
