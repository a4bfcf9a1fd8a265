"""Poolings in which every patch counts the same or, in preset fast, by its tissue."""

from collections.abc import Sequence

import numpy as np

from napari_msdamil.methods.pooling.base import Pooling, log_softmax
from napari_msdamil.methods.pooling.readout import PatchScores, Readout


class GeometricMean(Pooling):
    """MS-DA-MIL's patch baseline: the normalised geometric mean of the patches' probabilities."""

    name = "log-mean"

    def logits(self, outputs: np.ndarray) -> np.ndarray:
        return self.scores([outputs], [np.ones(len(outputs))], None).logits

    def scores(
        self, scales: Sequence[np.ndarray], shares: Sequence[np.ndarray], readout: Readout | None
    ) -> PatchScores:
        tissue = np.concatenate(shares, dtype=np.float64)
        return PatchScores(tissue / tissue.sum(), np.concatenate(scales, dtype=np.float64)[:, 1:])


class Mean(GeometricMean):
    """ECDEDL: the mean of the patches' probabilities."""

    name = "mean"

    def scores(
        self, scales: Sequence[np.ndarray], shares: Sequence[np.ndarray], readout: Readout | None
    ) -> PatchScores:
        """The logits are the log of the mean, which is shared out by how far each patch is from chance."""
        patches = super().scores(scales, shares, readout)
        classes = patches.evidence.shape[1]
        excess = classes * np.exp(log_softmax(patches.evidence)) - 1
        mean = np.maximum(patches.weights @ excess, 1e-15 - 1)
        slope = np.divide(np.log1p(mean), mean, out=np.ones(classes), where=mean != 0)
        return PatchScores(patches.weights, slope * excess)
