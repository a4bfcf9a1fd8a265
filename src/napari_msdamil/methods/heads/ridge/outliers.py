"""What the training patches of one scale are like, so that attention can avoid those that are not."""

from collections.abc import Sequence

import numpy as np
import torch
from sklearn.utils.extmath import randomized_svd

from napari_msdamil.core.progress import Progress
from napari_msdamil.methods.heads.ridge.layers import RANK, Probe
from napari_msdamil.methods.heads.ridge.moments import Moments, features_of
from napari_msdamil.methods.training.bags import Bag

USUAL = 0.9
"""This share of the attention in training lies on patches that are no outliers."""
PIECE = 512
"""So many patches stay in the processor's cache, and leave no large gaps in the heap."""


def fit_outliers(
    probe: Probe,
    moments: Moments,
    bags: Sequence[Bag],
    scale: int,
    attention: Sequence[np.ndarray],
    progress: Progress,
) -> list[np.ndarray]:
    """Give the probe its Mahalanobis distance, and return the outlier penalties of each bag's patches.

    What is usual goes by each bag's `attention` on its patches, so that a rare disease is no outlier itself.
    """
    units = 1 / np.sqrt(moments.variances)
    within = moments.within(np.ones(len(bags), bool))
    covariance = (within + np.cov(moments.means.T, bias=True)) * np.outer(units, units)
    slides = sum(not bag.variant for bag in bags)
    probe.set(mean=moments.means.mean(axis=0), units=units, axes=_axes(covariance, slides))
    distances = []
    for bag in bags:
        progress.advance(0)
        pieces = torch.from_numpy(features_of(bag, scale)).split(PIECE)
        distances.append(np.concatenate([probe.distances(each).numpy() for each in pieces]))
    weights = np.concatenate(attention)
    probe.set(usual=np.quantile(np.concatenate(distances), USUAL, weights=weights, method="inverted_cdf"))
    return [probe.penalties(torch.from_numpy(each)).numpy() for each in distances]


def _axes(covariance: np.ndarray, slides: int) -> np.ndarray:
    """With at most a quarter as many axes as slides, no slide's own vector can be read back."""
    width = len(covariance)
    axes = np.zeros((width, RANK))
    if rank := min(RANK, slides // 4, width // 4):
        directions, variances, _ = randomized_svd(covariance, rank, random_state=0)
        rest = max(covariance.trace() - variances.sum(), 0) / (width - rank)
        axes[:, :rank] = directions * np.sqrt(np.maximum(1 - (rest + 1e-9) / (variances + 1e-9), 0))
    return axes
