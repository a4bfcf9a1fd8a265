"""Fitting the head that the settings name or, for `auto`, those that validate best."""

from itertools import combinations

import numpy as np

from napari_msdamil.core.progress import Progress
from napari_msdamil.methods.calibration import weighted_losses
from napari_msdamil.methods.heads.base import Head
from napari_msdamil.methods.heads.inner import InnerFolds
from napari_msdamil.methods.heads.network.head import NetworkHead
from napari_msdamil.methods.heads.ridge.head import RidgeHead
from napari_msdamil.methods.pooling.base import log_softmax
from napari_msdamil.methods.settings import Resolved
from napari_msdamil.methods.training.bags import spread_bag
from napari_msdamil.methods.training.job import Trained, TrainingJob

HEADS: dict[str, type[Head]] = {each.name: each for each in (RidgeHead, NetworkHead)}
FEWEST_FOR_NETWORK = 250
"""With fewer patients a network validates well on its own source, and does worse than the ridge elsewhere."""


def fit_heads(job: TrainingJob, settings: Resolved, progress: Progress) -> Trained:
    """Training and validation patients are learnt from alike, since the inner folds do the validating."""
    examples = [*job.train, *job.validation]
    bags = [spread_bag(each, v, settings.regions) for each in examples for v in range(len(each.variants))]
    inner = InnerFolds(job.name, bags, job.learning, settings.seed)
    width = bags[0].example.variants[0][0][np.arange(1)].shape[1]
    fitted = {}
    patients = len(set(inner.patients[job.learning.observed(inner.targets)]))
    for name, share in progress.parts(job.name, candidates(settings, patients)):
        head = HEADS[name](width, len(bags[0].rows), job.learning.outputs)
        logits = head.fit(inner, settings, share)
        assert head.readout
        shrinkages = np.array([[head.readout.shrinkage(each)] for each in logits])
        fitted[head] = np.exp(log_softmax(shrinkages * logits))

    def mean(heads: tuple[Head, ...]) -> np.ndarray:
        return np.mean([fitted[head] for head in heads], axis=0)

    choices = [tuple(fitted), *combinations(fitted, 1)]
    losses = [
        weighted_losses(job.learning, np.log(mean(each)), inner.targets, inner.weights) for each in choices
    ]
    best = choices[inner.best(losses)]
    accuracy, loss = job.learning.validate(np.log(mean(best)), inner.targets)
    return Trained(best, accuracy, loss, mean(best)[[not bag.variant for bag in bags]])


def candidates(settings: Resolved, patients: int) -> list[str]:
    """Return the names of the heads that are fitted to so many training patients, none of them censored."""
    if settings.head != "auto":
        return [settings.head]
    return list(HEADS) if patients >= FEWEST_FOR_NETWORK else [RidgeHead.name]
