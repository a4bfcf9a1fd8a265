"""The loss of one training step. One backward pass of it gives all three gradients of Algorithm 1."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from napari_msdamil.methods.adversary import DomainPredictor, beta, reverse_gradient
from napari_msdamil.methods.attention import attention
from napari_msdamil.methods.network import Network


@dataclass(frozen=True)
class Batch:
    """Bags laid end to end. `inputs[s]` is their instances at scale s; `bag_of` is each instance's bag."""

    inputs: Sequence[np.ndarray]
    bag_of: np.ndarray
    labels: np.ndarray
    domains: np.ndarray
    weights: np.ndarray


def step_loss(
    network: Network, batch: Batch, adversary: DomainPredictor | None = None, lam: float = 0.0
) -> tuple[Tensor, Tensor]:
    """Return L_bag, and the sum whose gradient updates θ_y, θ_d and θ_f as Algorithm 1 does."""
    settings = network.settings
    bag_of, labels, domains, weights = (
        torch.from_numpy(each).to(network.device)
        for each in (batch.bag_of, batch.labels, batch.domains, batch.weights)
    )
    member = bag_of == torch.arange(len(labels), device=network.device)[:, None]
    within_bag = member / member.sum(dim=1, keepdim=True)
    with network.autocast():
        h = torch.cat([network.extract(scale, inputs) for scale, inputs in enumerate(batch.inputs)])
        outputs = network.predictor(h)
    if settings.recipe.pooling != "attention":  # each patch takes its slide's label
        losses = within_bag @ nn.functional.cross_entropy(outputs[:, 1:], labels[bag_of], reduction="none")
        return ((losses * weights).mean(),) * 2
    a = attention(outputs, member)
    bag_loss = (nn.functional.cross_entropy(a @ outputs[:, 1:], labels, reduction="none") * weights).mean()
    if adversary is None:
        return bag_loss, bag_loss
    with network.autocast():
        reversed_h = reverse_gradient(h, beta(a, member, rescale=not settings.reads_pixels))
        domain_losses = adversary(reversed_h, domains[bag_of])
    return bag_loss, bag_loss + lam * (within_bag @ domain_losses).mean()
