"""Learning from strokes: a correction of the frozen network's logits, in two parts that are fitted together.

The linear part holds on every slide. The local part holds near the strokes, in tissue that resembles them.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy import optimize, special
from torch import Tensor

from napari_msdamil.core.maps import OTHER, STROMA, TUMOR
from napari_msdamil.segmentation.masks import CELL
from napari_msdamil.segmentation.segmenter import CELL_FEATURES, TOKEN_GROUPS, Lesson, Segmenter
from napari_msdamil.slides.slide import Slide


def shares(totals: Sequence[float], groups: Sequence[int]) -> np.ndarray:
    """Return the factors by which standardised features get a total variance for each group."""
    return np.repeat(np.sqrt(np.divide(totals, groups)), groups).astype(np.float32)


MOST_LEAD = 2.3
"""The network is as sure of its errors on new tissue as of anything, so a logit leads by this at most."""
OFFSET_PENALTY, CHANCE_OFFSET = 0.0125, 1.6
"""An offset up to this size can come from where a few strokes happen to lie."""
LINEAR_VARIANCES = shares((2.0, 0.3, 0.7, 0.04, 0.1), (*TOKEN_GROUPS, CELL_FEATURES))
SHIFT_VARIANCE, LOCAL_VARIANCE = 2.5, 10.0
LOCAL_FALLOFFS = shares((1.2, 1.0, 0.0, 3.0), TOKEN_GROUPS)
REACH = 350 / CELL
"""The distance, in cells, over which the local part falls by a factor of e."""
OUT_OF_REACH = 7 * REACH
STROKE_WEIGHT, ANCHOR_WEIGHT = 6.0, 30.0
ALIKE, UNLIKE = 0.55, 0.2
"""An anchor counts for nothing from the first cosine to a painted cell up, and in full below the second."""
LEAST_SPREAD, JITTER = 0.05, 0.01

Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]


def tempered(logits: np.ndarray) -> np.ndarray:
    """Return logits in the same order, which strokes can overturn."""
    return MOST_LEAD * np.tanh((logits - logits.max(axis=-1, keepdims=True)) / MOST_LEAD)


def offset(lessons: Sequence[Lesson]) -> np.ndarray:
    """Return what to add before tempering if the network favours tumor or stroma, as on a new stain."""
    labels = _joined(lessons, "labels") if lessons else np.zeros(0)
    if TUMOR not in labels or STROMA not in labels:
        return np.zeros(3, np.float32)
    logits = _joined(lessons, "logits")
    tumor, stroma = (logits[labels == each] @ [1, -1, 0] for each in (TUMOR, STROMA))

    def loss(added: float) -> float:
        fit = special.log_expit(tumor + added).mean() + special.log_expit(-stroma - added).mean()
        return OFFSET_PENALTY * added**2 - fit

    best = optimize.minimize_scalar(loss).x
    half = (best - np.clip(best, -CHANCE_OFFSET, CHANCE_OFFSET)) / 2
    return np.array([half, -half, 0], np.float32)


def added_logits(
    segmenter: Segmenter, slide: Slide, features: Tensor, corner: ArrayLike, step: int, falloffs: np.ndarray
) -> np.ndarray:
    """Return what strokes add on the grid of (h, w, n) `features`, `step` cells apart from `corner` on.

    They are the first n of a cell's features. The caller adds the linear part of any others.
    """
    flat = features.flatten(0, 1)
    linear = torch.tensor(segmenter.correction).to(flat)
    added = flat @ linear[:, : flat.shape[1]].T + linear[:, -1]
    cells = (np.argwhere(np.ones(features.shape[:2])) + 0.5) * step - 0.5 + np.asarray(corner)
    if lesson := segmenter.learnt.get(segmenter.key_of(slide)):
        painted = lesson.cells[lesson.labels > 0]
        if np.linalg.norm(painted - painted.clip(cells[0], cells[-1]), axis=1).min() < OUT_OF_REACH:
            weights = torch.tensor(lesson.local_weights).to(flat)
            added += similarity(lesson, flat, torch.tensor(cells).to(flat), falloffs) @ weights
    return added.unflatten(0, features.shape[:2]).cpu().numpy()


def similarity(
    lesson: Lesson, features: Tensor, cells: Tensor, falloffs: np.ndarray = LOCAL_FALLOFFS
) -> Tensor:
    """Return, for n cells and each of the lesson's painted ones, how near and alike they are, from 0 to 1.

    It is exp(-distance / REACH - squared difference of the scaled features), computed in place for speed.
    """
    painted = lesson.labels > 0
    used = np.flatnonzero(falloffs)
    known = lesson.features[:, used]
    mean, scale = (torch.tensor(each).to(features) for each in _scaling(known, falloffs[used]))
    theirs, places = (torch.tensor(each[painted]).to(features) for each in (known, lesson.cells))
    ours, theirs = features[:, used].sub_(mean).mul_(scale), (theirs - mean).mul_(scale)
    apart = torch.cdist(cells - places[0], places - places[0]).div_(REACH)  # small numbers keep cdist exact
    apart.add_(ours.norm(dim=1, keepdim=True) ** 2).add_(theirs.norm(dim=1) ** 2)
    return apart.addmm_(ours, theirs.T, alpha=-2).clamp_(max=30).neg_().exp_()


def fit_correction(lessons: Sequence[Lesson]) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the linear part, on a cell's features and a 1, and each lesson's `local_weights`.

    Painted cells teach their class. Anchors (label 0) teach what the network said of them, so that tissue
    unlike any stroke stays as it was. This is kernel logistic regression, with the network as prior mean.
    """
    features, labels = _joined(lessons, "features"), _joined(lessons, "labels")
    logits = _joined(lessons, "logits") + offset(lessons)
    (mean, scale), painted = _scaling(features, LINEAR_VARIANCES), labels > 0
    inputs, predicted = (features - mean) * scale, special.softmax(logits, axis=1)
    targets = np.where(painted[:, None], labels[:, None] == [TUMOR, STROMA, OTHER], 0.0)
    targets[~painted] = special.softmax(tempered(logits[~painted]), axis=1)
    weights = np.where(painted, STROKE_WEIGHT * np.sqrt(painted.sum()) / 2, ANCHOR_WEIGHT * len(lessons))
    weights /= np.bincount(labels)[labels]
    weights[~painted] *= _novelty(inputs[~painted], inputs[painted]) * predicted[~painted].max(axis=1) ** 2
    shift = _shift_spread(labels, targets - predicted, weights)
    factors = [_cholesky(each) for each in lessons]
    inputs = np.pad(inputs, ((0, 0), (0, 1)), constant_values=shift)
    linear, *local = _fit(inputs, factors, painted, _cross_entropy(tempered(logits), targets, weights))
    slopes = linear[:-1].T * scale
    correction = np.column_stack([slopes, shift * linear[-1] - slopes @ mean]).astype(np.float32)
    pairs = zip(factors, local, strict=True)
    return correction, [LOCAL_VARIANCE * np.linalg.solve(factor.T, each) for factor, each in pairs]


def _joined(lessons: Sequence[Lesson], part: str) -> np.ndarray:
    return np.concatenate([getattr(each, part) for each in lessons])


def _scaling(features: np.ndarray, factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the scale that standardise features and multiply them by `factors`."""
    features = features.astype(np.float32)
    return features.mean(axis=0), factors / (features.std(axis=0) + LEAST_SPREAD)


def _novelty(anchors: np.ndarray, painted: np.ndarray) -> np.ndarray:
    """Return a weight for each anchor: 1 if nothing like it was painted, down to 0."""
    anchors, painted = (
        each / np.linalg.norm(each, axis=1, keepdims=True).clip(1e-6) for each in (anchors, painted)
    )
    pieces = np.array_split(painted, len(painted) // 256 + 1)
    nearest = np.max([(anchors @ each.T).max(axis=1) for each in pieces], axis=0)
    return np.interp(nearest, [UNLIKE, ALIKE], [1, 0])


def _shift_spread(labels: np.ndarray, errors: np.ndarray, weights: np.ndarray) -> float:
    """Return how freely all logits may shift: more so if the errors still lean to one class.

    That shows only between strokes of tumor and of stroma: with one of them missing, it would just vanish.
    """
    if TUMOR not in labels or STROMA not in labels:
        return 0.0
    cells = np.isin(labels, [TUMOR, STROMA])
    return float(np.sqrt(SHIFT_VARIANCE * np.abs(np.average(errors[cells], 0, weights[cells])).sum()))


def _cholesky(lesson: Lesson) -> np.ndarray:
    """Return the Cholesky factor of the local part's covariance between a lesson's painted cells."""
    features = torch.tensor(lesson.features[lesson.labels > 0]).double()
    cells = torch.tensor(lesson.cells[lesson.labels > 0]).double()
    covariance = LOCAL_VARIANCE * similarity(lesson, features, cells).numpy()
    return np.linalg.cholesky(covariance + JITTER * np.eye(len(cells))).astype(np.float32)


def _cross_entropy(logits: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Loss:
    """Return the weighted cross-entropy and its gradient, as a function of what is added to the logits."""

    def loss(added: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = special.log_softmax(logits + added, axis=1)
        slope = weights[:, None] * (np.exp(log_p) - targets)
        return -weights @ (targets * log_p).sum(axis=1), slope.astype(np.float32)

    return loss


def _fit(inputs: np.ndarray, factors: list[np.ndarray], painted: np.ndarray, loss: Loss) -> list[np.ndarray]:
    """Return the weights of the inputs and of each factor that minimise the loss plus half their squares."""
    ends = np.cumsum([inputs.shape[1], *map(len, factors)])
    rows = np.split(np.flatnonzero(painted), ends[1:-1] - ends[0])

    def parts(flat: np.ndarray) -> list[np.ndarray]:
        return np.split(flat.reshape(-1, 3).astype(np.float32), ends[:-1])

    def penalised(flat: np.ndarray) -> tuple[float, np.ndarray]:
        linear, *local = parts(flat)
        added = inputs @ linear
        added[painted] += np.vstack([factor @ each for factor, each in zip(factors, local, strict=True)])
        value, slope = loss(added)
        slopes = [slope[each].T @ factor for factor, each in zip(factors, rows, strict=True)]
        return value + flat @ flat / 2, np.hstack([slope.T @ inputs, *slopes]).T.ravel() + flat

    start = np.zeros(3 * ends[-1])
    return parts(optimize.minimize(penalised, start, jac=True, method="L-BFGS-B", options={"maxiter": 40}).x)
