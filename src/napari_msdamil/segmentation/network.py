"""The starter's own layers: a head on the frozen encoder's tokens, and a decoder that sharpens its edges."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_msdamil.segmentation.masks import CELL

SIDE, TOKEN_PIXELS, TOKEN_CELLS = 224, 14, 3
"""The side of a patch in pixels, and that of a token in pixels and in cells of the mask."""
SCALE = TOKEN_CELLS * CELL / TOKEN_PIXELS
"""The µm/px of the pixels that go in."""
TOKEN_WIDTH, COMPONENTS, WIDTH, EDGE_WIDTH, CLASSES = 1152, 384, 64, 16, 4


class Network(nn.Module):
    """Gives each cell of a patch four logits: glass, tumor, stroma and other tissue."""

    def __init__(self) -> None:
        super().__init__()
        self.components = nn.Linear(TOKEN_WIDTH, COMPONENTS).requires_grad_(False)
        self.entry = nn.Sequential(nn.Dropout2d(0.1), nn.Conv2d(COMPONENTS, WIDTH, 1), nn.GELU())
        self.context = nn.ModuleList(_layer(WIDTH, WIDTH, dilation=each) for each in (1, 2))
        self.coarse = nn.Conv2d(WIDTH, CLASSES + EDGE_WIDTH, 1)
        self.texture = nn.Sequential(_layer(3, EDGE_WIDTH, stride=2), _layer(EDGE_WIDTH, EDGE_WIDTH))
        self.edges = nn.Sequential(_layer(EDGE_WIDTH, EDGE_WIDTH), nn.Conv2d(EDGE_WIDTH, CLASSES, 1))

    def forward(self, components: Tensor, density: Tensor) -> tuple[Tensor, Tensor]:
        """Return the cells' logits, and the head's last map, from which strokes are learnt too.

        `components` are the tokens' principal components, (n, COMPONENTS, h, w), and `density` is the
        `optical_density` of their pixels.
        """
        hidden = self.entry(components)
        for layer in self.context:
            hidden = hidden + layer(hidden)
        coarse = functional.interpolate(self.coarse(hidden), scale_factor=TOKEN_CELLS, mode="bilinear")
        logits, guide = coarse.split([CLASSES, EDGE_WIDTH], dim=1)
        return logits + self.edges(guide + self.texture(density)), hidden


def optical_density(pixels: Tensor) -> Tensor:
    """Turn (n, SIDE, SIDE, 3) uint8 into (n, 3, h, w), with two values to the side of a cell."""
    side = 2 * TOKEN_CELLS * SIDE // TOKEN_PIXELS
    light = functional.interpolate(pixels.permute(0, 3, 1, 2).float(), side, mode="bilinear", antialias=True)
    return -torch.log((light + 16) / 271)


def _layer(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    side = 2 + stride  # an even kernel keeps a halved map centred
    convolution = nn.Conv2d(inputs, outputs, side, stride, dilation, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())
