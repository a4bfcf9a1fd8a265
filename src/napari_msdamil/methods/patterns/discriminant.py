"""A linear boundary between some patches and the rest of their cohort."""

from dataclasses import dataclass

import numpy as np

SHRINKAGE = 0.1
"""This share of all patches' mean variance is added to the others' in every direction."""
ROUNDS = 3
APART = 4.0
"""A patch that was not chosen counts as alike only if it lies so many deviations from the others."""
SEEDS = 12
"""A boundary starts from at least so many similar patches, so that it stands for no single one."""


@dataclass(frozen=True, eq=False)
class Discriminant:
    """The typical chosen patch scores `inside` along the `direction`, and the typical other `outside`.

    By default the boundary has this `reach`: it holds nine in ten chosen patches, and any that stand apart.
    """

    direction: np.ndarray
    inside: float
    outside: float
    reach: float

    def threshold(self, reach: float) -> float:
        """Return the score that lies this share of the way from the chosen patches to the others."""
        return self.inside + reach * (self.outside - self.inside)


def grown(coordinates: np.ndarray, chosen: np.ndarray) -> Discriminant:
    """Fit a boundary, and fit it again to all that stands apart on the chosen side.

    A few examples of an artefact share their tissue too. Each round adds some that lie on other tissue.
    """
    fitted = _fisher(coordinates, chosen)
    for _ in range(ROUNDS - 1):
        scores = coordinates @ fitted.direction
        apart = _apart(scores[~chosen])
        wider = chosen | (scores > max(apart, fitted.threshold(0.5)))
        fitted = _fisher(coordinates, chosen if wider.all() else wider)
    return fitted


def _fisher(coordinates: np.ndarray, chosen: np.ndarray) -> Discriminant:
    mean = coordinates[chosen].mean(axis=0)
    others = coordinates[~chosen]
    centred = others - others.mean(axis=0)
    covariance = (centred.T @ centred / len(others)).astype(np.float64)
    covariance += (SHRINKAGE * coordinates.var(axis=0).mean() + 1e-9) * np.eye(len(covariance))
    direction = np.linalg.solve(covariance, mean - others.mean(axis=0))
    direction = (direction / (np.linalg.norm(direction) or 1)).astype(np.float32)
    scores = coordinates @ direction
    inside = float(np.median(scores[chosen]))
    outside = float(np.median(scores[~chosen]))
    threshold = min(np.quantile(scores[chosen], 0.1), _apart(scores[~chosen]))
    reach = (inside - threshold) / max(inside - outside, 1e-9)
    return Discriminant(direction, inside, outside, float(np.clip(reach, 0.01, 1)))


def _apart(others: np.ndarray) -> float:
    """The deviation is taken from the median's, since some of the others may be like the chosen ones."""
    from scipy.stats import median_abs_deviation

    return float(np.median(others) + APART * median_abs_deviation(others, scale="normal"))
