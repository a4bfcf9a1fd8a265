"""Whether a slide is like those that a model was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_msdamil.methods.networks.extractors import signed_sqrt

Signature = dict[str, np.ndarray]
"""A vector for each aspect of a slide: its tissue's mean features, and its stain."""
RANK, PARTS = 16, 5
DEVIATIONS = {"tissue": 1.9, "stain": 3.0}
"""How far past the median each limit lies. Stain gets more room, since normalisation absorbs most of it."""


def signature_of(features: np.ndarray, moments: np.ndarray) -> Signature:
    """`features` are some patches' frozen features, and `moments` the tissue's own colour."""
    hue_of_dark = moments[0, 1:] / (moments[0, 0] + 25)
    hue_of_mean = moments[3, 1:] / (260 - moments[3, 0])
    return {
        "tissue": signed_sqrt(features).mean(axis=0, dtype=np.float32),
        "stain": np.concatenate([hue_of_dark, hue_of_mean]),
    }


@dataclass(frozen=True, eq=False)
class Spread:
    """A normal distribution with a few main `axes`, and the distance beyond which a slide is unfamiliar.

    `variances` has one entry for each axis, and a last one for every other direction.
    """

    mean: np.ndarray
    axes: np.ndarray
    variances: np.ndarray
    limit: np.ndarray

    def distance(self, vectors: np.ndarray) -> np.ndarray:
        """Return the log of the Mahalanobis distance."""
        along = (vectors - self.mean) @ self.axes.T
        rest = np.square(vectors - self.mean - along @ self.axes).sum(axis=-1)
        return np.log((along**2 / self.variances[:-1]).sum(axis=-1) + rest / self.variances[-1] + 1e-9) / 2


def fit_spreads(signatures: Sequence[Signature], patients: Sequence[str]) -> dict[str, Spread]:
    """Set each limit from the distances of patients that were left out of the fit."""
    part = np.unique(patients, return_inverse=True)[1] % PARTS
    spreads = {}
    for aspect in signatures[0] if part.any() else ():
        vectors = np.array([each[aspect] for each in signatures], np.float64)
        apart = np.concatenate([_normal(vectors[part != k]).distance(vectors[part == k]) for k in set(part)])
        middle, high = np.percentile(apart, [50, 84])
        limit = middle + DEVIATIONS[aspect] * max(high - middle, 0.02) * (1 + 4 / len(apart))
        spreads[aspect] = _normal(vectors, limit)
    return spreads


def unfamiliar_aspects(spreads: dict[str, Spread], signature: Signature) -> list[str]:
    return [
        aspect for aspect, spread in spreads.items() if spread.distance(signature[aspect]) > spread.limit[0]
    ]


def _normal(vectors: np.ndarray, limit: float = np.inf) -> Spread:
    """With at most a quarter as many axes as slides, no slide's own vector can be read back."""
    mean = vectors.mean(axis=0)
    _, singular, axes = np.linalg.svd(vectors - mean, full_matrices=False)
    variances, rank = singular**2 / len(vectors), min(RANK, len(vectors) // 4, len(mean) - 1)
    rest = variances[rank:].sum() / (len(mean) - rank)
    return Spread(mean, axes[:rank], np.append(variances[:rank], rest) + 1e-9, np.array([limit]))
