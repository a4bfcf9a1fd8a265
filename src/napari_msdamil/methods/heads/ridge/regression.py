"""Stage 1 of the ridge head: a linear map from features to evidence, against a linear adversary.

With squared losses, equation 1 has a closed form that needs only each slide's pooled features and the scatter
of patches within slides.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.linalg

from napari_msdamil.methods.heads.inner import InnerFolds
from napari_msdamil.methods.heads.ridge.moments import Moments


@dataclass(frozen=True, eq=False)
class Ridge:
    """Evidence is features @ `weights` + `bias`."""

    weights: np.ndarray
    bias: np.ndarray


@dataclass(frozen=True, eq=False)
class RidgeProblem:
    """What all ridges on some `rows` of the bags share. The rows' `shares` sum to one."""

    rows: np.ndarray
    shares: np.ndarray
    codes: np.ndarray
    means: np.ndarray
    within: np.ndarray
    variances: np.ndarray
    adversary: np.ndarray

    @classmethod
    def of(cls, inner: InnerFolds, moments: Moments, rows: np.ndarray) -> Self:
        shares = inner.weights_of(rows)
        shares /= shares.sum()
        codes = inner.learning.codes(inner.targets[rows])
        domains = np.array([f"{bag.example.domain} {bag.variant}" for bag in inner.bags])
        means = moments.means[rows]
        adversary = domain_differences(means, codes, shares, domains[rows])
        return cls(rows, shares, codes, means, moments.within(rows), moments.variances, adversary)

    def fit(self, pooled: np.ndarray, alpha: float, penalty: float) -> Ridge:
        """Return the ridge that takes each bag's `pooled` features to its codes, standardised.

        Evidence is also asked to vary little within a bag and, with weight `alpha`, between domains.
        `penalty` is that on the weights of standardised features, for each 100 of them.
        """
        roots = np.sqrt(self.shares)[:, None]
        centred = roots * (pooled[self.rows] - self.shares @ pooled[self.rows])
        rows = np.concatenate([centred, np.sqrt(alpha) * self.adversary], dtype=np.float32)
        system = rows.T @ rows + self.within + np.diag(penalty * len(self.variances) / 100 * self.variances)
        right = centred.T @ (roots * (self.codes - self.shares @ self.codes))
        return self.standardised(scipy.linalg.cho_solve(scipy.linalg.cho_factor(system), right))

    def standardised(self, weights: np.ndarray) -> Ridge:
        """Give the patches' evidence mean 0 and mean square 1, so that one calibration suits every ridge."""
        evidence = self.means @ weights
        centre = self.shares @ evidence
        variance = (self.shares @ np.square(evidence - centre)).sum() + np.sum(
            weights * (self.within @ weights)
        )
        unit = 1 / np.sqrt(variance + 1e-30)
        return Ridge((unit * weights).astype(np.float32), (-unit * centre).astype(np.float32))


def domain_differences(
    means: np.ndarray, codes: np.ndarray, weights: np.ndarray, domains: np.ndarray
) -> np.ndarray:
    """Return each domain's mean features, less what its labels explain, times the root of its weight.

    Evidence that is even along these rows leaves the best linear adversary nothing by which to tell domains
    apart. The labels are taken out first, since each patient has one, and hiding it would hide the answer.
    """
    roots = np.sqrt(weights)[:, None]
    design = roots * np.column_stack([codes, np.ones(len(codes))])
    residuals = roots * means - design @ (np.linalg.pinv(design, 1e-6) @ (roots * means))
    names, index = np.unique(domains, return_inverse=True)
    sums = np.zeros((len(names), means.shape[1]))
    np.add.at(sums, index, roots * residuals)
    return sums / np.sqrt(np.bincount(index, weights))[:, None]
