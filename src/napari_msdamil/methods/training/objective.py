"""The loss of one training step. One backward pass of it gives all three gradients of Algorithm 1."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from napari_msdamil.methods.networks.adversary import DomainPredictor, beta, reverse_gradient
from napari_msdamil.methods.networks.attention import EvidencePredictor, attention
from napari_msdamil.methods.networks.network import Network

INSTANCES, CONFUSION, Q = 4.0, 150.0, 0.7
"""On frozen features: the weights of the instances' class loss and of confusion, and q of `forgiving`."""
cross_entropy = partial(nn.functional.cross_entropy, reduction="none")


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
        loss = (within_bag @ cross_entropy(outputs[:, 1:], labels[bag_of]) * weights).mean()
        return loss, loss
    a = attention(outputs, member)
    total = bag_loss = (cross_entropy(a @ outputs[:, 1:], labels) * weights).mean()
    if isinstance(network.predictor, EvidencePredictor):
        instance_losses = forgiving(cross_entropy(network.predictor.classify(h), labels[bag_of]))
        total = total + INSTANCES * (within_bag @ instance_losses * weights).mean()
    if adversary is None:
        return bag_loss, total
    betas, own = beta(a, member, rescale=not settings.reads_pixels), domains[bag_of]
    with network.autocast():
        if settings.reads_pixels:
            domain_losses = adversary(reverse_gradient(h, betas), own)
        else:
            domain_losses = adversary(h.detach(), own) + CONFUSION * betas * adversary.confusion(h, own)
    return bag_loss, total + lam * (within_bag @ domain_losses).mean()


def forgiving(losses: Tensor) -> Tensor:
    """Return (1 - p^q) / q from -log p: the generalised cross-entropy, which is bounded.

    Many patches do not show their slide's diagnosis, and plain cross-entropy would memorise them.
    """
    return -torch.expm1(-Q * losses) / Q
