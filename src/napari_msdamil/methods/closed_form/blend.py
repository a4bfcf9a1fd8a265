"""Stage 2 of preset fast: attention over all scales, and how far a slide's answer follows it.

All of it is fitted to evidence from ridges that never saw the patient.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch

from napari_msdamil.methods.calibration import Fitted, Prior, fit_gains
from napari_msdamil.methods.networks.linear import EvidenceAttention
from napari_msdamil.methods.pooling.readout import FIRMNESS
from napari_msdamil.methods.tasks.base import Task

SHARPNESS = 2.8
"""The attention logit's rise for each standard deviation of the patches' evidence."""
MOST_LEANS = 4
GAIN_DEVIATION = 1.0
"""The prior's, in logits for each standard deviation of the slides' pooled evidence."""
FEW_PATCHES = (10, 40)
"""Attention over few patches is noisy. On slides of these sizes, gentle and full attention get half that."""
LEAST_GAIN = 0.01


class Merging(NamedTuple):
    """A merged slide has this `share` of one slide, and the rest of `others` slides of the background."""

    share: float
    others: int


HALF = Merging(0.5, 1)
FOCUS = Merging(0.15, 32)


@dataclass(frozen=True, eq=False)
class Evidence:
    """Every patch's h, strangeness and share of tissue, bag after bag and scale after scale.

    `counts` is (bags, scales). `weights` has each bag's say, and sums to the number of patients.
    """

    h: np.ndarray
    shares: np.ndarray
    counts: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    strangeness: np.ndarray | float = 0.0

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

    def by_bag(self, values: np.ndarray) -> list[list[np.ndarray]]:
        """Split values of patches by bag, and each bag's by scale."""
        pieces = np.split(values, np.cumsum(self.counts)[:-1])
        scales = self.counts.shape[1]
        return [pieces[start : start + scales] for start in range(0, len(pieces), scales)]

    @property
    def sizes(self) -> np.ndarray:
        """Each bag's tissue, in patches."""
        return self.tissue.sum(axis=(1, 2))

    def pooled(self, attention: EvidenceAttention) -> tuple[np.ndarray, np.ndarray]:
        """Return `pooled_evidence` of every bag, (bags, scales + 2, outputs).

        With it comes the weight that the bag's tissue draws in each of those terms, for its size.
        """
        logits = attention.logits(torch.from_numpy(self.h)).numpy() - self.strangeness
        pooled = [self.means]
        drawn = [np.ones_like(self.tissue)]
        for firmness in FIRMNESS:
            weights = (self.shares * np.exp(firmness * logits))[:, None]
            total = self.sums(weights).sum(axis=1, keepdims=True)
            pooled.append(self.sums(weights * self.h).sum(axis=1, keepdims=True) / total)
            drawn.append(total / self.sizes[:, None, None])
        return np.concatenate(pooled, axis=1), np.concatenate(drawn, axis=1)


def best_attention(evidence: Evidence, task: Task, *, attends: bool) -> tuple[EvidenceAttention, float]:
    """Return the attention that fits best, and its cost. Unless it `attends`, the fit takes the mean."""
    trust = _trust(evidence, attends=attends)
    trials = [
        (each, _fit(task, evidence.pooled(each)[0], evidence.targets, evidence.weights, trust).cost)
        for each in list(_candidates(evidence))[: None if attends else 1]
    ]
    return min(trials, key=lambda trial: trial[1])


def calibrate(predictor: EvidenceAttention, evidence: Evidence, task: Task, *, attends: bool) -> None:
    """Give the predictor its readout.

    If a focus decides a slide, merged slides join in: a new slide may have less disease than any in training.
    """
    pooled, drawn = evidence.pooled(predictor)
    trust = _trust(evidence, attends=attends)
    if (background := task.background(evidence.targets, predictor.lean.numpy())).any():
        merged = partial(_with_merged, evidence, pooled, drawn, background)
        fitted = _fit(task, *merged(HALF), trust)
        large = _fit(task, *merged(FOCUS), np.ones_like(trust))
    else:
        fitted = large = _fit(task, pooled, evidence.targets, evidence.weights, trust)
    gain = fitted.gains.sum()
    predictor.set(
        gain=gain,
        bias=fitted.bias,
        mix=fitted.gains / gain,
        large_mix=large.gains / gain,
        large_bias=large.bias - large.gains.sum() / gain * fitted.bias,
        size=np.percentile(evidence.sizes, 95),
        limit=task.most_logit(round(evidence.weights.sum())),
    )


def _trust(evidence: Evidence, *, attends: bool) -> np.ndarray:
    size = np.median(evidence.sizes)
    return attends * size / (size + np.array(FEW_PATCHES))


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


def _fit(
    task: Task, pooled: np.ndarray, targets: np.ndarray, weights: np.ndarray, trust: np.ndarray
) -> Fitted:
    """Weigh standardised scores, so that no scale counts more by the size of its numbers.

    `trust`, from 0 to 1, narrows the priors of the last, which are those under attention.
    """
    say = weights / weights.sum()
    centre = np.tensordot(say, pooled, 1)
    deviation = np.sqrt(say @ np.square(pooled - centre).mean(axis=2)) + 1e-6
    units = np.append(np.ones(len(deviation) - len(trust)), trust) / deviation
    scores = (pooled - centre) * units[:, None]
    fitted = fit_gains(task, scores, targets, weights, Prior(0.0, GAIN_DEVIATION, LEAST_GAIN))
    gains = fitted.gains * units
    return replace(fitted, gains=gains, bias=fitted.bias - gains @ centre)


def _with_merged(
    evidence: Evidence, pooled: np.ndarray, drawn: np.ndarray, background: np.ndarray, merging: Merging
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return pooled evidence, targets and weights: of the bags, and of each merged with background."""
    others = np.random.default_rng(0).choice(np.flatnonzero(background), (len(pooled), merging.others))

    def merged(values: np.ndarray) -> np.ndarray:
        return merging.share * values + (1 - merging.share) * values[others].mean(axis=1)

    both = np.concatenate([pooled, merged(drawn * pooled) / merged(drawn)])
    return both, np.concatenate([evidence.targets] * 2), np.tile(evidence.weights / 2, 2)
