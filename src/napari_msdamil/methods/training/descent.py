"""`Descent`: what differs between the runs of Algorithm 1 on pixels and on frozen features."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import nn

from napari_msdamil.core.progress import Progress
from napari_msdamil.methods.networks.network import Network
from napari_msdamil.methods.pooling.base import Pooling
from napari_msdamil.methods.settings import Resolved
from napari_msdamil.methods.training.bags import Bag, Example


@dataclass(frozen=True)
class Descent(ABC):
    """The bags, the optimiser and the adversary of one run."""

    settings: Resolved
    pooling: Pooling
    adversary_width: ClassVar[int] = 1024

    @abstractmethod
    def bags(self, examples: Sequence[Example], random: np.random.Generator) -> tuple[list[Bag], int]:
        """Return an epoch's bags, and how many of them make a step."""

    @abstractmethod
    def new_optimiser(self, parameters: dict[str, nn.Parameter]) -> torch.optim.Optimizer: ...

    def domain_priors(self, examples: Sequence[Example], domains: Mapping[str, int]) -> np.ndarray | None:
        """Return how likely each domain is in each stratum, or None for the adversary as the paper has it."""
        return None

    def begin_stage_two(
        self, network: Network, slides: list[Sequence[Example]], progress: Progress
    ) -> tuple[Network, list[Sequence[Example]]]:
        """Return what to train on the extractors of stage 1, and its training and validation slides."""
        return network, slides
