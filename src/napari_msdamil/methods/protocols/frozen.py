"""Preset fast: small networks on a frozen encoder's cached features."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from napari_msdamil.core.keys import digest
from napari_msdamil.core.progress import Progress
from napari_msdamil.encoding.backbones import Backbone
from napari_msdamil.encoding.encoder import Encoder
from napari_msdamil.encoding.features import Batch, Focus, split, stream_features
from napari_msdamil.methods.networks.adversary import DomainPredictor
from napari_msdamil.methods.networks.attention import EvidencePredictor
from napari_msdamil.methods.networks.extractors import Adapter, signed_sqrt
from napari_msdamil.methods.networks.network import Network
from napari_msdamil.methods.pooling.base import Loss
from napari_msdamil.methods.protocols.base import Protocol, Scorer
from napari_msdamil.methods.training.bags import Bag, Example, spread_bag
from napari_msdamil.methods.training.lean import class_lean
from napari_msdamil.methods.training.spool import Instances
from napari_msdamil.tissues.grid import Grid
from napari_msdamil.tissues.patches import Patches

BAG = 512
BAGS_A_STEP = 8
LEAST_BAGS = 96
STANDARDISE_ON = 8192
RATES = {"V": 1e-2, "w": 1e-2, "gain": 3e-2, "bag_bias": 3e-2, "": 1e-3}
"""AdamW's peak rate by a parameter's name. The few that pool a bag must move further than the many."""
INSTANCE_WEIGHT = 4.0
CONFUSION_WEIGHT = 150.0


class Frozen(Protocol):
    """Each scale has a grid of its own, and the adversary works within each class."""

    slow = False
    in_bags = False
    validation_bags = 64
    rescales_beta = True

    def grids(self, cover: Callable[[float], Grid], clear: Callable[[Grid], Grid]) -> list[Grid]:
        return [clear(cover(scale)) for scale in self.settings.scales]

    def encoded_variants(self) -> range:
        return range(1 + self.settings.augment)

    def instances(self, sample: list[Patches], features: Iterator[Instances]) -> list[list[Instances]]:
        return [[next(features) for _ in sample] for _ in self.encoded_variants()]

    def stream_outputs(
        self, parts: list[Patches], score: Scorer, encoder: Encoder, focus: Focus | None, progress: Progress
    ) -> Iterator[tuple[Batch, Tensor]]:
        """The final outputs come from the finished features in fixed pieces, so no order can change a bit."""
        for batch, features in stream_features(parts, encoder, progress, focus):
            if len(features) == len(parts[batch.part]):
                for piece in split(batch.part, parts[batch.part], 2048):
                    yield piece, score(batch.part, signed_sqrt(features[piece.rows]))
            elif focus:
                yield batch, score(batch.part, signed_sqrt(features))

    def scoring_device(self) -> torch.device:
        return torch.device("cpu")

    def rows_at_once(self, device: torch.device) -> int:
        return 8192

    def new_network(self, backbone: Callable[[], Backbone], width: int, scales: int, outputs: int) -> Network:
        return Network([Adapter(width) for _ in range(scales)], EvidencePredictor(Adapter.width, outputs))

    def new_adversary(self, features: int, targets: list[Any]) -> DomainPredictor:
        return DomainPredictor(features, 128, len(targets), targets)

    def new_optimiser(self, parameters: dict[str, nn.Parameter]) -> torch.optim.Optimizer:
        groups = defaultdict(list)
        for name, parameter in parameters.items():
            groups[max(RATES.get(word, RATES[""]) for word in name.split("."))].append(parameter)
        rates = [{"params": own, "peak": peak} for peak, own in groups.items()]
        return torch.optim.AdamW(rates, weight_decay=0.1, fused=True)

    def domain_key(self, domain: str | None, label: str | None) -> str:
        return digest(domain, label)

    def bags(self, examples: Sequence[Example], random: np.random.Generator) -> tuple[list[Bag], int]:
        passes = math.ceil(LEAST_BAGS / len(examples))
        return [_sampled_bag(each, random) for each in [*examples] * passes], BAGS_A_STEP

    def begin_stage_one(self, network: Network, examples: Sequence[Example]) -> None:
        adapter: Any = network.extractors[0]
        sample = [spread_bag(each, 0, max(1, STANDARDISE_ON // len(examples))).read(0) for each in examples]
        targets = np.array([each.target for each in examples])
        lean = class_lean(adapter.standardise_on(sample), targets, len(network.predictor.lean))
        network.predictor.lean.copy_(torch.from_numpy(lean))

    def begin_stage_two(
        self, network: Network, firsts: list[Network], slides: list[Sequence[Example]], progress: Progress
    ) -> tuple[Network, list[Sequence[Example]]]:
        """The predictors of stage 1 began alike, so their mean is a good start."""
        states = [each.predictor.state_dict() for each in firsts]
        network.predictor.load_state_dict(
            {key: sum(s[key] for s in states) / len(states) for key in states[0]}
        )
        return network, slides

    def begin_epoch(self, optimiser: torch.optim.Optimizer, epoch: int) -> None:
        for group in optimiser.param_groups:
            group["lr"] = group["peak"] * (1 + math.cos(math.pi * (epoch - 1) / self.settings.epochs)) / 2

    def instance_losses(self, network: Network, h: Tensor, targets: Tensor, loss: Loss) -> Tensor:
        if not self.pooling.attends:
            return super().instance_losses(network, h, targets, loss)
        return INSTANCE_WEIGHT * generalised_cross_entropy(loss(network.predictor.classify(h), targets))

    def domain_losses(self, adversary: DomainPredictor, h: Tensor, betas: Tensor, domains: Tensor) -> Tensor:
        return adversary(h.detach(), domains) + CONFUSION_WEIGHT * betas * adversary.confusion(h, domains)

    def cost(self, sizes: np.ndarray, slides: int, backbone: Backbone, pass_seconds: float) -> np.ndarray:
        """On a laptop a step takes 4 ms, and each instance in it 15 µs."""
        scales = len(self.settings.scales)
        bags = self.settings.epochs * (scales + (scales > 1)) * max(self.trained_on(slides), LEAST_BAGS)
        return np.array([bags * (4e-3 / BAGS_A_STEP + 1.5e-5 * np.minimum(sizes, BAG).mean()), 0])


def generalised_cross_entropy(losses: Tensor, q: float = 0.7) -> Tensor:
    """Return (1 - p^q) / q from -log p. It is bounded, so patches that disagree are not memorised."""
    return -torch.expm1(-q * losses) / q


def _sampled_bag(example: Example, random: np.random.Generator) -> Bag:
    """Draw a variant, and the same share of its patches at each scale."""
    variant = int(random.integers(len(example.variants)))
    counts = [len(each) for each in example.variants[variant]]
    share = min(1.0, BAG / max(counts))
    rows = [np.sort(random.choice(count, max(1, round(count * share)), replace=False)) for count in counts]
    return Bag(example, variant, rows)
