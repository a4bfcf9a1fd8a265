"""A model's members, and how their answers are combined."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from napari_msdamil.methods.network import Network
from napari_msdamil.methods.scoring import slide_logits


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

    def probabilities(self, outputs: Sequence[torch.Tensor]) -> np.ndarray:
        """Return the mean over the networks, from each scale's `outputs`."""
        logits = [
            slide_logits(network, [each[i] for each in outputs]) for i, network in enumerate(self.networks)
        ]
        return np.exp(logits).mean(axis=0)

    def heat(self, outputs: torch.Tensor, predicted: int) -> np.ndarray:
        """Return each patch's attention logit or, without attention, its log-odds for the predicted class."""
        if self.networks[0].settings.recipe.pooling == "attention":
            return outputs[..., 0].mean(dim=0).numpy()
        logits = outputs[..., 1:]
        others = logits.index_fill(-1, torch.tensor(predicted), -torch.inf).logsumexp(dim=-1)
        return (logits[..., predicted] - others).mean(dim=0).numpy()


def combine(probabilities: Sequence[np.ndarray], weights: Sequence[float]) -> np.ndarray:
    """ECDEDL, section 2.3: the weighted mean of the members that have an answer."""
    return np.average(probabilities, axis=0, weights=weights)


def performance_weights(accuracies: Sequence[float], classes: int) -> list[float]:
    """Weight members by how far their balanced validation accuracy lies above chance."""
    leads = np.maximum(np.array(accuracies) - 1 / classes, 0.01)
    return (leads / leads.sum()).tolist()
