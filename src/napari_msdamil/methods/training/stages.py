"""MS-DA-MIL's two stages on pixels, which with one scale and no adversary also train every other method."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import minimize_scalar

from napari_msdamil.core.progress import Progress
from napari_msdamil.encoding.device import choose_device, turn_on
from napari_msdamil.methods.networks.network import Network
from napari_msdamil.methods.networks.seeding import seeded
from napari_msdamil.methods.protocols.base import Protocol
from napari_msdamil.methods.tasks.base import Task
from napari_msdamil.methods.training.bags import Bag, Example, chunks, spread_bag
from napari_msdamil.methods.training.job import Trained
from napari_msdamil.methods.training.loop import Training, run_epochs


def train_network(training: Training, blank: Callable[[], Network], progress: Progress) -> Trained:
    """Return the calibrated network whose α does best on the validation slides. `blank` has one scale."""
    protocol = training.protocol
    training = replace(training, train=[*map(protocol.augmented, training.train)])
    alphas = protocol.settings.alpha[: None if training.validation else 1]
    most = protocol.settings.regions
    bags = [spread_bag(each, v, most) for each in training.validation for v in range(len(each.variants))]
    targets = np.array([bag.example.target for bag in bags])
    trials = []
    for alpha, share in progress.parts(training.name, alphas):
        name = training.name if len(alphas) == 1 else f"{training.name}, α {alpha:g}"
        network = both_stages(replace(training, name=name, alpha=alpha), blank, share)
        if not bags:
            return Trained(network, alpha)
        outputs = (bag_outputs(network, protocol, bag, share) for bag in bags)
        logits = np.array([protocol.pooling.pool(each, in_bags=protocol.in_bags) for each in outputs])
        temperature = fit_temperature(training.task, logits, targets, len(training.validation))
        with turn_on(network.device):
            network.temperature.fill_(temperature)
        trials.append(Trained(network, alpha, *training.task.validate(logits, targets)))
    return max(trials, key=lambda trial: (trial.accuracy, -trial.loss))


def both_stages(training: Training, blank: Callable[[], Network], progress: Progress) -> Network:
    settings = training.protocol.settings
    device = choose_device(settings.device)
    with turn_on(device), seeded(settings.seed, training.name):
        start = blank().to(device)
    networks: list[Network] = []
    for stage, share in progress.parts(
        training.name, range(len(settings.scales) + (len(settings.scales) > 1))
    ):
        if stage < len(settings.scales):
            with turn_on(device):
                fresh = copy.deepcopy(start)
            networks.append(stage_one(fresh, training, stage, share))
        else:
            networks.append(stage_two(start, networks, training, share))
    return networks[-1].eval()


def stage_one(network: Network, training: Training, scale: int, progress: Progress) -> Network:
    """Equation 1: extractor, predictor and adversary learn from the scale with this index."""

    def at_scale(examples: Sequence[Example]) -> list[Example]:
        return [replace(each, variants=[[v[scale]] for v in each.variants]) for each in examples]

    name = f"{training.name}, stage 1 at {training.protocol.settings.scales[scale]:g} µm/px"
    training = replace(
        training, name=name, train=at_scale(training.train), validation=at_scale(training.validation)
    )
    run_epochs(network, training, progress)
    return network


def stage_two(network: Network, firsts: list[Network], training: Training, progress: Progress) -> Network:
    """Equation 2: one predictor learns from all scales, through the frozen extractors of stage 1."""
    network.extractors = torch.nn.ModuleList(each.extractors[0] for each in firsts).requires_grad_(False)
    slides = [training.train, training.validation]
    head, (train, validation) = training.protocol.begin_stage_two(network, firsts, slides, progress)
    name = f"{training.name}, stage 2"
    run_epochs(head, replace(training, name=name, train=train, validation=validation, alpha=0.0), progress)
    return network


def bag_outputs(network: Network, protocol: Protocol, bag: Bag, progress: Progress) -> list[np.ndarray]:
    """Return the outputs of a bag's instances at each scale."""
    scales = bag.example.variants[bag.variant]
    size = protocol.rows_at_once(network.device)
    return [
        torch.cat(
            [network.outputs(scale, scales[scale][some]) for some in chunks(rows, size, progress)]
        ).numpy()
        for scale, rows in enumerate(bag.rows)
    ]


def fit_temperature(task: Task, logits: np.ndarray, targets: np.ndarray, slides: int) -> float:
    """Return the temperature that fits validation scores best, under a standard normal prior on its log.

    Without the prior, a few slides that happen to be all right would make every answer certain.
    """

    def cost(log: float) -> float:
        return slides * task.validate(logits / np.exp(log), targets)[1] + log**2 / 2

    return float(np.exp(minimize_scalar(cost, bounds=(-3, 3), method="bounded").x))
