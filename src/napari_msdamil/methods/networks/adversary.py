"""The attention-weighted domain adversary (MS-DA-MIL, equation 1 and Algorithm 1)."""

import math

from torch import Tensor, nn


def lambda_at(epoch: int, epochs: int, alpha: float) -> float:
    """λ = 2 / (1 + exp(-10 r)) - 1, with r = α m / M in epoch m of 1..M."""
    return 2 / (1 + math.exp(-10 * alpha * epoch / epochs)) - 1


def beta(weights: Tensor, member: Tensor) -> Tensor:
    """β_i = max_j a_j - a_i within i's bag, held constant.

    `weights` and `member` are (bags, n); the result is (n,).
    """
    top = weights.detach().amax(dim=1, keepdim=True)
    return ((top - weights.detach()) * member).sum(dim=0)


def reverse_gradient(h: Tensor, betas: Tensor) -> Tensor:
    """Return h, but multiply the gradient that flows back into instance i by -β_i.

    Minimising λ L_d of the result therefore gives θ_d the gradient λ ∂L_d and θ_f the gradient -λ ∂L'_d.
    """
    return h.detach() - betas[:, None].to(h.dtype) * (h - h.detach())


class DomainPredictor(nn.Module):
    """G_d: h (n, Q) -> domain logits."""

    def __init__(self, features: int, width: int, domains: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(features, width), nn.ReLU(), nn.Linear(width, domains))

    def forward(self, h: Tensor, domains: Tensor, log_priors: Tensor | float = 0.0) -> Tensor:
        """Return each instance's domain loss, (n,)."""
        return nn.functional.cross_entropy(self.layers(h).float() + log_priors, domains, reduction="none")
