"""The epochs of one stage: the loop that every method and preset shares."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.keys import digest, random_from
from napari_msdamil.core.progress import Progress
from napari_msdamil.encoding.threads import in_threads
from napari_msdamil.methods.networks.adversary import DomainPredictor, lambda_at
from napari_msdamil.methods.networks.network import Network
from napari_msdamil.methods.networks.seeding import seeded
from napari_msdamil.methods.pooling.base import BAG
from napari_msdamil.methods.settings import Settings
from napari_msdamil.methods.training.bags import Bag, Example, epoch_steps, spread_bag
from napari_msdamil.methods.training.checkpoint import resume, save_checkpoint
from napari_msdamil.methods.training.events import Epoch
from napari_msdamil.methods.training.objective import Batch, step_loss

FAST_RATES, FAST_DECAY = {"V": 1e-2, "w": 1e-2, "gain": 3e-2, "bag_bias": 3e-2, "": 1e-3}, 0.1
"""AdamW's peak rate by a parameter's name. The few that pool a bag must move further than the many."""


@dataclass(frozen=True)
class Run:
    """One stage's slides and names. `name` also seeds it, and `checkpoints` is a folder or None."""

    name: str
    train: Sequence[Example]
    validation: Sequence[Example]
    alpha: float = 0.0
    checkpoints: Path | None = None


def run_epochs(network: Network, run: Run, progress: Progress) -> None:
    """Train the network in place, against an adversary if α is above 0."""
    settings, epochs = network.settings, network.settings.epochs or 0
    adversary, domains = new_adversary(network, run)
    modules = nn.ModuleList([network, *([adversary] if adversary else [])])
    optimiser = new_optimiser(modules, settings)
    path = run.checkpoints and run.checkpoints / f"{digest(run.name)}.safetensors"
    losses = resume(path, modules, optimiser) if path else []
    for epoch, share in progress.parts(run.name, range(1, epochs + 1)):
        if epoch > len(losses):
            if not settings.reads_pixels:
                for group in optimiser.param_groups:
                    group["lr"] = group["peak"] * (1 + math.cos(math.pi * (epoch - 1) / epochs)) / 2
            steps = epoch_steps(run.train, settings, random_from(settings.seed, run.name, epoch))
            lam = lambda_at(epoch, epochs, run.alpha)
            loss = run_steps(network, steps, optimiser, share, adversary, domains, lam)
            losses.append([loss, _validation_loss(network, run.validation, share)])
            if path:
                save_checkpoint(path, modules, optimiser, losses)
        loss, validation_loss = losses[epoch - 1]
        progress.emit(Epoch(run.name, epoch, epochs, loss, validation_loss if run.validation else None))


def run_steps(
    network: Network,
    steps: list[list[Bag]],
    optimiser: torch.optim.Optimizer,
    progress: Progress,
    adversary: DomainPredictor | None = None,
    domains: dict[str, int] | None = None,
    lam: float = 0.0,
) -> float:
    """Update the weights once for each step, and return the mean L_bag. Each class weighs the same in it."""
    weights = _class_weights([bag for step in steps for bag in step])
    gather = partial(_gather, weights=weights, domains=domains or {})
    reads_ahead = network.settings.reads_pixels
    batches = (batch for _, batch in in_threads(gather, iter(steps))) if reads_ahead else map(gather, steps)
    total = torch.zeros((), device=network.device)
    network.train()
    progress.start("Steps", len(steps))
    for batch in batches:
        bag_loss, objective = step_loss(network, batch, adversary, lam)
        optimiser.zero_grad()
        objective.backward()
        optimiser.step()
        total += bag_loss.detach()
        progress.advance()
    network.eval()
    if not total.isfinite():
        raise InputError("Training diverged. Try a smaller alpha or finetune, or precision fp32.")
    return float(total) / len(steps)


def new_optimiser(modules: nn.Module, settings: Settings) -> torch.optim.Optimizer:
    trained = {name: each for name, each in modules.named_parameters() if each.requires_grad}
    if not settings.reads_pixels:
        groups = defaultdict(list)
        for name, parameter in trained.items():
            groups[max(FAST_RATES.get(word, FAST_RATES[""]) for word in name.split("."))].append(parameter)
        rates = [{"params": parameters, "peak": peak} for peak, parameters in groups.items()]
        return torch.optim.AdamW(rates, weight_decay=FAST_DECAY, fused=True)
    rate = 1e-3 if settings.recipe.pooling == "mean" else 1e-4
    return torch.optim.SGD(trained.values(), rate, momentum=0.9, fused=True)


def new_adversary(network: Network, run: Run) -> tuple[DomainPredictor | None, dict[str, int]]:
    """Return G_d and each domain's index. On frozen features it works within each class."""
    if not run.alpha:
        return None, {}
    labels = {example.domain: example.label for example in run.train}
    paper, features = network.settings.reads_pixels, network.predictor.features
    with seeded(network.settings.seed, run.name):
        adversary = DomainPredictor(
            features, 1024 if paper else 128, len(labels), None if paper else [*labels.values()]
        )
    return adversary.to(network.device), {domain: index for index, domain in enumerate(labels)}


def _gather(bags: list[Bag], weights: dict[int, float], domains: dict[str, int]) -> Batch:
    scales = range(len(bags[0].rows))
    return Batch(
        inputs=[np.concatenate([bag.read(scale) for bag in bags]) for scale in scales],
        bag_of=np.concatenate([np.full(len(bag.rows[s]), i) for s in scales for i, bag in enumerate(bags)]),
        labels=np.array([bag.example.label for bag in bags]),
        domains=np.array([domains.get(bag.example.domain, 0) for bag in bags]),
        weights=np.array([weights[bag.example.label] for bag in bags], np.float32),
    )


def _class_weights(bags: Sequence[Bag]) -> dict[int, float]:
    """Return the weight of each label's bags with which every class counts the same."""
    counts = Counter(bag.example.label for bag in bags)
    return {label: len(bags) / len(counts) / count for label, count in counts.items()}


@torch.no_grad()
def _validation_loss(network: Network, examples: Sequence[Example], progress: Progress) -> float:
    """One bag a slide is enough for a curve."""
    bags = [spread_bag(each, 0, BAG) for each in examples]
    size, weights, total = 1 if network.settings.reads_pixels else 64, _class_weights(bags), 0.0
    for start in range(0, len(bags), size):
        some = bags[start : start + size]
        total += float(step_loss(network, _gather(some, weights, {}))[0]) * len(some) / len(bags)
        progress.advance(0)
    return total
