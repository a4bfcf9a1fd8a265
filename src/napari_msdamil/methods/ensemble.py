"""A model's members, and their weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from napari_msdamil.methods.networks.network import Network, outputs_of
from napari_msdamil.methods.outputs import Outputs
from napari_msdamil.methods.protocols.base import Protocol
from napari_msdamil.tissues.grid import Grid


@dataclass(frozen=True, eq=False)
class Member:
    """The networks that see one view of the tissue. Each of the `folds` kept has one for each head."""

    view: str
    weight: float
    folds: Sequence[Sequence[Network]]
    protocol: Protocol

    @property
    def networks(self) -> list[Network]:
        return [network for fold in self.folds for network in fold]

    def outputs(self, scale: int, inputs: np.ndarray) -> torch.Tensor:
        """Return (networks, n, columns), as `Outputs.values` has them."""
        return torch.stack([network.outputs(scale, inputs) for network in self.networks])

    def detail(self, scale: int, squares: np.ndarray, classes: int) -> np.ndarray:
        """Return `Outputs.detail` for the features of some patches' squares, (n, squares, width)."""
        side = math.isqrt(squares.shape[1])
        outputs = self.outputs(scale, squares.reshape(-1, squares.shape[2])).numpy()[..., : 1 + classes]
        outputs[..., 1:] /= np.array([each.read_temperature() for each in self.networks])[:, None, None]
        mean = np.average(outputs, 0, self._network_weights).reshape(len(squares), side, side, -1)
        return mean - mean.mean(axis=(1, 2), keepdims=True)

    def placed(
        self, outputs: Sequence[np.ndarray], grids: Sequence[Grid], shares: Sequence[np.ndarray]
    ) -> Outputs:
        """Return each scale's `outputs` with all that is needed to pool them."""
        protocol = self.protocol
        pooled = outputs_of(self.networks, outputs, shares, protocol.pooling.name, in_bags=protocol.in_bags)
        return replace(pooled, grids=grids, weight=self.weight, network_weights=self._network_weights)

    @property
    def _network_weights(self) -> list[float]:
        return [1 / len(fold) for fold in self.folds for _ in fold]


def performance_weights(accuracies: Sequence[float], classes: int) -> list[float]:
    """Weight members by how far their balanced validation accuracy lies above chance."""
    leads = np.maximum(np.array(accuracies) - 1 / classes, 0.01)
    return (leads / leads.sum()).tolist()
