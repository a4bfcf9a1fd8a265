"""What one network is trained on, how, and what comes of it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch
from torch import nn

from napari_msdamil.core.progress import Progress
from napari_msdamil.methods.learning import Learning
from napari_msdamil.methods.networks.network import Network
from napari_msdamil.methods.pooling.base import Pooling
from napari_msdamil.methods.settings import Resolved
from napari_msdamil.methods.training.bags import Bag, Example


@dataclass(frozen=True)
class TrainingJob:
    """`name` also seeds the training, and `checkpoints` is a folder."""

    name: str
    learning: Learning
    train: Sequence[Example]
    validation: Sequence[Example]
    checkpoints: Path | None = None


@dataclass(frozen=True)
class Trained:
    """A fold's networks, and their accuracy and loss on slides that were left out of the fit.

    `unseen` has the probabilities of each training and validation slide from fits without it, or NaN.
    """

    networks: Sequence[Network]
    accuracy: float = 0.0
    loss: float = 0.0
    unseen: np.ndarray | None = None


@dataclass(frozen=True)
class Descent(ABC):
    """What differs between Algorithm 1 on pixels and on frozen features: bags, optimiser and adversary."""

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
