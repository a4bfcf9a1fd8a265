"""G_y of preset fast. Its G_f is one linear layer for each scale, from frozen features to evidence."""

import math

import torch
from torch import Tensor, nn

from napari_msdamil.methods.pooling.readout import FIRMNESS, Readout

MOST_LOGIT = 8.0
RANK = 32
CAUTION = 12.0
"""The attention logit's fall for each unit by which a patch's log squared distance exceeds the usual."""


class _Fitted(nn.Module):
    """A module whose numbers are computed, and not learnt by gradients."""

    def __init__(self, **shapes: tuple[int, ...]) -> None:
        super().__init__()
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape))

    def set(self, **values: object) -> None:
        for name, value in values.items():
            self.get_buffer(name).copy_(torch.as_tensor(value))


class Probe(_Fitted):
    """Frozen features, (n, D) -> (n, outputs + 1): h, and then how strange the patch is.

    Strangeness is 0 up to the `usual` distance from the training patches, and at most 8. A distance counts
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

    def strangeness(self, distances: Tensor) -> Tensor:
        return _squeezed(CAUTION * (distances - self.usual).relu())

    def forward(self, features: Tensor) -> Tensor:
        features = features.float()
        strangeness = self.strangeness(self.distances(features))
        return torch.cat([features @ self.weight + self.bias, strangeness[:, None]], dim=1)


class EvidenceAttention(_Fitted):
    """What a `Probe` gives -> (n, 1 + outputs): the attention logit, then the evidence gain · h + bias.

    Attention over hundreds of features memorises a small cohort, so it reads only d = h - centre. Its logit
    is leanᵀd + telling · |d|, squeezed into ±8. The first term seeks what fills only part of a slide, such as
    a cancer; the second seeks the telling tissue of every class, as with subtypes. The patch's strangeness is
    taken off, since h is only a guess for tissue that training never showed.
    """

    centre: Tensor
    lean: Tensor
    telling: Tensor
    gain: Tensor
    bias: Tensor
    mix: Tensor
    large_mix: Tensor
    large_bias: Tensor
    size: Tensor
    limit: Tensor

    def __init__(self, scales: int, outputs: int) -> None:
        super().__init__(
            **dict.fromkeys(("telling", "gain", "size", "limit"), ()),
            **dict.fromkeys(("centre", "lean", "bias", "large_bias"), (outputs,)),
            **dict.fromkeys(("mix", "large_mix"), (scales + len(FIRMNESS),)),
        )

    def logits(self, h: Tensor) -> Tensor:
        d = h - self.centre
        return _squeezed(d @ self.lean + self.telling * d.norm(dim=-1))

    def forward(self, probed: Tensor) -> Tensor:
        h = probed[:, :-1]
        logits = self.logits(h) - probed[:, -1]
        return torch.cat([logits[:, None], self.gain * h + self.bias], dim=1)

    @property
    def readout(self) -> Readout:
        limit = float(self.limit)
        return Readout(
            mix=self.mix.tolist(),
            large_mix=self.large_mix.tolist(),
            large_bias=self.large_bias.tolist(),
            size=float(self.size),
            limit=limit if math.isfinite(limit) else None,
        )


def _squeezed(logits: Tensor) -> Tensor:
    return MOST_LOGIT * torch.tanh(logits / MOST_LOGIT)
