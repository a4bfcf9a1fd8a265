"""`Protocol`: the patches and networks of a method, and how they are trained."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from napari_msdamil.core.progress import Progress
from napari_msdamil.encoding.backbones import Backbone
from napari_msdamil.encoding.encoder import Encoder
from napari_msdamil.encoding.features import Batch, OnSquares, Order
from napari_msdamil.methods.networks.network import Network
from napari_msdamil.methods.pooling.base import Pooling
from napari_msdamil.methods.settings import Resolved
from napari_msdamil.methods.training.bags import Bag, chunks
from napari_msdamil.methods.training.job import Trained, TrainingJob
from napari_msdamil.methods.training.spool import Instances
from napari_msdamil.tissues.grid import Grid
from napari_msdamil.tissues.patches import Patches

Scorer = Callable[[int, np.ndarray], Tensor]
"""From the index of a part of a slide, and some of its features or pixels, to their outputs."""


@dataclass(frozen=True)
class Protocol(ABC):
    """One that is `slow` takes hours, so it gives an estimate first, reads ahead and keeps checkpoints."""

    settings: Resolved
    pooling: Pooling
    slow: ClassVar[bool]
    in_bags: ClassVar[bool]

    @abstractmethod
    def grids(self, cover: Callable[[float], Grid], clear: Callable[[Grid], Grid]) -> list[Grid]:
        """Return each scale's grid. `cover` lays one at a scale, and `clear` drops its damaged patches."""

    @abstractmethod
    def encoded_variants(self) -> range:
        """Return the variants of a slide whose frozen features are used."""

    @abstractmethod
    def instances(self, sample: list[Patches], features: Iterator[Instances]) -> list[list[Instances]]:
        """Return what a sample gives to train on, by variant and scale. `features` come in that order."""

    @abstractmethod
    def stream_outputs(
        self,
        parts: list[Patches],
        score: Scorer,
        on_squares: OnSquares,
        encoder: Encoder,
        order: Order,
        progress: Progress,
    ) -> Iterator[tuple[Batch, Tensor]]:
        """Yield the outputs of all of a slide's patches, in this order."""

    @abstractmethod
    def scoring_device(self) -> torch.device: ...

    @abstractmethod
    def rows_at_once(self, device: torch.device) -> int: ...

    @abstractmethod
    def blank(self, head: str, backbone: Callable[[], Backbone], width: int, outputs: int) -> Network:
        """Return a network to load weights into. `width` is that of the backbone's frozen features."""

    @abstractmethod
    def train(self, job: TrainingJob, backbone: Backbone, progress: Progress) -> Trained:
        """Return a fold's calibrated networks."""

    @abstractmethod
    def cost(self, sizes: np.ndarray, slides: int, backbone: Backbone, pass_seconds: float) -> np.ndarray:
        """Return the seconds and bytes of one fold, given the numbers of patches of some of its `slides`."""

    def trained_on(self, slides: int) -> float:
        """Return how many of a cohort's slides each fold trains on."""
        return slides * max(self.settings.folds - 2, 1) / self.settings.folds

    def bag_outputs(self, network: Network, bag: Bag, progress: Progress) -> list[np.ndarray]:
        """Return the outputs of a bag's instances at each scale."""
        scales = bag.example.variants[bag.variant]
        size = self.rows_at_once(network.device)
        outputs = []
        for scale, rows in enumerate(bag.rows):
            pieces = [network.outputs(scale, scales[scale][some]) for some in chunks(rows, size, progress)]
            outputs.append(torch.cat(pieces).numpy())
        return outputs
