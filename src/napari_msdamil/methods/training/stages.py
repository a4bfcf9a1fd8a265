"""MS-DA-MIL's two stages, which with one scale and no adversary also train every other method."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from napari_msdamil.core.progress import Progress
from napari_msdamil.encoding.backbones import Backbone
from napari_msdamil.encoding.device import choose_device
from napari_msdamil.methods.networks.attention import EvidencePredictor
from napari_msdamil.methods.networks.extractors import Adapter
from napari_msdamil.methods.networks.network import Network, Stored, new_extractor, new_predictor
from napari_msdamil.methods.networks.seeding import seeded
from napari_msdamil.methods.pooling.base import BAG
from napari_msdamil.methods.settings import Settings
from napari_msdamil.methods.training.bags import Example, spread_bag, with_turns
from napari_msdamil.methods.training.lean import class_lean
from napari_msdamil.methods.training.loop import Run, run_epochs
from napari_msdamil.methods.training.scoring import (
    bag_logits,
    balanced_accuracy,
    balanced_loss,
    chunks,
    fit_temperature,
)
from napari_msdamil.methods.training.spool import Instances, Spool

STANDARDISE_ON = 8192


@dataclass(frozen=True)
class Trained:
    """A network with its α, and its balanced accuracy and loss on the validation slides."""

    network: Network
    alpha: float
    accuracy: float = 0.0
    loss: float = 0.0


def train_network(
    run: Run, settings: Settings, source: Backbone | int, classes: int, progress: Progress
) -> Trained:
    """Return the calibrated network whose α has the highest accuracy on the validation slides.

    `source` is the backbone to train, or the width of the frozen features.
    """
    if settings.reads_pixels and settings.recipe.pooling != "mean":
        run = replace(run, train=[with_turns(each) for each in run.train])
    alphas = (settings.alpha or (0.0,))[: None if run.validation else 1]
    variants = [
        spread_bag(each, v, settings.regions) for each in run.validation for v in range(len(each.variants))
    ]
    labels = np.array([bag.example.label for bag in variants])
    trials = []
    for alpha, share in progress.parts(run.name, alphas):
        name = run.name if len(alphas) == 1 else f"{run.name}, α {alpha:g}"
        network = both_stages(replace(run, name=name, alpha=alpha), settings, source, classes, share)
        if not variants:
            return Trained(network, alpha)
        logits = np.array([bag_logits(network, bag, share) for bag in variants])
        network.temperature.fill_(fit_temperature(logits, labels, len(run.validation)))
        trials.append(
            Trained(network, alpha, balanced_accuracy(logits, labels), balanced_loss(logits, labels))
        )
    return max(trials, key=lambda trial: (trial.accuracy, -trial.loss))


def both_stages(
    run: Run, settings: Settings, source: Backbone | int, classes: int, progress: Progress
) -> Network:
    scales, device = settings.scales or (), choose_device(settings.device)
    with seeded(settings.seed, run.name):
        extractor = new_extractor(settings, source)
        predictor = new_predictor(settings, extractor.width, classes)
    networks: list[Network] = []
    for stage, share in progress.parts(run.name, range(len(scales) + (len(scales) > 1))):
        if stage < len(scales):
            network = Network([copy.deepcopy(extractor)], copy.deepcopy(predictor), settings).to(device)
            name = f"{run.name}, stage 1 at {scales[stage]:g} µm/px"
            _stage_one(network, replace(run, name=name), stage, share)
        else:
            if not settings.reads_pixels:  # they began alike, so their mean is a good start
                states = [each.predictor.state_dict() for each in networks]
                predictor.load_state_dict(
                    {key: sum(s[key] for s in states) / len(states) for key in states[0]}
                )
            network = Network([each.extractors[0] for each in networks], predictor, settings).to(device)
            stage_two(network, replace(run, name=f"{run.name}, stage 2", alpha=0.0), share)
        networks.append(network)
    return networks[-1].eval()


def _stage_one(network: Network, run: Run, scale: int, progress: Progress) -> None:
    """Equation 1: extractor, predictor and adversary learn from one scale."""

    def narrow(examples: Sequence[Example]) -> list[Example]:
        return [replace(each, variants=[[v[scale]] for v in each.variants]) for each in examples]

    run = replace(run, train=narrow(run.train), validation=narrow(run.validation))
    if isinstance(adapter := network.extractors[0], Adapter):
        each_slide = max(1, STANDARDISE_ON // len(run.train))
        sample = [spread_bag(each, 0, each_slide).read(0) for each in run.train]
        standardised = adapter.standardise_on(sample)
        if isinstance(predictor := network.predictor, EvidencePredictor):
            lean = class_lean(standardised, np.array([each.label for each in run.train]), len(predictor.lean))
            predictor.lean.copy_(torch.from_numpy(lean))
    run_epochs(network, run, progress)


def stage_two(network: Network, run: Run, progress: Progress) -> None:
    """Equation 2: one predictor learns from all scales. A frozen backbone sees each patch only once."""
    network.extractors.requires_grad_(False)
    if not network.settings.reads_pixels:
        run_epochs(network, run, progress)
        return
    spool = Spool()
    count = sum(len(each) for example in run.train for scales in example.variants for each in scales)
    fits = spool.has_room(4 * count * network.predictor.features)

    def extracted(example: Example, *, keep: bool) -> Example:
        def one(scale: int, inputs: Instances) -> Instances:
            lazy = Extracted(network, scale, inputs, progress)
            return spool.keep(lazy[np.arange(len(lazy))]) if keep else lazy

        return replace(example, variants=[[one(*each) for each in enumerate(v)] for v in example.variants])

    validation = [extracted(_thinned(each), keep=True) for each in run.validation]
    run = replace(run, train=[extracted(each, keep=fits) for each in run.train], validation=validation)
    head = Network([Stored() for _ in network.extractors], network.predictor, network.settings)
    run_epochs(head.to(network.device), run, progress)


def _thinned(example: Example) -> Example:
    bag = spread_bag(example, 0, BAG)
    return replace(example, variants=[[bag.read(scale) for scale in range(len(bag.rows))]])


@dataclass(frozen=True)
class Extracted:
    """A frozen extractor's outputs, computed when they are read."""

    network: Network
    scale: int
    inputs: Instances
    progress: Progress

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, indices: np.ndarray, /) -> np.ndarray:
        dtype = torch.float32 if self.network.settings.precision == "fp32" else torch.float16
        pieces = chunks(self.network, indices, self.progress)
        with torch.no_grad(), self.network.autocast():
            h = [self.network.extract(self.scale, self.inputs[rows]).to("cpu", dtype) for rows in pieces]
        return torch.cat(h).numpy()
