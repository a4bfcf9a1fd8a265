"""Grouping patches so that rare tissue which decides answers is a group of its own."""

import numpy as np

from napari_msdamil.methods.patterns.discriminant import SEEDS, grown

GROUPS = 24
LEAST_MEAN_SIZE = 8
"""A cohort with few patches gets fewer groups."""
LEAST_SIZE = 4
"""Fewer patches are no pattern, and join the group that is most like them."""


def importances(contributions: np.ndarray, area: np.ndarray) -> np.ndarray:
    """Return each patch's weight in the grouping: half is its share of tissue, half that of the answers."""
    return (area / area.sum() + contributions / (contributions.sum() or 1)) / 2


def fit_centres(coordinates: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the centres of a weighted k-means."""
    from sklearn.cluster import KMeans

    count = min(GROUPS, len(np.unique(coordinates[:, 0])) // LEAST_MEAN_SIZE)
    means = KMeans(max(count, 1), n_init=3, random_state=0).fit(coordinates, sample_weight=weights)
    return means.cluster_centers_


def joined(centres: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    """Return each centre's group.

    k-means cuts rare tissue of great weight into pieces. Two centres are the same tissue if the boundary that
    would ignore either one also holds most patches of the other.
    """
    from scipy.sparse.csgraph import connected_components

    closest = nearest(coordinates, centres)
    sizes = np.bincount(closest, minlength=len(centres))
    cosines = _unit(coordinates) @ _unit(centres).T
    holds = np.eye(len(centres), dtype=bool)
    for at in range(len(centres)):
        chosen = closest == at
        if sizes[at] < SEEDS:
            chosen[np.argsort(-cosines[:, at])[:SEEDS]] = True
        if not chosen.all():
            boundary = grown(coordinates, chosen)
            inside = coordinates @ boundary.direction > boundary.threshold(boundary.reach)
            holds[at] = np.bincount(closest, inside, len(centres)) > sizes / 2
    groups = connected_components(holds & holds.T)[1]
    is_large = np.bincount(groups, sizes)[groups] >= LEAST_SIZE
    if is_large.any():
        likest = (_unit(centres) @ _unit(centres[is_large]).T).argmax(axis=1)
        groups = np.where(is_large, groups, groups[is_large][likest])
    return np.unique(groups, return_inverse=True)[1]


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12)


def nearest(coordinates: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the index of each patch's nearest centre."""
    return (coordinates @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)
