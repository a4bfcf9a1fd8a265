"""The attention-weighted domain adversary (MS-DA-MIL, equation 1 and Algorithm 1)."""

import math
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

MOST_RIVALS = 256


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
    """G_d: h (n, Q) -> domain logits. Given each domain's class, it tells apart only those of one class.

    It then also takes at most 256 domains a step beside the batch's own, so that a step's cost is bounded.
    """

    classes: Tensor | None

    def __init__(self, features: int, width: int, domains: int, classes: list[int] | None = None) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(features, width), nn.ReLU(), nn.Linear(width, domains))
        self.register_buffer("classes", None if classes is None else torch.tensor(classes), persistent=False)
        self._random = np.random.default_rng(int(torch.randint(2**31, ())))

    def forward(self, h: Tensor, domains: Tensor) -> Tensor:
        """Return each instance's domain loss, (n,)."""
        return nn.functional.cross_entropy(*self._logits(h, domains, self.parameters()), reduction="none")

    def confusion(self, h: Tensor, domains: Tensor) -> Tensor:
        """Return each instance's cross-entropy from an even guess, (n,). No gradient reaches θ_d.

        Its minimum is where G_d knows nothing. A reversed gradient has none: it rewards making G_d
        confidently wrong, which leaves more of the domain in the features than no adversary at all.
        """
        logits, _ = self._logits(h, domains, (each.detach() for each in self.parameters()))
        rivals = logits.isfinite()
        return -logits.log_softmax(dim=1).where(rivals, 0).sum(dim=1) / rivals.sum(dim=1)

    def _logits(self, h: Tensor, domains: Tensor, theta: Iterable[Tensor]) -> tuple[Tensor, Tensor]:
        """Return the logits, and the column of each instance's own domain."""
        first, first_bias, last, last_bias = theta
        hidden, classes = nn.functional.linear(h, first, first_bias).relu(), self.classes
        if classes is None:
            return nn.functional.linear(hidden, last, last_bias).float(), domains
        drawn = self._random.choice(len(classes), min(len(classes), MOST_RIVALS), replace=False)
        rivals = torch.cat([domains, domains.new_tensor(drawn)]).unique()
        logits = nn.functional.linear(hidden, last[rivals], last_bias[rivals]).float()
        other_class = classes[rivals] != classes[domains, None]
        return logits.masked_fill(other_class, -torch.inf), torch.searchsorted(rivals, domains)
