"""The networks of preset fast in models of format 1. They can answer, and are never trained."""

import torch
from torch import Tensor, nn

from napari_msdamil.methods.networks.network import Network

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
        leaning = gain * e @ self.lean[:, None]
        free = gain * e.abs().sum(dim=1, keepdim=True) + learnt
        return torch.cat([leaning + (1 - self.lean.abs().max()) * free, logits + self.bag_bias], dim=1)


def format1_network(width: int, scales: int, classes: int) -> Network:
    return Network([Adapter(width) for _ in range(scales)], EvidencePredictor(classes))
