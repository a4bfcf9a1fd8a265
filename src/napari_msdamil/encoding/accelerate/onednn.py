"""Torch's private oneDNN operators, which do a layer and its activation in one pass. Only here are they used.

They may change with any release of torch. The encoder then runs plainly, and test_tuned_path.py fails.
"""

import torch
from torch import Tensor, nn

TOKENS = 800
"""About as many as a batch has."""
POINT = [0, 0], [1, 1], [1, 1], 1
"""The padding, stride, dilation and groups of a 1x1 convolution."""
operators = torch.ops.mkldnn


def has_onednn() -> bool:
    return torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")


def has_avx512() -> bool:
    return torch.backends.cpu.get_cpu_capability() == "AVX512"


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


class Pointwise(nn.Module):
    """As `Dense`, but as a 1x1 convolution over the tokens. With only AVX2, that is a fifth faster."""

    def __init__(self, linear: nn.Linear, *, gelu: bool = False) -> None:
        super().__init__()
        self._linear = linear
        self._after: tuple[str, list[float], str] = ("gelu", [], "none") if gelu else ("none", [], "")
        self._laid_out: dict[int, Tensor] = {}

    def forward(self, x: Tensor) -> Tensor:
        column = x.reshape(1, -1, 1, x.shape[-1]).permute(0, 3, 1, 2)
        weight = self._laid_out.get(tokens := column.shape[2])
        if weight is None:  # the best layout depends on their number, and a wrong one is redone at each call
            weight = operators._reorder_convolution_weight(
                self._linear.weight[..., None, None], *POINT, column.shape
            )
            self._laid_out = {tokens: weight}
        output = operators._convolution_pointwise(column, weight, self._linear.bias, *POINT, *self._after)
        return output.permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)
