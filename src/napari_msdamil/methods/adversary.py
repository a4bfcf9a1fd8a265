"""The attention-weighted domain adversary (MS-DA-MIL, equation 1 and Algorithm 1)."""

import math

import torch
from torch import Tensor, nn


def lambda_at(epoch: int, epochs: int, alpha: float) -> float:
    """λ = 2 / (1 + exp(-10 r)) - 1, with r = α m / M in epoch m of 1..M."""
    return 2 / (1 + math.exp(-10 * alpha * epoch / epochs)) - 1


def beta(weights: Tensor, member: Tensor, *, rescale: bool) -> Tensor:
    """β_i = max_j a_j - a_i within i's bag, held constant; `rescale` divides it by that maximum.

    `weights` and `member` are (bags, n); the result is (n,).
    """
    top = weights.detach().amax(dim=1, keepdim=True)
    return ((top - weights.detach()) / (top if rescale else 1) * member).sum(dim=0)


def reverse_gradient(h: Tensor, betas: Tensor) -> Tensor:
    """Return h, but multiply the gradient that flows back into instance i by -β_i.

    Minimising λ L_d of the result therefore gives θ_d the gradient λ ∂L_d and θ_f the gradient -λ ∂L'_d.
    """
    return h.detach() - betas[:, None].to(h.dtype) * (h - h.detach())


class DomainPredictor(nn.Module):
    """G_d: h (n, Q) -> domain logits. Given each domain's class, it tells apart only those of one class."""

    classes: Tensor | None

    def __init__(self, features: int, width: int, domains: int, classes: list[int] | None = None) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(features, width), nn.ReLU(), nn.Linear(width, domains))
        self.register_buffer("classes", None if classes is None else torch.tensor(classes), persistent=False)

    def forward(self, h: Tensor, domains: Tensor) -> Tensor:
        """Return each instance's domain loss, (n,)."""
        return nn.functional.cross_entropy(self._logits(self.layers(h), domains), domains, reduction="none")

    def confusion(self, h: Tensor, domains: Tensor) -> Tensor:
        """Return each instance's cross-entropy from an even guess, (n,). No gradient reaches θ_d.

        Its minimum is where G_d knows nothing. A reversed gradient has none: it rewards making G_d
        confidently wrong, which leaves more of the domain in the features than no adversary at all.
        """
        held = {name: each.detach() for name, each in self.layers.named_parameters()}
        logits = self._logits(torch.func.functional_call(self.layers, held, (h,)), domains)
        rivals = logits.isfinite()
        return -logits.log_softmax(dim=1).where(rivals, 0).sum(dim=1) / rivals.sum(dim=1)

    def _logits(self, logits: Tensor, domains: Tensor) -> Tensor:
        if self.classes is None:
            return logits.float()
        return logits.float().masked_fill(self.classes != self.classes[domains, None], -torch.inf)
