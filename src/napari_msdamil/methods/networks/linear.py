"""G_y of preset fast. Its G_f is one linear layer for each scale, from frozen features to evidence."""

import math

import torch
from torch import Tensor, nn

from napari_msdamil.methods.pooling.readout import Readout

MOST_LOGIT = 6.0


class Probe(nn.Linear):
    """Frozen features, (n, D) -> h, (n, outputs)."""

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features.float())


class EvidenceAttention(nn.Module):
    """h (n, outputs) -> (n, 1 + outputs): the attention logit, then the evidence gain · h + bias.

    Attention over hundreds of features memorises a small cohort, so it reads only d = h - centre. Its logit
    is leanᵀd + telling · |d|, squeezed into ±6. The first term seeks what fills only part of a slide, such as
    a cancer; the second seeks the telling tissue of every class, as with subtypes.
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
        super().__init__()
        shapes = {
            (): ("telling", "gain", "size", "limit"),
            (outputs,): ("centre", "lean", "bias", "large_bias"),
        }
        for shape, names in (*shapes.items(), ((scales + 1,), ("mix", "large_mix"))):
            for name in names:
                self.register_buffer(name, torch.zeros(shape))

    def set(self, **values: object) -> None:
        for name, value in values.items():
            self.get_buffer(name).copy_(torch.as_tensor(value))

    def logits(self, h: Tensor) -> Tensor:
        d = h - self.centre
        return MOST_LOGIT * torch.tanh((d @ self.lean + self.telling * d.norm(dim=1)) / MOST_LOGIT)

    def forward(self, h: Tensor) -> Tensor:
        return torch.cat([self.logits(h)[:, None], self.gain * h + self.bias], dim=1)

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
