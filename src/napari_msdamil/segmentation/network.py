"""The segmenter's network: the first three stages of ResNet18 under a light top-down decoder."""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

SCALE = 1.0
"""The µm/px of the pixels that go in."""
STRIDE = 4
CLASSES = 4
STAGES, WIDTH = (64, 128, 256), 64
BACKBONE = "resnet18.tv_in1k"


class Network(nn.Module):
    """Pixels (n, 3, h, w) in 0..255 -> logits (n, 4, h/4, w/4) of glass, tumor, stroma and other tissue.

    No layer pools over the whole image, so a cell's answer depends only on the pixels around it.
    """

    def __init__(self, *, pretrained: bool = False) -> None:
        super().__init__()
        self.backbone = timm.create_model(
            BACKBONE, pretrained=pretrained, features_only=True, out_indices=(1, 2, 3)
        )
        self.lateral = nn.ModuleList(_unit(channels, 1) for channels in STAGES)
        self.merge = nn.ModuleList(_unit(WIDTH, 3) for _ in STAGES[1:])
        self.head = nn.Conv2d(WIDTH, CLASSES, 1)

    def features(self, pixels: Tensor) -> list[Tensor]:
        """Return the decoder's map and each stage's, at strides 4, 4, 8 and 16."""
        stages = self.backbone((pixels - 114) / 58)
        merged = self.lateral[-1](stages[-1])
        for index in (1, 0):
            merged = self.merge[index](self.lateral[index](stages[index]) + enlarge(merged, stages[index]))
        return [merged, *stages]

    def forward(self, pixels: Tensor) -> Tensor:
        return self.head(self.features(pixels)[0])


def enlarge(values: Tensor, like: Tensor) -> Tensor:
    with torch.autocast(values.device.type, enabled=False):
        return functional.interpolate(values, like.shape[-2:], mode="bilinear")


def _unit(channels: int, kernel: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(channels, WIDTH, kernel, padding=kernel // 2, bias=False),
        nn.BatchNorm2d(WIDTH),
        nn.ReLU(inplace=True),
    )
