"""The ridge head's G_f, one linear layer for each scale, and its G_y, attention on their evidence."""

import math

import torch
from torch import Tensor, nn

from napari_msdamil.methods.pooling.readout import Readout

MOST_LOGIT = 8.0
RANK = 32
OUTLIER_SLOPE = 12.0
"""The attention logit's fall for each unit by which a patch's log squared distance exceeds the usual."""


class Computed(nn.Module):
    """A module whose numbers are computed, and not learnt by gradients."""

    def __init__(self, **shapes: tuple[int, ...]) -> None:
        super().__init__()
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape))

    def set(self, **values: object) -> None:
        for name, value in values.items():
            self.get_buffer(name).copy_(torch.as_tensor(value))


class Probe(Computed):
    """Frozen features, (n, D) -> (n, outputs + 1): the evidence h, and then the outlier penalty.

    The penalty is 0 up to the `usual` distance from the training patches, and at most 8. A distance counts
    standardised features in full, less what `axes` take off along the directions in which they vary most.
    """

    weight: Tensor
    bias: Tensor
    mean: Tensor
    units: Tensor
    axes: Tensor
    usual: Tensor

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__(
            weight=(width, outputs),
            bias=(outputs,),
            mean=(width,),
            units=(width,),
            axes=(width, RANK),
            usual=(),
        )

    def distances(self, features: Tensor) -> Tensor:
        """Return the log of each patch's squared Mahalanobis distance from the training patches."""
        standard = (features - self.mean).mul_(self.units)
        squares = standard.norm(dim=1) ** 2 - (standard @ self.axes).norm(dim=1) ** 2
        return squares.clamp(min=1e-9).log()

    def penalties(self, distances: Tensor) -> Tensor:
        return bounded(OUTLIER_SLOPE * (distances - self.usual).relu())

    def forward(self, features: Tensor) -> Tensor:
        features = features.float()
        penalties = self.penalties(self.distances(features))
        return torch.cat([features @ self.weight + self.bias, penalties[:, None]], dim=1)


class EvidenceAttention(Computed):
    """What a `Probe` gives -> (n, outputs + 2): the attention logit, gain · h + bias, and the penalty.

    Attention over hundreds of features memorises a small cohort, so it reads only the evidence h. Its logit
    is directionᵀh + magnitude · |h|, bounded to ±8, less the penalty. The first term seeks what fills only
    part of a slide, such as a cancer. The second seeks what is typical of any class, as with subtypes.
    """

    direction: Tensor
    magnitude: Tensor
    gain: Tensor
    bias: Tensor
    mix: Tensor
    fallback_mix: Tensor
    fallback_bias: Tensor
    limit: Tensor

    def __init__(self, scales: int, outputs: int) -> None:
        super().__init__(
            **dict.fromkeys(("magnitude", "gain", "limit"), ()),
            **dict.fromkeys(("direction", "bias", "fallback_bias"), (outputs,)),
            **dict.fromkeys(("mix", "fallback_mix"), (scales + 1,)),
        )

    def logits(self, h: Tensor) -> Tensor:
        return bounded(h @ self.direction + self.magnitude * h.norm(dim=-1))

    def forward(self, probed: Tensor) -> Tensor:
        h, penalties = probed[:, :-1], probed[:, -1:]
        return torch.cat([self.logits(h)[:, None] - penalties, self.gain * h + self.bias, penalties], dim=1)

    @property
    def readout(self) -> Readout:
        mix, fallback_mix, bias = (
            each.tolist() for each in (self.mix, self.fallback_mix, self.fallback_bias)
        )
        return Readout(mix, fallback_mix, bias, finite(self.limit))


def bounded(logits: Tensor) -> Tensor:
    return MOST_LOGIT * torch.tanh(logits / MOST_LOGIT)


def finite(limit: Tensor) -> float | None:
    return float(limit) if math.isfinite(limit) else None
