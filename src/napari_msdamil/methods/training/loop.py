"""The epochs of one stage: the loop that preset paper and the network head share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.keys import digest, random_from
from napari_msdamil.core.progress import Epoch, Progress
from napari_msdamil.encoding.device import device_lock
from napari_msdamil.encoding.threads import in_threads
from napari_msdamil.methods.learning import Learning
from napari_msdamil.methods.networks.adversary import DomainPredictor, lambda_at
from napari_msdamil.methods.networks.network import Network
from napari_msdamil.methods.networks.seeding import seeded
from napari_msdamil.methods.pooling.attention import BAG
from napari_msdamil.methods.training.bags import Bag, Example, spread_bag
from napari_msdamil.methods.training.checkpoint import resume, save_checkpoint
from napari_msdamil.methods.training.job import Descent
from napari_msdamil.methods.training.objective import Objective, read_bags


@dataclass(frozen=True)
class Training:
    """What one network is trained on, and how. `name` also seeds it, and `checkpoints` is a folder."""

    name: str
    descent: Descent
    learning: Learning
    train: Sequence[Example]
    validation: Sequence[Example]
    alpha: float = 0.0
    checkpoints: Path | None = None


def run_epochs(network: Network, training: Training, progress: Progress) -> None:
    """Train the network in place, against an adversary if α is above 0."""
    descent = training.descent
    epochs = descent.settings.epochs
    lock = device_lock(network.device)
    with lock:
        objective = new_objective(network, training)
    modules = nn.ModuleList([network, *filter(None, [objective.adversary])])
    optimiser = descent.new_optimiser({name: p for name, p in modules.named_parameters() if p.requires_grad})
    path = training.checkpoints and training.checkpoints / f"{digest(training.name)}.safetensors"
    with lock:
        losses = resume(path, modules, optimiser) if path else []
    for epoch, share in progress.parts(training.name, range(1, epochs + 1)):
        if epoch > len(losses):
            objective = replace(objective, lam=lambda_at(epoch, epochs, training.alpha))
            loss = run_steps(network, epoch_steps(training, epoch), objective, optimiser, share)
            losses.append([loss, _validation_loss(network, training, share)])
            if path:
                with lock:
                    save_checkpoint(path, modules, optimiser, losses)
        loss, validation_loss = losses[epoch - 1]
        progress.emit(
            Epoch(training.name, epoch, epochs, loss, validation_loss if training.validation else None)
        )


def epoch_steps(training: Training, epoch: int) -> list[list[Bag]]:
    """Return the bags of each step of one epoch."""
    random = random_from(training.descent.settings.seed, training.name, epoch)
    bags, size = training.descent.bags(training.train, random)
    order = random.permutation(len(bags))
    return [[bags[i] for i in order[start : start + size]] for start in range(0, len(bags), size)]


def run_steps(
    network: Network,
    steps: list[list[Bag]],
    objective: Objective,
    optimiser: torch.optim.Optimizer,
    progress: Progress,
) -> float:
    """Update the weights once for each step, and return the mean L_bag."""
    weights = objective.learning.weights(np.array([bag.example.target for step in steps for bag in step]))
    with device_lock(network.device):
        total = torch.zeros((), device=network.device)
    network.train()
    progress.start("Steps", len(steps))
    for bags, inputs in in_threads(read_bags, iter(steps)):
        own, weights = np.split(weights, [len(bags)])
        with device_lock(network.device):
            bag_loss, loss = objective.losses(network, bags, inputs, own)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            total += bag_loss.detach()
        progress.advance()
    network.eval()
    with device_lock(network.device):
        mean = float(total) / len(steps)
    if not np.isfinite(mean):
        raise InputError("Training diverged. Try a smaller alpha or finetune, or precision fp32.")
    return mean


def new_objective(network: Network, training: Training) -> Objective:
    descent = training.descent
    plain = Objective(descent.pooling, training.learning)
    if not training.alpha:
        return plain
    names = dict.fromkeys(each.domain for each in training.train)
    domains = {name: index for index, name in enumerate(names)}
    with seeded(descent.settings.seed, training.name):
        adversary = DomainPredictor(network.predictor.features, descent.adversary_width, len(domains))
    priors = descent.domain_priors(training.train, domains)
    log_priors = None if priors is None else torch.from_numpy(priors).to(network.device).log()
    return replace(plain, adversary=adversary.to(network.device), domains=domains, log_priors=log_priors)


@torch.no_grad()
def _validation_loss(network: Network, training: Training, progress: Progress) -> float:
    """One bag a slide is enough for a curve."""
    if not (bags := [spread_bag(each, 0, BAG) for each in training.validation]):
        return 0.0
    objective = Objective(training.descent.pooling, training.learning)
    weights = training.learning.weights(np.array([each.target for each in training.validation]))
    total = 0.0
    for bag, weight in zip(bags, weights, strict=True):
        inputs = read_bags([bag])
        with device_lock(network.device):
            total += float(objective.losses(network, [bag], inputs, np.array([weight]))[0])
        progress.advance(0)
    return total / len(bags)
