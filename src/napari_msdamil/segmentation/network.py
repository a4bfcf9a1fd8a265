"""The starter's two members: a head on the encoder's tokens tells tissues apart, a ResNet finds edges."""

import timm
from torch import Tensor, nn
from torch.nn import functional

from napari_msdamil.segmentation.masks import CELL, TOKEN_CELLS

SIDE, TOKEN_PIXELS = 224, 14
"""The side of a patch and that of a token, in pixels."""
SCALE = TOKEN_CELLS * CELL / TOKEN_PIXELS
"""The µm/px of the pixels that go in."""
TOKENS = SIDE // TOKEN_PIXELS
TOKEN_WIDTH, COMPONENTS, HEAD_WIDTH, CLASSES = 1152, 384, 96, 4
RESNET, STAGES, DECODER_WIDTH = "resnet18.tv_in1k", (64, 128, 256), 64
RESNET_SCALE, RESNET_STRIDE = 1.0, 4


class TokenHead(nn.Module):
    """Gives each cell of a patch four logits: glass, tumor, stroma and other tissue."""

    def __init__(self) -> None:
        super().__init__()
        self.components = nn.Linear(TOKEN_WIDTH, COMPONENTS).requires_grad_(False)
        self.entry = nn.Sequential(nn.Dropout2d(0.2), nn.Conv2d(COMPONENTS, HEAD_WIDTH, 1), nn.GELU())
        self.context = nn.ModuleList(_unit(HEAD_WIDTH, HEAD_WIDTH, 3, dilation) for dilation in (1, 2))
        self.logits = nn.Conv2d(HEAD_WIDTH, CLASSES, 1)

    def forward(self, components: Tensor) -> tuple[Tensor, Tensor]:
        """Turn the tokens' principal components, (n, COMPONENTS, h, w), into logits and the last map."""
        hidden = self.entry(components)
        for layer in self.context:
            hidden = hidden + layer(hidden)
        return functional.interpolate(self.logits(hidden), scale_factor=TOKEN_CELLS, mode="bilinear"), hidden


class ResNetDecoder(nn.Module):
    """Three stages of ResNet18 under a top-down decoder. It is the whole of a segmenter of format 1."""

    def __init__(self, *, pretrained: bool = False) -> None:
        super().__init__()
        self.backbone = timm.create_model(RESNET, pretrained, features_only=True, out_indices=(1, 2, 3))
        self.lateral = nn.ModuleList(_unit(channels, DECODER_WIDTH, 1) for channels in STAGES)
        self.merge = nn.ModuleList(_unit(DECODER_WIDTH, DECODER_WIDTH, 3) for _ in STAGES[1:])
        self.head = nn.Conv2d(DECODER_WIDTH, CLASSES, 1)

    def forward(self, pixels: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Return the logits, and the maps of each stage and of the decoder, at strides 4, 8, 16 and 4."""
        stages = self.backbone((pixels - 114) / 58)
        merged = self.lateral[-1](stages[-1])
        for index in (1, 0):
            merged = self.merge[index](self.lateral[index](stages[index]) + enlarge(merged, stages[index]))
        return self.head(merged), [*stages, merged]


class Network(nn.Module):
    """The members are trained apart, so that they make different errors."""

    def __init__(self, head: TokenHead, resnet: ResNetDecoder) -> None:
        super().__init__()
        self.head = head
        self.resnet = resnet


def for_resnet(pixels: Tensor) -> Tensor:
    """Turn (n, SIDE, SIDE, 3) uint8 into (n, 3, h, w) float32 at RESNET_SCALE."""
    side = TOKENS * TOKEN_CELLS * RESNET_STRIDE
    return functional.interpolate(pixels.permute(0, 3, 1, 2).float(), side, mode="bicubic")


def enlarge(values: Tensor, like: Tensor) -> Tensor:
    return functional.interpolate(values, like.shape[-2:], mode="bilinear")


def _unit(inputs: int, outputs: int, kernel: int, dilation: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, 1, kernel // 2 * dilation, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))
