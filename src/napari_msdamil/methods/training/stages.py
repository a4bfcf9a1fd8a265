"""MS-DA-MIL's two stages, which with one scale and no adversary also train every other method."""

import copy
from collections.abc import Callable
from dataclasses import replace

import torch

from napari_msdamil.core.progress import Progress
from napari_msdamil.encoding.device import choose_device, device_lock
from napari_msdamil.methods.networks.network import Network
from napari_msdamil.methods.networks.seeding import seeded
from napari_msdamil.methods.training.bags import Example
from napari_msdamil.methods.training.loop import Training, run_epochs


def both_stages(training: Training, blank: Callable[[], Network], progress: Progress) -> Network:
    settings = training.descent.settings
    device = choose_device(settings.device)
    with device_lock(device), seeded(settings.seed, training.name):
        start = blank().to(device)
    networks: list[Network] = []
    scales = len(settings.scales)
    for stage, share in progress.parts(training.name, range(scales + (scales > 1))):
        if stage < scales:
            with device_lock(device):
                fresh = copy.deepcopy(start)
            networks.append(stage_one(fresh, training, stage, share))
        else:
            networks.append(stage_two(start, networks, training, share))
    return networks[-1].eval()


def stage_one(network: Network, training: Training, scale: int, progress: Progress) -> Network:
    """Equation 1: extractor, predictor and adversary learn from the scale with this index."""

    def at_scale(example: Example) -> Example:
        shares = example.shares and [[each[scale]] for each in example.shares]
        return replace(example, variants=[[each[scale]] for each in example.variants], shares=shares)

    name = f"{training.name}, stage 1 at {training.descent.settings.scales[scale]:g} µm/px"
    train, validation = ([*map(at_scale, each)] for each in (training.train, training.validation))
    run_epochs(network, replace(training, name=name, train=train, validation=validation), progress)
    return network


def stage_two(network: Network, firsts: list[Network], training: Training, progress: Progress) -> Network:
    """Equation 2: one predictor learns from all scales, through the frozen extractors of stage 1."""
    network.extractors = torch.nn.ModuleList(each.extractors[0] for each in firsts).requires_grad_(False)
    slides = [training.train, training.validation]
    head, (train, validation) = training.descent.begin_stage_two(network, slides, progress)
    name = f"{training.name}, stage 2"
    run_epochs(head, replace(training, name=name, train=train, validation=validation, alpha=0.0), progress)
    return network
