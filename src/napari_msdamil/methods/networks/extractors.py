"""The papers' G_f: a backbone that is trained on pixels."""

import copy
from typing import Any

import torch
from timm.models import VGG
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from napari_msdamil.encoding.backbones import Backbone
from napari_msdamil.encoding.encoder import Scaling

CHUNK = 25
ROOMY_GPU = 15 * 2**30


class Tuned(nn.Module):
    """Pixels (n, h, w, 3) -> (n, Q) through a backbone, of which the last `stages` (or all) are trained.

    VGG gives its last map flattened, as in the paper; other networks give their pooled vector. With
    `whole_bags` a batch is one slide's, so batch norm keeps its pretrained statistics.
    """

    def __init__(self, backbone: Backbone, size: int, stages: int | None, *, whole_bags: bool) -> None:
        super().__init__()
        source: Any = backbone.network
        self.scaling, self.whole_bags = Scaling(backbone), whole_bags
        is_vgg = isinstance(source, VGG)
        self.network = copy.deepcopy(nn.Sequential(source.features, nn.Flatten()) if is_vgg else source)
        trained = [name for stage in _stages(source, is_vgg)[-(stages or 0) :] for name in stage]
        for name in trained:
            self.network.get_parameter(name.replace("features", "0", 1) if is_vgg else name).requires_grad_()
        self.network.to(memory_format=torch.channels_last)
        for module in self.network.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.register_forward_pre_hook(_channels_first)
        with torch.no_grad():
            self.width = self.eval()(torch.zeros(1, size, size, 3, dtype=torch.uint8)).shape[1]

    def train(self, mode: bool = True) -> "Tuned":
        super().train(mode)
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d) and (self.whole_bags or not module.weight.requires_grad):
                module.eval()
        return self

    def forward(self, pixels: Tensor) -> Tensor:
        if not (self.whole_bags and torch.is_grad_enabled()) or _roomy(pixels.device):
            return self.network(self.scaling(pixels))
        # Recomputing activations chunk by chunk gives the same gradients in a quarter of the memory.
        *chunks, last = self.scaling(pixels).split(CHUNK)
        kept = [checkpoint(self.network, chunk, use_reentrant=False) for chunk in chunks]
        return torch.cat([*kept, self.network(last)])


def _channels_first(module: nn.Module, inputs: tuple[Tensor]) -> tuple[Tensor]:
    """Batch norm's gradients on MPS are wrong for channels-last input (pytorch/pytorch#175189)."""
    return (inputs[0].contiguous(),) if inputs[0].is_mps else inputs


def _roomy(device: torch.device) -> bool:
    if device.type != "cuda":
        return False
    share = torch.cuda.get_per_process_memory_fraction(device)
    return torch.cuda.get_device_properties(device).total_memory * share >= ROOMY_GPU


def _stages(network: nn.Module, is_vgg: bool) -> list[list[str]]:
    """Return the names of each stage's parameters. A stage ends where timm offers a feature map."""
    ends = [each["module"] for each in getattr(network, "feature_info", [])][:-1]
    stages: list[list[str]] = [[]]
    inside = None
    for name, module in network.named_modules():
        if inside and not name.startswith(inside + "."):
            stages.append([])
            inside = None
        inside = name if name in ends else inside
        if not is_vgg or name.startswith("features"):
            stages[-1] += [own for own, _ in module.named_parameters(prefix=name, recurse=False)]
    return [stage for stage in stages if stage]
