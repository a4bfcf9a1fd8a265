"""From the patches' outputs to a slide's score, without torch, so that a stored result can be scored again.

A patch's outputs are a row of 1 + classes: its attention logit, then its class logits.
"""

from collections.abc import Sequence

import numpy as np

BAG = 100
"""Regions in one of the paper's bags."""


def logsumexp(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """SciPy's looks into torch, and fails while another thread is importing that."""
    top = values.max(axis=axis, keepdims=True).astype(np.float64)
    return np.log(np.exp(values - top).sum(axis=axis)) + top.squeeze(axis)


def log_softmax(logits: np.ndarray) -> np.ndarray:
    return logits - logsumexp(logits)[..., None]


def slide_score(bag_logits: np.ndarray) -> np.ndarray:
    """Return the log of the normalised geometric mean of the probabilities of (bags, classes) logits."""
    return log_softmax(bag_logits.mean(axis=0))


def random_bags(count: int, regions: int) -> list[np.ndarray]:
    """Split `count` indices, always in the same way, into as many bags as `regions` fill."""
    return np.array_split(np.random.default_rng(0).permutation(count), max(1, round(regions / BAG)))


def pool(outputs: Sequence[np.ndarray], pooling: str, *, in_bags: bool) -> np.ndarray:
    """Return a slide's log-probabilities from each scale's outputs.

    Attention is one softmax over all scales: of the whole slide or, `in_bags`, of each bag of about 100
    regions, for which every scale must list the same regions.
    """
    everything = np.concatenate(outputs, dtype=np.float64)
    if pooling == "log-mean":
        return slide_score(everything[:, 1:])
    if pooling == "mean":
        return log_softmax(logsumexp(log_softmax(everything[:, 1:]), axis=0))
    bags = [everything]
    if in_bags:
        regions = len(outputs[0])
        by_scale = everything.reshape(len(outputs), regions, -1)
        bags = [np.concatenate(by_scale[:, bag]) for bag in random_bags(regions, regions)]
    return slide_score(np.array([np.exp(log_softmax(bag[:, 0])) @ bag[:, 1:] for bag in bags]))


def calibrated(logits: np.ndarray, temperature: float | np.ndarray) -> np.ndarray:
    """Return log-probabilities along the last axis."""
    return log_softmax(logits / temperature)


def combine(probabilities: Sequence[np.ndarray], weights: Sequence[float]) -> np.ndarray:
    """ECDEDL, section 2.3: the weighted mean of the members that have an answer."""
    return np.average(probabilities, axis=0, weights=weights)
