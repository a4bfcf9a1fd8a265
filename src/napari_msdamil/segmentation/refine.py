"""Learning from strokes: a linear correction of the logits, on the frozen network's features."""

import numpy as np
from scipy import optimize, special

from napari_msdamil.core.maps import OTHER, STROMA, TUMOR
from napari_msdamil.segmentation.masks import Window

PAINTED_PER_CLASS, ANCHORS = 200, 800
ANCHOR_SQUARES, ANCHOR_SIDE = 6, 64
PENALTY, ANCHOR_WEIGHT, SHARPEN = 0.05, 2.0, 3.0
LEAST_SPREAD = 0.05
CHANCE_SHIFT = 0.8
"""A shift of a logit up to this size can come from where a few strokes happen to lie."""
ALIKE, UNLIKE = 0.55, 0.35
"""An anchor counts for nothing from the first cosine to a painted cell up, and in full below the second."""


def painted_sample(strokes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return some of the rows of (row, column, class), no more of one class than `PAINTED_PER_CLASS`."""
    kinds = (strokes[strokes[:, 2] == each] for each in (TUMOR, STROMA, OTHER))
    return np.vstack([rng.permutation(cells)[:PAINTED_PER_CLASS] for cells in kinds])


def anchor_sample(tissue: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return rows of (row, column, 0) in a few squares of tissue, which cost little to read."""
    side = ANCHOR_SIDE
    corners = np.argwhere(tissue[side // 2 :: side, side // 2 :: side]) * side
    cells = [
        np.argwhere(tissue[top : top + side, left : left + side]) + np.array([top, left])
        for top, left in (rng.permutation(corners)[:ANCHOR_SQUARES] if len(corners) else [(0, 0)])
    ]
    return np.pad(rng.permutation(np.vstack(cells))[:ANCHORS], ((0, 0), (0, 1)))


def within(cells: np.ndarray, window: Window) -> np.ndarray:
    """Return which of the (n, 2) cells lie in a window."""
    rows, columns = window
    return np.all((cells >= [rows.start, columns.start]) & (cells < [rows.stop, columns.stop]), axis=1)


def fit_correction(
    features: np.ndarray, labels: np.ndarray, head: tuple[np.ndarray, np.ndarray]
) -> np.ndarray:
    """Return the (3, 513) correction that minimises a penalised cross-entropy.

    Painted cells teach their class, each class with the same weight. Anchors (label 0) teach what the
    network said of them: without them, strokes on its errors alone would teach that it is always wrong.
    `head` has the network's own weights and bias.
    """
    features, painted = features.astype(np.float32), labels > 0
    mean, spread = features.mean(axis=0), features.std(axis=0) + LEAST_SPREAD
    inputs = np.pad((features - mean) / spread, ((0, 0), (0, 1)), constant_values=1)
    logits = features[:, : head[0].shape[1]] @ head[0].T + head[1]
    targets = (labels[:, None] == [TUMOR, STROMA, OTHER]).astype(np.float32)
    weights = 1 / np.bincount(labels)[labels]
    shift = _shift(logits, labels, targets, weights)
    logits += shift
    targets[~painted] = special.softmax(SHARPEN * logits[~painted], axis=1)
    weights[~painted] *= ANCHOR_WEIGHT * _trust(logits[~painted], inputs[~painted], inputs[painted])
    fitted = _fit(inputs, logits, targets, weights)
    slopes = fitted[:, :-1] / spread
    return np.column_stack([slopes, shift + fitted[:, -1] - slopes @ mean]).astype(np.float32)


def _shift(logits: np.ndarray, labels: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return what to add to all logits if the network favours one class throughout, as on a new stain.

    That shows only between strokes of tumor and of stroma: with one of them missing, it would just vanish.
    """
    if TUMOR not in labels or STROMA not in labels:
        return np.zeros(3)
    cells = np.isin(labels, [TUMOR, STROMA])
    shift = _fit(np.ones((cells.sum(), 1)), logits[cells], targets[cells], weights[cells])[:, 0]
    return shift - shift.clip(-CHANCE_SHIFT, CHANCE_SHIFT)


def _fit(inputs: np.ndarray, logits: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the W that minimises the weighted cross-entropy of logits + inputs Wᵀ, plus a ridge penalty."""

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = special.log_softmax(logits + inputs @ flat.reshape(3, -1).T.astype(np.float32), axis=1)
        slope = (weights * (np.exp(log_p) - targets).T).astype(np.float32) @ inputs
        value = -weights @ (targets * log_p).sum(axis=1)
        return value + PENALTY / 2 * flat @ flat, slope.ravel() + PENALTY * flat

    start = np.zeros(3 * inputs.shape[1])
    return optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 60}).x.reshape(
        3, -1
    )


def _trust(logits: np.ndarray, anchors: np.ndarray, painted: np.ndarray) -> np.ndarray:
    """Return a weight for each anchor: high where the network is sure and nothing like it was painted."""
    anchors, painted = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in (anchors, painted))
    pieces = np.array_split(painted, len(painted) // 256 + 1)
    likeness = np.max([(anchors @ each.T).max(axis=1) for each in pieces], axis=0)
    return special.softmax(logits, axis=1).max(axis=1) ** 2 * np.interp(likeness, [UNLIKE, ALIKE], [1, 0])
