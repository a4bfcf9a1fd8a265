"""Plain ResNets, VGGs and ViTs rebuilt from kernels that do a layer and its activation in one pass.

These are the oneDNN and cuDNN operators that torch.compile would choose, without its compiler or its wait.
"""

from itertools import pairwise
from typing import Any

import torch
from timm.layers import GELU, Mlp
from timm.models import VGG, ResNet
from timm.models.resnet import BasicBlock, Bottleneck
from timm.models.vision_transformer import Attention
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from napari_msdamil.encoding.accelerate.onednn import Dense, Kernel, has_onednn

PLAIN = {nn.Conv2d, nn.BatchNorm2d, nn.ReLU, nn.MaxPool2d, nn.AdaptiveAvgPool2d}
IDLE = {nn.Identity, nn.Dropout, nn.Flatten}


class CudnnKernel:
    """What `onednn.Kernel` is for the CPU."""

    def __init__(self, conv: Any, weight: Tensor, bias: Tensor, shape: torch.Size) -> None:
        self._weight = weight
        self._rest = bias.to(weight.dtype), conv.stride, conv.padding, conv.dilation, conv.groups

    def convolve(self, x: Tensor, *, relu: bool) -> Tensor:
        return (torch.cudnn_convolution_relu if relu else torch.conv2d)(x, self._weight, *self._rest)

    def add_relu(self, x: Tensor, shortcut: Tensor) -> Tensor:
        return torch.cudnn_convolution_add_relu(x, self._weight, shortcut, 1, *self._rest)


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
        kernel = CudnnKernel if device.type == "cuda" else Kernel
        weight = weight.to(device, memory_format=torch.channels_last)
        self._kernel = kernel(conv, weight, bias.to(device), example.shape)
        self._dtype = dtype
        self._relu = relu

    def forward(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        if shortcut is None:
            return self._kernel.convolve(x.to(self._dtype), relu=self._relu)
        return self._kernel.add_relu(x.to(self._dtype), shortcut.to(self._dtype))


class Residual(nn.Module):
    """A ResNet block whose convolutions are fused."""

    def __init__(self, block: BasicBlock | Bottleneck) -> None:
        super().__init__()
        *inner, last = (each for each in block.children() if isinstance(each, Convolution))
        self.inner = nn.Sequential(*inner)
        self.last = last
        self.shortcut = block.downsample or nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.last(self.inner(x), self.shortcut(x))


def pack_transformer(network: nn.Module) -> None:
    """Give the attention and MLPs of a transformer or ConvNeXt oneDNN's kernels, in place."""
    modules: list[Any] = list(network.modules())
    for each in modules:
        kind = type(each)
        if kind is Attention:
            each.fused_attn = False  # torch's own kernel multiplies with MKL, at a third of the speed on AMD
        elif kind is Mlp and type(each.fc2) is nn.Linear and _is_exact_gelu(each.act):
            each.fc1 = Dense(each.fc1, gelu=True)
            each.act = nn.Identity()
        for name, layer in list(each.named_children()):
            if type(layer) is nn.Linear:
                setattr(each, name, Dense(layer))


def _is_exact_gelu(activation: nn.Module) -> bool:
    return type(activation) in (GELU, nn.GELU) and getattr(activation, "approximate", "none") == "none"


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
