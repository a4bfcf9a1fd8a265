"""The loss of one training step. One backward pass of it gives all three gradients of Algorithm 1."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from napari_msdamil.methods.learning import Learning
from napari_msdamil.methods.networks.adversary import DomainPredictor, beta, reverse_gradient
from napari_msdamil.methods.networks.network import Network
from napari_msdamil.methods.pooling.attention import attention
from napari_msdamil.methods.pooling.base import Pooling, mean_within
from napari_msdamil.methods.training.bags import Bag


@dataclass(frozen=True)
class Objective:
    """Equation 1: L_bag, and λ times the loss of an adversary. `domains` has the index of each of its own.

    With `log_priors`, (strata, domains), the adversary is told each slide's class, and so finds only what
    tells domains apart within a class. Its β are then divided by their mean, since the paper's are too small
    to have an effect.
    """

    pooling: Pooling
    learning: Learning
    adversary: DomainPredictor | None = None
    domains: Mapping[str, int] = field(default_factory=dict)
    log_priors: Tensor | None = None
    lam: float = 0.0

    def losses(
        self, network: Network, bags: Sequence[Bag], inputs: list[np.ndarray], weights: np.ndarray
    ) -> tuple[Tensor, Tensor]:
        """Return L_bag, and the sum whose gradient updates θ_y, θ_d and θ_f. `inputs` are `read_bags`'s."""
        sizes = np.array([[len(rows) for rows in bag.rows] for bag in bags])
        bag_of, targets, domains, shares = (
            torch.as_tensor(each, device=network.device)
            for each in (
                np.concatenate([np.arange(len(bags)).repeat(at_scale) for at_scale in sizes.T]),
                np.array([bag.example.target for bag in bags]),
                [self.domains.get(bag.example.domain, 0) for bag in bags],
                np.asarray(weights, np.float32),
            )
        )
        member = bag_of == torch.arange(len(bags), device=network.device)[:, None]
        with network.autocast():
            h = torch.cat([network.extract(scale, each) for scale, each in enumerate(inputs)])
            outputs = network.predictor(h)
        bag_loss = (self.pooling.bag_losses(outputs, member, targets, self.learning.loss) * shares).mean()
        if self.adversary is None:
            return bag_loss, bag_loss
        betas = beta(attention(outputs, member), member)
        priors: Tensor | float = 0.0
        if self.log_priors is not None:
            betas = betas / mean_within(member, betas).mean().clamp(min=1e-9)
            priors = self.log_priors[[bag.example.stratum for bag in bags]][bag_of]
        with network.autocast():
            domain_losses = self.adversary(reverse_gradient(h, betas), domains[bag_of], priors)
        return bag_loss, bag_loss + self.lam * mean_within(member, domain_losses).mean()


def read_bags(bags: Sequence[Bag]) -> list[np.ndarray]:
    """Return, for each scale, the bags' instances laid end to end."""
    return [np.concatenate([bag.read(scale) for bag in bags]) for scale in range(len(bags[0].rows))]
