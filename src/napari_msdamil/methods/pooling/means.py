"""Poolings in which every patch counts the same."""

import numpy as np

from napari_msdamil.methods.pooling.base import Pooling, log_softmax, logsumexp, slide_score


class GeometricMean(Pooling):
    """MS-DA-MIL's patch baseline: the normalised geometric mean of the patches' probabilities."""

    name = "log-mean"

    def logits(self, outputs: np.ndarray) -> np.ndarray:
        return slide_score(outputs[:, 1:])


class Mean(Pooling):
    """ECDEDL: the mean of the patches' probabilities."""

    name = "mean"

    def logits(self, outputs: np.ndarray) -> np.ndarray:
        return log_softmax(logsumexp(log_softmax(outputs[:, 1:]), axis=0))
