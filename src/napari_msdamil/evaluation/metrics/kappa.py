"""Cohen's kappa, with an interval."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

DRAWS = 2000
PRIOR_SLIDES = 2
MOST_CLASSES = 30
"""More labels than this are measurements or free text, for which kappa means nothing."""


def kappa(first: np.ndarray, second: np.ndarray, patients: Sequence[str]) -> tuple[float, float, float]:
    """Return the unweighted kappa of two readers' labels of the same slides, and its 95% interval.

    The interval is a Bayesian bootstrap over patients, with `PRIOR_SLIDES` spread evenly over the table of
    the readers' labels. So a few slides on which both agree do not give an interval of no width.
    All three are NaN where only one class was used.
    """
    classes, codes = np.unique(np.concatenate([first, second]), return_inverse=True)
    if not 1 < (count := len(classes)) <= MOST_CLASSES:
        return np.nan, np.nan, np.nan
    cells = codes[: len(first)] * count + codes[len(first) :]
    owners = np.unique(np.array(patients, object), return_inverse=True)[1]
    by_patient = sparse.csr_array((np.ones(len(cells)), (owners, cells)), (owners.max() + 1, count**2))
    random = np.random.default_rng(0)
    weights = random.standard_exponential((DRAWS, by_patient.shape[0]), np.float32)
    tables = weights @ by_patient + random.gamma(PRIOR_SLIDES / count**2, size=(DRAWS, count**2))
    value = float(_of_tables(by_patient.sum(axis=0).reshape(1, count, count))[0])
    low, high = np.quantile(_of_tables(tables.reshape(DRAWS, count, count)), [0.025, 0.975])
    return value, min(float(low), value), max(float(high), value)


def _of_tables(tables: np.ndarray) -> np.ndarray:
    shares = tables / tables.sum(axis=(1, 2), keepdims=True)
    observed = np.trace(shares, axis1=1, axis2=2)
    by_chance = (shares.sum(axis=1) * shares.sum(axis=2)).sum(axis=1)
    return (observed - by_chance) / (1 - by_chance)
