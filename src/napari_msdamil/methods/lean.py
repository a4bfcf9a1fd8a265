"""Which classes attention should lean towards before training starts.

A cancer fills only part of its slides, while a benign slide is benign throughout. Gradient descent finds
that out unreliably: it settles on whichever side its first noisy steps favour.
"""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import Ridge

RIDGE = 3.0
LOG_RATIOS, LEANS = (-0.3, -0.1, 0.1, 0.3), (-1, 0, 0, 1)
"""From the log of the best patch's d' over the worst's to a lean. Small differences are noise."""


def class_lean(slides: Sequence[np.ndarray], labels: np.ndarray, classes: int) -> np.ndarray:
    """Return -1..1 for each class: how much better a slide's best patch tells it than its worst does.

    `slides` are standardised features. A patch's score comes from a ridge regression on its slide's label,
    too stiff to memorise.
    """
    features, sizes = np.concatenate(slides), [len(each) for each in slides]
    truth = labels[:, None] == np.arange(classes)
    ridge = Ridge(RIDGE * len(features), solver="lsqr").fit(
        features, truth.repeat(sizes, axis=0).astype("f4")
    )
    scores = np.split(ridge.predict(features), np.cumsum(sizes)[:-1])
    best, worst = (
        _separation(np.array([pick(each, axis=0) for each in scores]), truth) for pick in (np.max, np.min)
    )
    return np.interp(np.log(best / worst), LOG_RATIOS, LEANS)


def _separation(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return each class's d' against the rest, kept above zero."""
    gap = scores.mean(axis=0, where=truth) - scores.mean(axis=0, where=~truth)
    spread = np.sqrt((scores.var(axis=0, where=truth) + scores.var(axis=0, where=~truth)) / 2)
    return np.maximum(gap / (spread + 1e-9), 0.1)
