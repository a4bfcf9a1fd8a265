"""How much tissue resembles examples: the one learner behind both strokes and labels.

It is kernel ridge regression of 0 and 1 on a token's features, with a Gaussian kernel at a sample of the
examples (Nyström's method). Unlike a linear model, it falls to 0 in tissue that is unlike every example.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

MOST_CENTRES, ROWS_AT_ONCE = 800, 4096
PENALTY, JITTER, LEAST_SPREAD = 1.0, 0.01, 0.05


@dataclass(frozen=True, eq=False)
class Resemblance:
    """`centres` are examples' features, less `mean` and times `scale`. `weights` has a row for each."""

    mean: np.ndarray
    scale: np.ndarray
    centres: np.ndarray
    weights: np.ndarray

    @classmethod
    def fit(
        cls,
        features: np.ndarray,
        targets: np.ndarray,
        counts: np.ndarray,
        *,
        scale: np.ndarray,
        candidates: np.ndarray,
    ) -> "Resemblance":
        """Fit (n, k) `targets`, each row weighted by its count. The centres are among the `candidates`."""
        mean = features[candidates].mean(axis=0, dtype=np.float32)
        scale = scale.astype(np.float32)
        rows = np.random.default_rng(0).permutation(np.flatnonzero(candidates))[:MOST_CENTRES]
        centres = (features[rows] - mean) * scale
        matrix = PENALTY * (_kernel(centres, centres) + JITTER * np.eye(len(rows)))
        sums = np.zeros((len(rows), targets.shape[1]))
        for start in range(0, len(features), ROWS_AT_ONCE):
            part = slice(start, start + ROWS_AT_ONCE)
            roots = np.sqrt(counts[part, None], dtype=float)
            kernel = roots * _kernel((features[part] - mean) * scale, centres)
            matrix += kernel.T @ kernel
            sums += kernel.T @ (roots * targets[part])
        return cls(mean, scale, centres, linalg.solve(matrix, sums, assume_a="pos").astype(np.float32))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """Return (n, k), from about 0 to about 1."""
        parts = np.array_split(features, len(features) // ROWS_AT_ONCE + 1)
        return np.vstack(
            [_kernel((each - self.mean) * self.scale, self.centres) @ self.weights for each in parts]
        )


def scaling(features: np.ndarray, variances: tuple[float, ...], groups: tuple[int, ...]) -> np.ndarray:
    """Return the factors that give each group of features a total variance, shared equally within it."""
    spread = features.std(axis=0, dtype=np.float32) + LEAST_SPREAD
    return np.repeat(np.sqrt(np.divide(variances, groups)), groups).astype(np.float32) / spread


def _kernel(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """exp(-squared distance). The lower limit keeps slow denormal numbers away."""
    exponent = points.astype(np.float32) @ (2 * centres.T)
    exponent -= np.square(points).sum(axis=1, keepdims=True)
    exponent -= np.square(centres).sum(axis=1)
    return np.exp(exponent.clip(-30, 0, out=exponent), out=exponent)
