"""Torch's private oneDNN operators, which do a layer and its activation in one pass. Only here are they used.

They may change with any release of torch. The encoder then runs plainly, and test_tuned_path.py fails.
"""

import torch
from torch import Tensor, nn

TOKENS = 800
"""About as many as a batch has."""
operators = torch.ops.mkldnn


def has_onednn() -> bool:
    return torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")


def dense_is_faster() -> bool:
    """With only AVX2, torch's own linear layers and attention are the faster by a fifth."""
    return has_onednn() and torch.backends.cpu.get_cpu_capability() == "AVX512"


class Kernel:
    """A convolution with its weights laid out once, for inputs of about this `shape`."""

    def __init__(self, conv: nn.Conv2d, weight: Tensor, bias: Tensor, shape: torch.Size) -> None:
        self._geometry = conv.padding, conv.stride, conv.dilation, conv.groups
        self._weight = operators._reorder_convolution_weight(weight, *self._geometry, shape)
        self._bias = bias
        self._narrow_bias = bias.to(weight.dtype)

    def convolve(self, x: Tensor, *, relu: bool) -> Tensor:
        after = "relu" if relu else "none"
        return operators._convolution_pointwise(x, self._weight, self._bias, *self._geometry, after, [], "")

    def add_relu(self, x: Tensor, shortcut: Tensor) -> Tensor:
        convolution = x, self._weight, self._narrow_bias, *self._geometry
        return operators._convolution_pointwise_.binary(shortcut, *convolution, "add", None, "relu", [], None)


class Dense(nn.Module):
    """A linear layer with its weights laid out once and, if asked, GELU in the same pass."""

    def __init__(self, linear: nn.Linear, *, gelu: bool = False) -> None:
        super().__init__()
        self._weight = operators._reorder_linear_weight(linear.weight, TOKENS)
        self._bias = linear.bias
        self._after: tuple[str, list[float], str] = ("gelu", [], "none") if gelu else ("none", [], "")

    def forward(self, x: Tensor) -> Tensor:
        return operators._linear_pointwise(x, self._weight, self._bias, *self._after)
