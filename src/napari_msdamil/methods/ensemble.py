"""A model's members, and their weights."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from napari_msdamil.methods.networks.network import Network
from napari_msdamil.methods.outputs import Outputs
from napari_msdamil.tissues.grid import Grid


@dataclass(frozen=True, eq=False)
class Member:
    """The networks that see one view of the tissue, one for each fold kept, and the α that each took."""

    view: str
    weight: float
    networks: Sequence[Network]
    alphas: Sequence[float]

    def outputs(self, scale: int, inputs: np.ndarray) -> torch.Tensor:
        """Return (networks, n, 1 + classes)."""
        return torch.stack([network.outputs(scale, inputs) for network in self.networks])

    def placed(self, outputs: Sequence[torch.Tensor], grids: Sequence[Grid]) -> Outputs:
        """Return each scale's `outputs` with all that is needed to pool them."""
        settings = self.networks[0].settings
        return Outputs(
            grids=grids,
            values=[each.float().numpy() for each in outputs],
            temperatures=[float(network.temperature) for network in self.networks],
            weight=self.weight,
            pooling=settings.recipe.pooling,
            in_bags=settings.reads_pixels,
        )


def performance_weights(accuracies: Sequence[float], classes: int) -> list[float]:
    """Weight members by how far their balanced validation accuracy lies above chance."""
    leads = np.maximum(np.array(accuracies) - 1 / classes, 0.01)
    return (leads / leads.sum()).tolist()
