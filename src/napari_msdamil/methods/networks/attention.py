"""The bag class label predictor G_y (MS-DA-MIL, section 3)."""

import torch
from torch import Tensor, nn


class Predictor(nn.Module):
    """The paper's G_y, as far as it acts on each instance alone: h (n, Q) -> (n, 1 + classes).

    With h' = relu(W h), column 0 is the attention logit wᵀ tanh(V h'), and the others are the class
    layer's output for h'. That layer is affine and attention sums to one, so weighting these outputs
    equals applying it to z = Σ a_i h'_i. A slide can thus be scored piece by piece.
    """

    def __init__(self, features: int, width: int | None, classes: int) -> None:
        super().__init__()
        self.features = features
        self.reduce = nn.Sequential(nn.Linear(features, width), nn.ReLU()) if width else nn.Identity()
        self.V = nn.Linear(width or features, min(width or features, 128), bias=False)
        self.w = nn.Linear(self.V.out_features, 1, bias=False)
        self.classify = nn.Linear(width or features, classes)

    def forward(self, h: Tensor) -> Tensor:
        reduced = self.reduce(h)
        return torch.cat([self.w(torch.tanh(self.V(reduced))), self.classify(reduced)], dim=1).float()
