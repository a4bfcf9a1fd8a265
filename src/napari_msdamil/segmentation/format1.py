"""Segmenters of format 1, which hold a whole network: three stages of ResNet18 under a top-down decoder.

They give the masks that they always gave. Nothing new is learnt on them.
"""

from collections.abc import Iterator

import cv2
import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_msdamil.core.maps import GLASS, TUMOR
from napari_msdamil.encoding.accelerate.fused import fold_batch_norm
from napari_msdamil.encoding.device import fast_dtype, turn_on
from napari_msdamil.segmentation.masks import CELL, Window, windows
from napari_msdamil.segmentation.reading import blurred
from napari_msdamil.segmentation.refine import added_logits, offset, shares, tempered
from napari_msdamil.segmentation.segmenter import FORMAT_1_GROUPS, Segmenter
from napari_msdamil.slides.slide import Slide

SCALE, STRIDE, WIDTH = 1.0, 4, 64
BLOCK, ALIGN, MARGIN, COARSE = 192, 4, 24, 2
"""In cells: a block, the grid of the network's last stage, a block's context, and the features' grid."""
SMOOTHING, FEATURE_SMOOTHING, SURE_GLASS = 1.5, 0.6, 0.9
LOCAL_FALLOFFS = shares((1.2, 1.0, 1.3, 3.0), FORMAT_1_GROUPS)


class ResNetDecoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.backbone = timm.create_model("resnet18", features_only=True, out_indices=(1, 2, 3))
        self.lateral = nn.ModuleList(_unit(channels, 1) for channels in FORMAT_1_GROUPS[:3])
        self.merge = nn.ModuleList(_unit(WIDTH, 3) for _ in range(2))
        self.head = nn.Conv2d(WIDTH, 4, 1)

    def forward(self, pixels: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Return the logits and each stage's map, at strides 4, 4, 8 and 16."""
        stages = self.backbone((pixels - 114) / 58)
        merged = self.lateral[-1](stages[-1])
        for index in (1, 0):
            merged = self.merge[index](self.lateral[index](stages[index]) + _enlarge(merged, stages[index]))
        return self.head(merged), stages


class Format1Runner:
    """As `Runner`."""

    def __init__(self, segmenter: Segmenter, slide: Slide, tissue: np.ndarray, device: torch.device) -> None:
        self._segmenter = segmenter
        self._slide = slide
        self._tissue = tissue
        self._device = device
        with torch.device("meta"):
            network = ResNetDecoder().eval()
        weights = {name: torch.tensor(values).float() for name, values in segmenter.weights.items()}
        network.load_state_dict(weights, assign=True)
        fold_batch_norm(network.requires_grad_(False))
        self._network = network.to(device, fast_dtype(device)).to(memory_format=torch.channels_last)
        self._offset = offset(list(segmenter.learnt.values()))

    def windows(self) -> Iterator[Window]:
        return windows(self._tissue, BLOCK, ALIGN)

    def classes(self, window: Window) -> np.ndarray:
        with turn_on(self._device), torch.inference_mode():
            return self._classes(window)

    def _classes(self, window: Window) -> np.ndarray:
        corner = np.array([span.start - MARGIN for span in window])
        pixels = self._pixels(window, corner)
        every_logit, stages = self._network(pixels)
        every_logit = every_logit[0].float().permute(1, 2, 0).cpu()
        glass = every_logit.softmax(2)[..., GLASS].numpy() > SURE_GLASS
        logits = cv2.GaussianBlur(every_logit[..., TUMOR:].contiguous().numpy(), (0, 0), SMOOTHING)
        if self._segmenter.correction is not None:
            features = _features(pixels, stages)
            added = added_logits(self._segmenter, self._slide, features, corner, COARSE, LOCAL_FALLOFFS)
            logits = tempered(logits + self._offset) + cv2.resize(added, None, fx=COARSE, fy=COARSE)
        classes = np.where(glass, GLASS, TUMOR + logits.argmax(axis=2))
        rows, columns = self._tissue[window].shape
        return classes[MARGIN : MARGIN + rows, MARGIN : MARGIN + columns].astype(np.uint8)

    def _pixels(self, window: Window, corner: np.ndarray) -> Tensor:
        height, width = (-((span.start - span.stop) // ALIGN) * ALIGN + 2 * MARGIN for span in window)
        top, left = (corner * CELL).tolist()
        read = torch.from_numpy(self._slide.read((top, left), (height * STRIDE, width * STRIDE), SCALE))
        return read[None].to(self._device).permute(0, 3, 1, 2).to(fast_dtype(self._device))


def _features(pixels: Tensor, stages: list[Tensor]) -> Tensor:
    """Return the stages and the colour as one map, (h, w, channels)."""
    fine, middle, coarse = stages
    density = -torch.log((functional.avg_pool2d(pixels, STRIDE * COARSE).float() + 1) / 256)
    parts = [functional.avg_pool2d(fine, COARSE), middle, _enlarge(coarse, middle), density]
    features = torch.cat([each.float() for each in parts], dim=1)
    return blurred(features, FEATURE_SMOOTHING)[0].permute(1, 2, 0)


def _enlarge(values: Tensor, like: Tensor) -> Tensor:
    return functional.interpolate(values, like.shape[-2:], mode="bilinear")


def _unit(channels: int, kernel: int) -> nn.Sequential:
    convolution = nn.Conv2d(channels, WIDTH, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(WIDTH), nn.ReLU(inplace=True))
