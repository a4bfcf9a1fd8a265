"""Scoring training slides with a network, and what is fitted to those scores."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from napari_msdamil.core.progress import Progress
from napari_msdamil.methods.networks.network import Network
from napari_msdamil.methods.pooling.base import calibrated, pool
from napari_msdamil.methods.training.bags import Bag


def chunks(network: Network, rows: np.ndarray, progress: Progress) -> Iterator[np.ndarray]:
    """Split rows into as many as fit in memory at once, and let the user cancel between them."""
    size = 8192 if not network.settings.reads_pixels else 16 if network.device.type == "cpu" else 100
    for start in range(0, len(rows), size):
        progress.advance(0)
        yield rows[start : start + size]


def bag_outputs(network: Network, bag: Bag, progress: Progress) -> list[torch.Tensor]:
    scales = bag.example.variants[bag.variant]
    return [
        torch.cat([network.outputs(scale, scales[scale][some]) for some in chunks(network, rows, progress)])
        for scale, rows in enumerate(bag.rows)
    ]


def slide_logits(network: Network, outputs: list[torch.Tensor]) -> np.ndarray:
    """Return calibrated log-probabilities from each scale's outputs."""
    settings = network.settings
    pooled = pool([each.numpy() for each in outputs], settings.recipe.pooling, in_bags=settings.reads_pixels)
    return calibrated(pooled, float(network.temperature))


def bag_logits(network: Network, bag: Bag, progress: Progress) -> np.ndarray:
    return slide_logits(network, bag_outputs(network, bag, progress))


def class_weights(labels: np.ndarray) -> np.ndarray:
    """Return a weight for each slide, summing to one, with which every class counts the same."""
    weights = 1 / np.bincount(labels)[labels]
    return weights / weights.sum()


def balanced_loss(logits: np.ndarray, labels: np.ndarray) -> float:
    return float(-class_weights(labels) @ log_softmax(logits, axis=1)[np.arange(len(labels)), labels])


def balanced_accuracy(logits: np.ndarray, labels: np.ndarray) -> float:
    return float(class_weights(labels) @ (logits.argmax(axis=1) == labels))


def fit_temperature(logits: np.ndarray, labels: np.ndarray, slides: int) -> float:
    """Return the temperature that fits validation scores best, under a standard normal prior on its log.

    Without the prior, a few slides that happen to be all right would make every answer certain.
    """

    def cost(log: float) -> float:
        return slides * balanced_loss(logits / np.exp(log), labels) + log**2 / 2

    return float(np.exp(minimize_scalar(cost, bounds=(-3, 3), method="bounded").x))
