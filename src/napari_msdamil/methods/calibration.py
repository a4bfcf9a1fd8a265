"""Fitting a few numbers to a task's loss, on scores of slides that the networks never saw."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize

from napari_msdamil.methods.tasks.base import Task

BIAS_DEVIATION = 10.0


@dataclass(frozen=True, eq=False)
class Fitted:
    """Logits are `gains` times the scores, plus `bias`. `cost` is the summed loss, with the prior's."""

    gains: np.ndarray
    bias: np.ndarray
    cost: float


@dataclass(frozen=True)
class Prior:
    """Normal priors on the gains, none of which falls below `least`, and on the bias, about zero."""

    mean: float | np.ndarray
    deviation: float | np.ndarray
    least: float | np.ndarray
    bias_deviation: float = BIAS_DEVIATION


def patient_weights(task: Task, targets: np.ndarray, patients: np.ndarray) -> np.ndarray:
    """Return the task's weights, such that a patient's slides share one say. They sum to the patients."""
    _, patient, slides = np.unique(patients, return_inverse=True, return_counts=True)
    weights = task.weights(targets)
    kind = np.unique(weights, return_inverse=True)[1]
    shares = 1 / slides[patient]
    weights = weights * shares * (np.bincount(kind) / np.bincount(kind, shares))[kind]
    return weights * len(slides) / weights.sum()


def fit_gains(
    task: Task, scores: np.ndarray, targets: np.ndarray, weights: np.ndarray, prior: Prior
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
        loss = task.loss(logits, torch.from_numpy(targets)).double() @ torch.from_numpy(weights)
        slope = torch.autograd.grad(loss, logits)[0].numpy()
        gradient = np.append(np.einsum("sgo,so->g", scores, slope), slope.sum(axis=0))
        away = (numbers - mean) / deviation
        return loss.item() + away @ away / 2, gradient + away / deviation

    bounds = [(each, None) for each in least]
    best = minimize(cost, np.maximum(mean, least), jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-10)
    return Fitted(best.x[:count], best.x[count:], float(best.fun))


def recalibration(task: Task, logits: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Fitted:
    """Return one gain, near 1, and a bias for slides' logits, (slides, outputs)."""
    return fit_gains(task, logits[:, None], targets, weights, Prior(1.0, 0.3, 0.1, bias_deviation=2.0))
