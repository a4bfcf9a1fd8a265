"""Each patch's share of an answer's log-odds, through every network and member that made the answer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_msdamil.methods.outputs import Outputs
from napari_msdamil.methods.pooling.base import log_softmax, logsumexp


@dataclass(frozen=True, eq=False)
class Contributions:
    """`patches` has an array for each member and scale. With the `baseline` they sum to log(p / (1 - p))."""

    patches: list[list[np.ndarray]]
    baseline: float


def contributions(members: Sequence[Outputs], index: int) -> Contributions:
    """Share out the log-odds of the class with this index against all others.

    In one network, a patch contributes its weight times its evidence. The answer is the mean of the networks'
    probabilities, and p - 1/2 = slope(L) · L for log-odds L. So each network counts by its own slope over
    that of the answer, which keeps every sign and makes the sum exact.
    """
    total = sum(member.weight for member in members)
    logs = []
    patches = []
    for member in members:
        scores = member.scores()
        logits = np.array([each.logits for each in scores])
        shrinkages = member.shrinkages(logits)
        shares = member.network_shares * member.weight / total
        logs.append(log_softmax(shrinkages * logits) + np.log(shares)[:, None])
        summed = np.zeros(len(scores[0].weights))
        for each, own, (factor,), share in zip(scores, shrinkages * logits, shrinkages, shares, strict=True):
            evidence = factor * each.evidence @ _contrast(own, index)
            summed += share * _slope(_log_odds(own, index)) * each.weights * evidence
        patches.append(summed)
    answer = _log_odds(logsumexp(np.concatenate(logs), axis=0), index)
    patches = [each / _slope(answer) for each in patches]
    baseline = answer - sum(each.sum() for each in patches)
    by_scale = [member.by_scale(each) for member, each in zip(members, patches, strict=True)]
    return Contributions(by_scale, round(float(baseline), 9) + 0.0)


def _log_odds(logits: np.ndarray, index: int) -> float:
    return float(logits[index] - logsumexp(np.delete(logits, index)))


def _contrast(logits: np.ndarray, index: int) -> np.ndarray:
    """Return the weights that set one class against the others, each by how likely it is among them."""
    return np.insert(-np.exp(log_softmax(np.delete(logits, index))), index, 1)


def _slope(log_odds: float) -> float:
    return np.tanh(log_odds / 2) / (2 * log_odds) if log_odds else 0.25
