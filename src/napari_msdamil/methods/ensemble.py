"""A model's members, and their weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from napari_msdamil.methods.networks.network import Network
from napari_msdamil.methods.outputs import Outputs
from napari_msdamil.methods.protocols.base import Protocol
from napari_msdamil.tissues.grid import Grid


@dataclass(frozen=True, eq=False)
class Member:
    """The networks that see one view of the tissue, one for each fold kept, and the α that each took."""

    view: str
    weight: float
    networks: Sequence[Network]
    alphas: Sequence[float]
    protocol: Protocol

    def outputs(self, scale: int, inputs: np.ndarray) -> torch.Tensor:
        """Return (networks, n, 1 + classes)."""
        return torch.stack([network.outputs(scale, inputs) for network in self.networks])

    def detail(self, scale: int, squares: np.ndarray) -> np.ndarray:
        """Return `Outputs.detail` for the features of some patches' squares, (n, squares, width)."""
        side = math.isqrt(squares.shape[1])
        outputs = self.outputs(scale, squares.reshape(-1, squares.shape[2])).numpy()
        outputs[..., 1:] /= np.array([each.read_temperature() for each in self.networks])[:, None, None]
        mean = outputs.mean(axis=0).reshape(len(squares), side, side, -1)
        return mean - mean.mean(axis=(1, 2), keepdims=True)

    def placed(
        self, outputs: Sequence[np.ndarray], grids: Sequence[Grid], shares: Sequence[np.ndarray]
    ) -> Outputs:
        """Return each scale's `outputs` with all that is needed to pool them."""
        readouts = [readout for network in self.networks if (readout := network.readout)]
        return Outputs(
            grids=grids,
            values=outputs,
            temperatures=[network.read_temperature() for network in self.networks],
            weight=self.weight,
            pooling=self.protocol.pooling.name,
            in_bags=self.protocol.in_bags,
            shifts=[network.shift.tolist() for network in self.networks if network.shift is not None],
            readouts=readouts,
            shares=shares if readouts else (),
        )


def performance_weights(accuracies: Sequence[float], classes: int) -> list[float]:
    """Weight members by how far their balanced validation accuracy lies above chance."""
    leads = np.maximum(np.array(accuracies) - 1 / classes, 0.01)
    return (leads / leads.sum()).tolist()
