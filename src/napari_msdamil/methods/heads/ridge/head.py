"""`RidgeHead`: both stages in closed form."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import torch

from napari_msdamil.core.progress import Epoch, Progress
from napari_msdamil.methods.calibration import fit_standardised, recalibration
from napari_msdamil.methods.heads.base import Head
from napari_msdamil.methods.heads.inner import InnerFolds
from napari_msdamil.methods.heads.ridge.layers import EvidenceAttention, Probe
from napari_msdamil.methods.heads.ridge.moments import Moments, features_of, moments_of
from napari_msdamil.methods.heads.ridge.outliers import fit_outliers
from napari_msdamil.methods.heads.ridge.pooled import Evidence, attentions, calibrate
from napari_msdamil.methods.heads.ridge.regression import Ridge, RidgeProblem
from napari_msdamil.methods.networks.network import Network, outputs_of
from napari_msdamil.methods.pooling import pooling_named
from napari_msdamil.methods.pooling.attention import Attention
from napari_msdamil.methods.pooling.readout import attention_weights
from napari_msdamil.methods.settings import Resolved

SITE_ALPHAS = (20.0, 3.0, 0.0)
PATIENT_ALPHAS = (0.1,)
PENALTIES = (0.8, 0.2, 0.05)
SEARCH_PENALTY = 6.0
"""With less, a ridge learns the noise of the few patches that it attended to, and attends to those again."""


@dataclass(frozen=True, eq=False)
class _Round:
    """`ridges` has one for each scale and inner part, and `evidence` is each bag's from those of its part."""

    ridges: list[list[Ridge]]
    evidence: Evidence
    attention: EvidenceAttention
    losses: np.ndarray


class RidgeHead(Head):
    """A ridge regression from each patch's features to its slide's label gives the patch's evidence.

    Its attention is not learnt: it is a fixed function of that evidence. The first round fits the ridges to
    all of each slide, and each further one to what got attention, which lets a small focus stand out.
    """

    name = "ridge"

    def __init__(self, width: int, scales: int, outputs: int) -> None:
        probes = [Probe(width, outputs) for _ in range(scales)]
        Network.__init__(self, probes, EvidenceAttention(scales, outputs))

    def fit(self, inner: InnerFolds, settings: Resolved, progress: Progress) -> np.ndarray:
        pooling = pooling_named(settings.recipe.pooling)
        rounds = settings.epochs if pooling.attends else 1
        progress.start(inner.name, rounds + 2)
        scales = range(len(self.extractors))
        moments = [moments_of(inner.bags, inner.parts, scale, progress) for scale in scales]
        regressions = [[RidgeProblem.of(inner, each, rows) for rows in inner.training] for each in moments]
        usual = SITE_ALPHAS if settings.domain == "site" else PATIENT_ALPHAS
        alphas = settings.alpha or _default_first(usual, inner)
        self.alpha, ridges = _best_on_means(inner, moments, regressions, alphas, progress)
        first = last = _round_of(inner, ridges, progress)
        for number in range(1, rounds + 1):
            if number > 1:
                last = _next_round(last, regressions, self.alpha, progress)
            progress.emit(Epoch(inner.name, number, rounds, last.losses.sum() / inner.weights.sum(), None))
            progress.advance()
        best = (first, last)[inner.best([first.losses, last.losses], margin=0)]
        evidence = self._take(best, moments, attends=pooling.attends, progress=progress)
        logits = self._logits(evidence, pooling.name)
        if isinstance(pooling, Attention):
            return logits
        fitted = recalibration(inner.learning, logits, inner.targets, inner.weights)  # of another pooling
        self.recalibrate(fitted.gains[0], fitted.bias)
        return fitted.gains[0] * logits + fitted.bias

    def _take(self, best: _Round, moments: list[Moments], *, attends: bool, progress: Progress) -> Evidence:
        """Keep the mean of the parts' ridges, and calibrate. Returns the evidence with its penalties."""
        evidence = best.evidence
        inner = evidence.inner
        everyone = np.ones(len(inner.bags), bool)
        logits = evidence.by_bag(best.attention.logits(torch.from_numpy(evidence.h)).numpy())
        penalties = []
        for scale, (probe, own) in enumerate(zip(self.extractors, moments, strict=True)):
            assert isinstance(probe, Probe)
            mean = np.mean([each.weights for each in best.ridges[scale]], axis=0)
            ridge = RidgeProblem.of(inner, own, everyone).standardised(mean)
            probe.set(weight=ridge.weights, bias=ridge.bias)
            if attends:
                attention = [
                    weight * attention_weights(each[scale], bag.shares(scale))
                    for weight, each, bag in zip(inner.weights, logits, inner.bags, strict=True)
                ]
                penalties.append(fit_outliers(probe, own, inner.bags, scale, attention, progress))
        if penalties:
            by_patch = [each for bag in zip(*penalties, strict=True) for each in bag]
            evidence = replace(evidence, penalties=np.concatenate(by_patch))
        self.predictor = best.attention
        calibrate(self.predictor, evidence, attends=attends)
        return evidence

    def _logits(self, evidence: Evidence, pooling: str) -> np.ndarray:
        """Return each bag's logits, pooled as a new slide's are."""
        probed = np.column_stack([evidence.h, np.full(len(evidence.h), evidence.penalties, np.float32)])
        values = evidence.by_bag(self.predictor(torch.from_numpy(probed)).numpy())
        blank = outputs_of([self], [], [], pooling, in_bags=False)
        bags = zip(values, evidence.by_bag(evidence.shares), strict=True)
        return np.concatenate(
            [
                replace(blank, values=[each[None] for each in own], shares=shares).logits()
                for own, shares in bags
            ]
        )


def _default_first(choices: Sequence[float], inner: InnerFolds) -> list[float]:
    return np.roll(choices, -inner.learning.regularisation).tolist()


def _best_on_means(
    inner: InnerFolds,
    moments: Sequence[Moments],
    regressions: Sequence[Sequence[RidgeProblem]],
    alphas: Sequence[float],
    progress: Progress,
) -> tuple[float, list[list[Ridge]]]:
    """Choose α and the penalty by the left-out bags' mean evidence, for which no patch is read again."""
    trials = []
    losses = []
    for alpha, penalty in product(alphas, _default_first(PENALTIES, inner)):
        progress.advance(0)
        ridges = [
            [each.fit(own.means, alpha, penalty) for each in parts]
            for own, parts in zip(moments, regressions, strict=True)
        ]
        means = [
            np.choose(inner.parts[:, None], [own.means @ each.weights + each.bias for each in parts])
            for own, parts in zip(moments, ridges, strict=True)
        ]
        fitted = fit_standardised(inner.learning, np.stack(means, axis=1), inner.targets, inner.weights)
        trials.append((alpha, ridges))
        losses.append(fitted.losses)
    return trials[inner.best(losses)]


def _round_of(inner: InnerFolds, ridges: list[list[Ridge]], progress: Progress) -> _Round:
    h = []
    for bag, part in zip(inner.bags, inner.parts, strict=True):
        progress.advance(0)
        h += [_evidence_of(features_of(bag, scale), each[part]) for scale, each in enumerate(ridges)]
    evidence = Evidence(inner, np.concatenate(h))
    trials = [_Round(ridges, evidence, each, evidence.fit(each).losses) for each in attentions(evidence)]
    return min(trials, key=lambda trial: trial.losses.sum())


def _next_round(
    last: _Round,
    regressions: Sequence[Sequence[RidgeProblem]],
    alpha: float,
    progress: Progress,
) -> _Round:
    ridges = []
    for scale, parts in enumerate(regressions):
        attended = _attended(last, scale, progress)
        ridges.append(
            [each.fit(own, alpha, SEARCH_PENALTY) for each, own in zip(parts, attended, strict=True)]
        )
    return _round_of(last.evidence.inner, ridges, progress)


def _attended(last: _Round, scale: int, progress: Progress) -> np.ndarray:
    """Return the bags' features under each part's attention, (parts, bags, width)."""
    ridges = last.ridges[scale]
    weights = np.hstack([each.weights for each in ridges])
    bias = np.hstack([each.bias for each in ridges])
    attended = []
    for bag in last.evidence.inner.bags:
        progress.advance(0)
        features = features_of(bag, scale)
        h = torch.from_numpy(features @ weights + bias).view(len(features), len(ridges), -1)
        logits = last.attention.logits(h).numpy()
        attended.append(attention_weights(logits, bag.shares(scale)[:, None]).T @ features)
    return np.stack(attended, axis=1)


def _evidence_of(features: np.ndarray, ridge: Ridge) -> np.ndarray:
    """Output by output, since BLAS would first copy the features to multiply them by a narrow matrix."""
    return np.column_stack([features @ each for each in ridge.weights.T.copy()]) + ridge.bias
