"""The means and scatter of one scale's features, read one slide at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import torch

from napari_msdamil.core.progress import Progress
from napari_msdamil.methods.training.bags import Bag

SCATTER_PATCHES = 16384


@dataclass(frozen=True, eq=False)
class Moments:
    """At one scale, each bag's mean features and inner part, and the features' overall variances.

    `scatters` has, for each part, the sum of its bags' covariances.
    """

    means: np.ndarray
    parts: np.ndarray
    scatters: np.ndarray
    variances: np.ndarray

    def within(self, rows: np.ndarray) -> np.ndarray:
        """Return the mean covariance within the bags of a boolean mask, which must cover whole parts."""
        return self.scatters[np.unique(self.parts[rows])].sum(axis=0) / int(rows.sum())


def features_of(bag: Bag, scale: int) -> np.ndarray:
    """Torch widens float16 the faster. NumPy allocates, since glibc hardly reuses torch's aligned blocks."""
    stored = bag.example.variants[bag.variant][scale]
    is_at_hand = isinstance(stored, np.ndarray) and len(stored) == len(bag.rows[scale])
    narrow = np.asarray(stored) if is_at_hand else bag.read(scale)
    wide = np.empty(narrow.shape, np.float32)
    torch.from_numpy(wide).copy_(torch.from_numpy(narrow))
    return wide


def moments_of(bags: Sequence[Bag], parts: np.ndarray, scale: int, progress: Progress) -> Moments:
    means = []
    deviations = []
    for bag in bags:
        progress.advance(0)
        features = features_of(bag, scale)
        shares = bag.shares(scale)
        means.append(shares @ features / shares.sum())
        some = slice(None, None, -(-len(features) * len(bags) // SCATTER_PATCHES))
        deviations.append((features[some] - means[-1]) * np.sqrt(shares[some] / shares[some].sum())[:, None])
    scatters = np.zeros((parts.max() + 1, len(means[0]), len(means[0])), np.float32)
    for part in np.unique(parts):
        own = np.concatenate(list(compress(deviations, parts == part)))
        scatters[part] = own.T @ own
    deviation = np.sqrt(np.einsum("pff->f", scatters) / len(bags) + np.var(means, axis=0))
    variance = np.square((deviation + deviation.mean()) / 2) + 1e-9  # a nearly even feature is not blown up
    return Moments(np.array(means), parts, scatters, variance)
