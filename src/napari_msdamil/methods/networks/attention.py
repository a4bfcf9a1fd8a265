"""The bag class label predictor G_y (MS-DA-MIL, section 3)."""

import torch
from torch import Tensor, nn

KAPPA = 0.5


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


class EvidencePredictor(nn.Module):
    """G_y for frozen features, with the same outputs: attention reads an instance's class logits e, not h'.

    Attention over hundreds of features memorises a small cohort and lands anywhere. Here, with e centred
    and held constant, its logit is g leanᵀe + (1 - max|lean|) (g Σ|e| + wᵀ tanh(V [e, κ|e|])), where the
    gain g is learnt and at least 1. The first part seeks a class that fills only part of its slides, such
    as a cancer; the second seeks the telling tissue of every class, as with subtypes. `lean` is set before
    training, and `bag_bias` moves the bags' threshold away from the instances'.
    """

    lean: Tensor

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.features = features
        self.V, self.w = nn.Linear(2 * classes, 32, bias=False), nn.Linear(32, 1, bias=False)
        self.V.weight.data /= 2
        self.w.weight.data.zero_()
        self.register_buffer("lean", torch.zeros(classes))
        self.gain, self.bag_bias = nn.Parameter(-torch.ones(())), nn.Parameter(torch.zeros(classes))
        self.classify = nn.Linear(features, classes)

    def forward(self, h: Tensor) -> Tensor:
        logits = self.classify(h)
        e = (logits - logits.mean(dim=1, keepdim=True)).detach()
        gain, learnt = 1 + self.gain.exp(), self.w(torch.tanh(self.V(torch.cat([e, KAPPA * e.abs()], dim=1))))
        leaning, free = gain * e @ self.lean[:, None], gain * e.abs().sum(dim=1, keepdim=True) + learnt
        return torch.cat([leaning + (1 - self.lean.abs().max()) * free, logits + self.bag_bias], dim=1)
