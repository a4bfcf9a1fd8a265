"""Fitting a few numbers to a task's loss, on scores of slides that the networks never saw."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.optimize import minimize, minimize_scalar

from napari_msdamil.methods.learning import Learning

BIAS_DEVIATION = 10.0
GAIN_DEVIATION = 1.0
"""The prior's, in logits for each standard deviation of the slides' scores."""
LEAST_GAIN = 0.01


@dataclass(frozen=True, eq=False)
class Fitted:
    """Logits are `gains` times the scores, plus `bias`. `losses` has each slide's, weighted."""

    gains: np.ndarray
    bias: np.ndarray
    losses: np.ndarray


@dataclass(frozen=True)
class Prior:
    """Normal priors on the gains, none of which falls below `least`, and on the bias, about zero."""

    mean: float | np.ndarray
    deviation: float | np.ndarray
    least: float | np.ndarray
    bias_deviation: float = BIAS_DEVIATION


def patient_weights(learning: Learning, targets: np.ndarray, patients: np.ndarray) -> np.ndarray:
    """Return the task's weights, such that a patient's slides share one weight. They sum to the patients."""
    _, patient, slides = np.unique(patients, return_inverse=True, return_counts=True)
    weights = learning.weights(targets)
    kind = np.unique(weights, return_inverse=True)[1]
    shares = 1 / slides[patient]
    weights = weights * shares * (np.bincount(kind) / np.bincount(kind, shares))[kind]
    return weights * len(slides) / weights.sum()


def fit_gains(
    learning: Learning, scores: np.ndarray, targets: np.ndarray, weights: np.ndarray, prior: Prior
) -> Fitted:
    """`scores` is (slides, gains, outputs), and `weights` sum to the number of patients.

    Without the prior, a few slides that happen to be all right would make every answer certain.
    """
    _, count, outputs = scores.shape
    mean = np.append(np.broadcast_to(prior.mean, count), np.zeros(outputs))
    deviation = np.append(np.broadcast_to(prior.deviation, count), np.full(outputs, prior.bias_deviation))
    least = np.append(np.broadcast_to(prior.least, count), np.full(outputs, -np.inf))

    @torch.enable_grad()
    def cost(numbers: np.ndarray) -> tuple[float, np.ndarray]:
        logits = torch.from_numpy(numbers[:count] @ scores + numbers[count:]).requires_grad_()
        loss = learning.loss(logits, torch.from_numpy(targets)).double() @ torch.from_numpy(weights)
        slope = torch.autograd.grad(loss, logits)[0].numpy()
        gradient = np.append(np.einsum("sgo,so->g", scores, slope), slope.sum(axis=0))
        away = (numbers - mean) / deviation
        return loss.item() + away @ away / 2, gradient + away / deviation

    bounds = [(each, None) for each in least]
    best = minimize(cost, np.maximum(mean, least), jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-10)
    gains, bias = np.split(best.x, [count])
    return Fitted(gains, bias, weighted_losses(learning, gains @ scores + bias, targets, weights))


def recalibration(learning: Learning, logits: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Fitted:
    """Return one gain, near 1, and a bias for slides' logits, (slides, outputs)."""
    return fit_gains(learning, logits[:, None], targets, weights, Prior(1.0, 0.3, 0.1, bias_deviation=2.0))


def fit_standardised(
    learning: Learning, scores: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> Fitted:
    """As `fit_gains`, with a prior under which no score counts more by the size of its numbers."""
    shares = weights / weights.sum()
    centre = np.tensordot(shares, scores, 1)
    units = 1 / (np.sqrt(shares @ np.square(scores - centre).mean(axis=2)) + 1e-6)
    standard = (scores - centre) * units[:, None]
    fitted = fit_gains(learning, standard, targets, weights, Prior(0.0, GAIN_DEVIATION, LEAST_GAIN))
    gains = fitted.gains * units
    return replace(fitted, gains=gains, bias=fitted.bias - gains @ centre)


def weighted_losses(
    learning: Learning, logits: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    return weights * learning.loss(torch.from_numpy(logits), torch.from_numpy(targets)).numpy()


def fit_temperature(learning: Learning, logits: np.ndarray, targets: np.ndarray) -> float:
    """Return the temperature that fits validation scores best, under a standard normal prior on its log."""

    def cost(log: float) -> float:
        return len(targets) * learning.validate(logits / np.exp(log), targets)[1] + log**2 / 2

    return float(np.exp(minimize_scalar(cost, bounds=(-3, 3), method="bounded").x))
