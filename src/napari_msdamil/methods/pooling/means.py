"""Poolings in which every patch counts the same or, in preset fast, by its tissue."""

from collections.abc import Sequence

import numpy as np

from napari_msdamil.methods.pooling.base import Pooling, log_softmax, logsumexp, slide_score
from napari_msdamil.methods.pooling.readout import Readout


class GeometricMean(Pooling):
    """MS-DA-MIL's patch baseline: the normalised geometric mean of the patches' probabilities."""

    name = "log-mean"

    def logits(self, outputs: np.ndarray) -> np.ndarray:
        return slide_score(outputs[:, 1:])

    def read_out(
        self, scales: Sequence[np.ndarray], shares: Sequence[np.ndarray], readout: Readout
    ) -> np.ndarray:
        return np.average(np.concatenate(scales, dtype=np.float64)[:, 1:], 0, np.concatenate(shares))


class Mean(Pooling):
    """ECDEDL: the mean of the patches' probabilities."""

    name = "mean"

    def logits(self, outputs: np.ndarray) -> np.ndarray:
        return log_softmax(logsumexp(log_softmax(outputs[:, 1:]), axis=0))

    def read_out(
        self, scales: Sequence[np.ndarray], shares: Sequence[np.ndarray], readout: Readout
    ) -> np.ndarray:
        logs = log_softmax(np.concatenate(scales)[:, 1:]) + np.log(np.concatenate(shares))[:, None]
        return log_softmax(logsumexp(logs, axis=0))
