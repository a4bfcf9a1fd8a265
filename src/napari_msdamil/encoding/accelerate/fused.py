"""Plain ResNets, VGGs and ViTs rebuilt from kernels that do a layer and its activation in one pass.

These are the oneDNN and cuDNN operators that torch.compile would choose, without its compiler or its wait.
"""

from itertools import pairwise
from typing import Any

import torch
from timm.layers import Mlp
from timm.models import VGG, ResNet
from timm.models.resnet import BasicBlock, Bottleneck
from timm.models.vision_transformer import Attention
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

PLAIN = {nn.Conv2d, nn.BatchNorm2d, nn.ReLU, nn.MaxPool2d, nn.AdaptiveAvgPool2d}
IDLE = {nn.Identity, nn.Dropout, nn.Flatten}
ROWS = 800
"""About as many tokens as a batch has."""


class Convolution(nn.Module):
    """relu(conv(x) + shortcut), in place of the shortcut. `example` is a typical input batch.

    The bias takes back what rounding the weights changes on that input. Early layers see large, nearly
    constant inputs, and without this most of bfloat16's error arises there.
    """

    def __init__(
        self, conv: Any, example: Tensor, device: torch.device, dtype: torch.dtype, *, relu: bool
    ) -> None:
        super().__init__()
        weight = conv.weight.to(dtype)
        means = example.mean((0, 2, 3)).view(conv.groups, -1).repeat_interleave(len(weight) // conv.groups, 0)
        lost = conv.weight.sum((2, 3)) - weight.sum((2, 3), dtype=torch.float32)
        bias = (lost * means).sum(1) + (0 if conv.bias is None else conv.bias)
        self._weight, self._bias = weight.to(device, memory_format=torch.channels_last), bias.to(device)
        self._narrow_bias, self._dtype, self._relu = self._bias.to(dtype), dtype, relu
        if device.type == "cuda":
            self._geometry = conv.stride, conv.padding, conv.dilation, conv.groups
        else:
            self._geometry = conv.padding, conv.stride, conv.dilation, conv.groups
            reorder = torch.ops.mkldnn._reorder_convolution_weight
            self._weight = reorder(self._weight, *self._geometry, example.shape)

    def forward(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        x, weight, bias = x.to(self._dtype), self._weight, self._narrow_bias
        if shortcut is not None:
            shortcut = shortcut.to(self._dtype)
            if x.is_cuda:
                return torch.cudnn_convolution_add_relu(x, weight, shortcut, 1, bias, *self._geometry)
            add = torch.ops.mkldnn._convolution_pointwise_.binary
            return add(shortcut, x, weight, bias, *self._geometry, "add", None, "relu", [], None)
        if x.is_cuda:
            convolve: Any = torch.cudnn_convolution_relu if self._relu else torch.conv2d
            return convolve(x, weight, bias, *self._geometry)
        after = "relu" if self._relu else "none"
        return torch.ops.mkldnn._convolution_pointwise(x, weight, self._bias, *self._geometry, after, [], "")


class Residual(nn.Module):
    """A ResNet block whose convolutions are fused."""

    def __init__(self, block: BasicBlock | Bottleneck) -> None:
        super().__init__()
        *inner, last = (each for each in block.children() if isinstance(each, Convolution))
        self.inner, self.last, self.shortcut = nn.Sequential(*inner), last, block.downsample or nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.last(self.inner(x), self.shortcut(x))


class Dense(nn.Module):
    """A linear layer for oneDNN, with its weights laid out once and, if asked, GELU in the same pass."""

    def __init__(self, linear: nn.Linear, *, gelu: bool = False) -> None:
        super().__init__()
        self._weight, self._bias = torch.ops.mkldnn._reorder_linear_weight(linear.weight, ROWS), linear.bias
        self._after: tuple[str, list[float], str] = ("gelu", [], "none") if gelu else ("none", [], "")

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, self._weight, self._bias, *self._after)


def pack_transformer(network: nn.Module) -> None:
    """Give the attention and MLP of each block oneDNN's kernels, in place."""
    modules: list[Any] = list(network.modules())
    for each in modules:
        kind = type(each)
        if kind is Attention:
            each.qkv, each.proj = Dense(each.qkv), Dense(each.proj)
            each.fused_attn = False  # torch's own kernel multiplies with MKL, at a third of the speed on AMD
        elif kind is Mlp and type(each.act) is nn.GELU and each.act.approximate == "none":
            each.fc1, each.act, each.fc2 = Dense(each.fc1, gelu=True), nn.Identity(), Dense(each.fc2)


def has_onednn() -> bool:
    return torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")


def can_fuse(network: nn.Module, device: torch.device) -> bool:
    leaves = {type(each) for each in network.modules() if next(each.children(), None) is None}
    has_kernels = {"cpu": has_onednn(), "cuda": torch.version.cuda is not None}.get(device.type, False)
    return has_kernels and isinstance(network, ResNet | VGG) and leaves <= PLAIN | IDLE


def fuse(network: Any, image: Tensor, batch: int, device: torch.device, dtype: torch.dtype) -> nn.Module:
    """Rebuild a float32 network in place, for batches of this size that look like `image`, (1, 3, h, w)."""
    inputs = _inputs(fold_batch_norm(network), image)
    exact = _sensitive(network) if dtype == torch.bfloat16 else []
    for parent in list(network.modules()):
        active = [(name, each) for name, each in parent.named_children() if type(each) not in IDLE]
        for (name, conv), (next_name, after) in pairwise([*active, ("", None)]):
            if type(conv) is nn.Conv2d:
                example, relu = inputs[conv].expand(batch, -1, -1, -1), type(after) is nn.ReLU
                own = torch.float32 if conv in exact else dtype
                setattr(parent, name, Convolution(conv, example, device, own, relu=relu))
                if relu:
                    setattr(parent, next_name, nn.Identity())
    for name, block in list(network.named_modules()):
        if isinstance(block, BasicBlock | Bottleneck):
            network.set_submodule(name, Residual(block))
    return network


def fold_batch_norm(network: nn.Module) -> nn.Module:
    """Merge each batch norm into the convolution listed before it, in place. It must also run after it."""
    for parent in list(network.modules()):
        for (name, first), (next_name, second) in pairwise(list(parent.named_children())):
            if type(first) is nn.Conv2d and type(second) is nn.BatchNorm2d:
                setattr(parent, name, fuse_conv_bn_eval(first, second))
                setattr(parent, next_name, nn.Identity())
    return network


def _inputs(network: nn.Module, image: Tensor) -> dict[nn.Module, Tensor]:
    inputs: dict[nn.Module, Tensor] = {}
    for each in network.modules():
        if type(each) is nn.Conv2d:
            each.register_forward_pre_hook(lambda conv, given: inputs.update({conv: given[0]}))
    with torch.no_grad():
        network(image)
    return inputs


def _sensitive(network: nn.Module) -> list[nn.Module]:
    """Return a ResNet's cheap first layers, where bfloat16 would lose faint texture on a large offset."""
    if not isinstance(network, ResNet):
        return []
    narrow = isinstance(network.get_submodule("layer1.0"), Bottleneck)
    return [*network.conv1.modules(), *(network.get_submodule("layer1").modules() if narrow else ())]
