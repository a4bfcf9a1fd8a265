"""Which classes attention should lean towards before training starts.

A cancer fills only part of its slides, while a benign slide is benign throughout. Gradient descent finds
that out unreliably: it settles on whichever side its first noisy steps favour.
"""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import Ridge

RIDGE = 3.0
LOG_RATIOS, LEANS = (-0.4, -0.2, 0.2, 0.4), (-1, 0, 0, 1)
"""From the log of a ratio of variances to a lean. Small differences are noise."""


def class_lean(slides: Sequence[np.ndarray], labels: np.ndarray, classes: int) -> np.ndarray:
    """Return -1..1 for each class: how much more its score varies within its slides than within others.

    `slides` are standardised features. A patch's score comes from a ridge regression on its slide's label,
    too stiff to memorise.
    """
    features, sizes = np.concatenate(slides), [len(each) for each in slides]
    truth = labels[:, None] == np.arange(classes)
    targets = truth.repeat(sizes, axis=0).astype(np.float32)
    scores = Ridge(RIDGE * len(features), solver="lsqr").fit(features, targets).predict(features)
    variances = np.array(
        [each.var(axis=0, ddof=int(len(each) > 1)) for each in np.split(scores, np.cumsum(sizes)[:-1])]
    )
    own, others = (variances.mean(axis=0, where=chosen) + 1e-12 for chosen in (truth, ~truth))
    return np.interp(np.log(own / others), LOG_RATIOS, LEANS)
