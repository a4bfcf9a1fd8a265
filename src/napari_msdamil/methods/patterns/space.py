"""`Space`: a cohort's features in few dimensions, in which patches are grouped and compared."""

from dataclasses import dataclass

import numpy as np
import torch

from napari_msdamil.methods.patterns.rule import Rule

DIMENSIONS = 64
EMPHASIS = 0.8
"""The spread along the model's evidence, against that of all other directions together."""


@dataclass(frozen=True, eq=False)
class Space:
    """coordinates = (features - mean) @ axes: the features' main components, and then the model's evidence.

    In the components alone, a fold lies nearer to the tissue under it than to other folds. The last axes are
    the directions in which the evidence grows, so that what the model responds to counts for as much.
    """

    mean: np.ndarray
    deviation: np.ndarray
    axes: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, evidence: np.ndarray, weights: np.ndarray) -> "Space":
        """`evidence` is (patches, outputs), and the patches' `weights` sum to one."""
        from sklearn.utils.extmath import randomized_svd

        features = as_float32(features)
        mean = (weights @ features).astype(np.float32)
        root = np.sqrt(weights, dtype=np.float32)[:, None]
        weighted = (features - mean) * root
        deviation = np.linalg.norm(weighted, axis=0)
        deviation = np.maximum(deviation, 0.1 * deviation.mean()) + 1e-12
        components = randomized_svd(weighted / deviation, DIMENSIONS, n_iter=4, random_state=0)[2]
        axes = (components / deviation).T
        towards = axes @ np.linalg.lstsq(weighted @ axes, (evidence - weights @ evidence) * root, 1e-4)[0]
        own, emphasised = (each / (np.linalg.norm(weighted @ each) or 1) for each in (axes, towards))
        return cls(mean, deviation, np.hstack([own, EMPHASIS * emphasised]).astype(np.float32))

    def coordinates(self, features: np.ndarray) -> np.ndarray:
        return (as_float32(features) - self.mean) @ self.axes

    def distances(self, features: np.ndarray) -> np.ndarray:
        """Return how far patches lie from the mean, in all features."""
        return _distances(as_float32(features), self.mean, self.deviation)

    def features_at(self, point: np.ndarray) -> np.ndarray:
        """Return features that have these coordinates."""
        return self.mean + np.linalg.lstsq(self.axes.T, point, 1e-5)[0]

    def in_features(self, direction: np.ndarray, threshold: float) -> tuple[np.ndarray, float]:
        """Return the direction and threshold that part features as these part their coordinates."""
        own = self.axes.astype(np.float64) @ direction
        return own, float(threshold + self.mean @ own)


def matching(rule: Rule, features: np.ndarray) -> np.ndarray:
    """Return which patches a rule ignores."""
    direction, mean, deviation = np.array([rule.direction, rule.mean, rule.deviation], np.float32)
    features = as_float32(features)
    return (features @ direction > rule.threshold) & (_distances(features, mean, deviation) < rule.radius)


def _distances(features: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(features - mean) @ deviation**-2)


def as_float32(features: np.ndarray) -> np.ndarray:
    """torch widens 16-bit numbers several times as fast as NumPy."""
    return features if features.dtype == np.float32 else torch.tensor(features, dtype=torch.float32).numpy()
