"""The heads in models of formats 1 and 2. They can answer, and are never trained."""

from collections.abc import Collection

import torch
from torch import Tensor, nn

from napari_msdamil.methods.heads.ridge.layers import Computed, Probe, bounded, finite
from napari_msdamil.methods.networks.network import Network
from napari_msdamil.methods.pooling.readout import FORMAT_2_TEMPERATURES, Readout

WIDTH = 64


def signed_sqrt(features: Tensor) -> Tensor:
    return features.abs().sqrt().copysign(features)


class Adapter(nn.Module):
    """Frozen features, (n, D) -> (n, 64)."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("deviation", torch.ones(features))
        self.layer = nn.Linear(features, WIDTH)

    def forward(self, features: Tensor) -> Tensor:
        return self.layer((signed_sqrt(features).float() - self.mean) / self.deviation).relu()


class EvidencePredictor(nn.Module):
    """h (n, 64) -> (n, 1 + classes). Attention reads the centred class logits e."""

    lean: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.V = nn.Linear(2 * classes, 32, bias=False)
        self.w = nn.Linear(32, 1, bias=False)
        self.register_buffer("lean", torch.zeros(classes))
        self.gain = nn.Parameter(torch.zeros(()))
        self.bag_bias = nn.Parameter(torch.zeros(classes))
        self.classify = nn.Linear(WIDTH, classes)

    def forward(self, h: Tensor) -> Tensor:
        logits = self.classify(h)
        e = logits - logits.mean(dim=1, keepdim=True)
        gain = 1 + self.gain.exp()
        learnt = self.w(torch.tanh(self.V(torch.cat([e, e.abs() / 2], dim=1))))
        directed = gain * e @ self.lean[:, None]
        free = gain * e.abs().sum(dim=1, keepdim=True) + learnt
        return torch.cat([directed + (1 - self.lean.abs().max()) * free, logits + self.bag_bias], dim=1)


class Format2Attention(Computed):
    """What a `Probe` gives -> (n, 1 + outputs). The buffers have the names that are stored.

    `lean` and `telling` are the direction and the magnitude of `EvidenceAttention`.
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
            **dict.fromkeys(("mix", "large_mix"), (scales + len(FORMAT_2_TEMPERATURES),)),
        )

    def forward(self, probed: Tensor) -> Tensor:
        h = probed[:, :-1]
        centred = h - self.centre
        logits = bounded(centred @ self.lean + self.telling * centred.norm(dim=-1)) - probed[:, -1]
        return torch.cat([logits[:, None], self.gain * h + self.bias], dim=1)

    @property
    def readout(self) -> Readout:
        mix, large_mix, large_bias = (each.tolist() for each in (self.mix, self.large_mix, self.large_bias))
        return Readout(mix, large_mix, large_bias, finite(self.limit), float(self.size))


class Format2Ridge(Network):
    name = "ridge"


def former_head(names: Collection[str], width: int, scales: int, outputs: int) -> Network | None:
    """Return a blank head of format 1 or 2, if the stored weights have the `names` of one."""
    if "predictor.bag_bias" in names:
        return Network([Adapter(width) for _ in range(scales)], EvidencePredictor(outputs))
    if "predictor.large_mix" in names:
        return Format2Ridge([Probe(width, outputs) for _ in range(scales)], Format2Attention(scales, outputs))
    return None
