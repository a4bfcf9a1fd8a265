"""Grouping patches so that rare tissue which decides answers is a group of its own."""

import numpy as np

GROUPS = 24
LEAST_MEAN_SIZE = 8
"""A cohort with few patches gets fewer groups."""
LEAST_SIZE = 4
"""Fewer patches are no pattern, and join the group that is most like them."""
SAME_DIRECTION = 0.7
RARE = 0.125
"""Groups are joined if their centres have a higher cosine, and together at most this share of patches."""


def importances(contributions: np.ndarray, area: np.ndarray) -> np.ndarray:
    """Return each patch's weight in the grouping: half is its share of tissue, half that of the answers."""
    return (area / area.sum() + contributions / (contributions.sum() or 1)) / 2


def fit_centres(coordinates: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the centres of a weighted k-means."""
    from sklearn.cluster import KMeans

    count = min(GROUPS, len(np.unique(coordinates[:, 0])) // LEAST_MEAN_SIZE)
    means = KMeans(max(count, 1), n_init=3, random_state=0).fit(coordinates, sample_weight=weights)
    return means.cluster_centers_


def joined(centres: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return each centre's group, given how many patches it has.

    k-means cuts rare tissue of great weight into pieces, and ignoring one would leave the others.
    """
    directions = centres / (np.linalg.norm(centres, axis=1, keepdims=True) + 1e-12)
    groups = np.arange(len(centres))
    while True:
        members = groups == np.arange(groups.max() + 1)[:, None]
        means = members @ directions / members.sum(axis=1, keepdims=True)
        counts = members @ sizes
        cosines = np.where(np.eye(len(means)), -np.inf, means @ means.T)
        pairs = (cosines > SAME_DIRECTION) & (counts + counts[:, None] <= RARE * sizes.sum())
        if not pairs.any():
            pairs = (counts < LEAST_SIZE) & np.isfinite(cosines)
        if not pairs.any():
            return groups
        first, second = np.unravel_index(np.where(pairs, cosines, -np.inf).argmax(), cosines.shape)
        groups = np.unique(np.where(groups == second, first, groups), return_inverse=True)[1]


def nearest(coordinates: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the index of each patch's nearest centre."""
    return (coordinates @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)
