"""Segmenters of format 1, which hold a whole network: three stages of ResNet18 under a top-down decoder.

They give the masks that they always gave. Nothing new is learnt on them.
"""

from collections.abc import Iterator

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_msdamil.core.maps import GLASS, TUMOR
from napari_msdamil.encoding.accelerate.fused import fold_batch_norm
from napari_msdamil.encoding.device import device_lock, fast_dtype
from napari_msdamil.segmentation.correction import Correction
from napari_msdamil.segmentation.masks import CELL, Window, windows
from napari_msdamil.segmentation.network import RESNET_SCALE, RESNET_STRIDE, ResNetDecoder, enlarge
from napari_msdamil.segmentation.reading import blurred
from napari_msdamil.segmentation.segmenter import Segmenter
from napari_msdamil.segmentation.teaching import tempered
from napari_msdamil.slides.slide import Slide

BLOCK, ALIGN, MARGIN, COARSE = 192, 4, 24, 2
"""In cells: a block, the grid of the network's last stage, a block's context, and the features' grid."""
SMOOTHING, FEATURE_SMOOTHING, SURE_GLASS = 1.5, 0.6, 0.9


class Format1Runner:
    """As `Runner`."""

    def __init__(self, segmenter: Segmenter, slide: Slide, tissue: np.ndarray, device: torch.device) -> None:
        self._slide = slide
        self._tissue = tissue
        self._device = device
        with torch.device("meta"):
            network = ResNetDecoder().eval()
        weights = {name: torch.tensor(values).float() for name, values in segmenter.weights.items()}
        network.load_state_dict(weights, assign=True)
        fold_batch_norm(network.requires_grad_(False))
        self._network = network.to(device, fast_dtype(device)).to(memory_format=torch.channels_last)
        self._correction = Correction(segmenter, slide) if "correction" in segmenter.correction else None

    def windows(self) -> Iterator[Window]:
        return windows(self._tissue, BLOCK, ALIGN)

    def classes(self, window: Window) -> np.ndarray:
        with device_lock(self._device), torch.inference_mode():
            return self._classes(window)

    def finished(self, classes: np.ndarray, window: Window) -> np.ndarray:
        return classes

    def _classes(self, window: Window) -> np.ndarray:
        corner = np.array([span.start - MARGIN for span in window])
        pixels = self._pixels(window, corner)
        every_logit, stages = self._network(pixels)
        every_logit = every_logit[0].float().permute(1, 2, 0).cpu()
        glass = every_logit.softmax(2)[..., GLASS].numpy() > SURE_GLASS
        logits = cv2.GaussianBlur(every_logit[..., TUMOR:].contiguous().numpy(), (0, 0), SMOOTHING)
        if correction := self._correction:
            added = correction.added(_features(pixels, stages).cpu().numpy(), corner, COARSE)
            logits = tempered(logits + correction.offset) + cv2.resize(added, None, fx=COARSE, fy=COARSE)
        classes = np.where(glass, GLASS, TUMOR + logits.argmax(axis=2))
        rows, columns = self._tissue[window].shape
        return (
            classes[MARGIN : MARGIN + rows, MARGIN : MARGIN + columns].astype(np.uint8) * self._tissue[window]
        )

    def _pixels(self, window: Window, corner: np.ndarray) -> Tensor:
        height, width = (-((span.start - span.stop) // ALIGN) * ALIGN + 2 * MARGIN for span in window)
        top, left = (corner * CELL).tolist()
        shape = height * RESNET_STRIDE, width * RESNET_STRIDE
        read = torch.from_numpy(self._slide.read((top, left), shape, RESNET_SCALE))
        return read[None].to(self._device).permute(0, 3, 1, 2).to(fast_dtype(self._device))


def _features(pixels: Tensor, stages: list[Tensor]) -> Tensor:
    """Return the stages and the colour as one map, (h, w, channels)."""
    fine, middle, coarse, _ = stages
    density = -torch.log((functional.avg_pool2d(pixels, RESNET_STRIDE * COARSE).float() + 1) / 256)
    parts = [functional.avg_pool2d(fine, COARSE), middle, enlarge(coarse, middle), density]
    features = torch.cat([each.float() for each in parts], dim=1)
    return blurred(features, FEATURE_SMOOTHING)[0].permute(1, 2, 0)
