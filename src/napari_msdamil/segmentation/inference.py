"""A segmenter on a device: windows of a slide to classes, or to the features that strokes are learnt from."""

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_msdamil.core.maps import GLASS, TUMOR
from napari_msdamil.encoding.device import fast_dtype
from napari_msdamil.encoding.encoder import fold_batch_norm
from napari_msdamil.segmentation.masks import ALIGN, CELL, Window
from napari_msdamil.segmentation.network import FEATURES, SCALE, STRIDE, Network, enlarge
from napari_msdamil.segmentation.segmenter import Segmenter
from napari_msdamil.slides.slide import Slide

MARGIN = 24
"""The cells of context around a window. Pixels further away hardly count, so blocks leave no seams."""
SMOOTHING = 1.5
"""The standard deviation, in cells, of the blur of the logits."""
SURE_GLASS = 0.9
"""Within tissue only clear lumens and gaps are glass, so that loose stroma is not riddled with holes."""


class Runner:
    """Its methods may be called from any thread."""

    def __init__(self, segmenter: Segmenter, device: torch.device) -> None:
        self._device, self._dtype = device, fast_dtype(device)
        with torch.device("meta"):
            network = Network().eval()
        weights = {name: torch.tensor(values).float() for name, values in segmenter.weights.items()}
        network.load_state_dict(weights, assign=True)
        network.requires_grad_(False)
        self.head = weights["head.weight"][TUMOR:, :, 0, 0].numpy(), weights["head.bias"][TUMOR:].numpy()
        fold_batch_norm(network)
        self._network = network.to(device, self._dtype).to(memory_format=torch.channels_last)
        self._correction = (
            None if segmenter.correction is None else torch.tensor(segmenter.correction).float()
        )

    @torch.inference_mode()
    def classes(self, slide: Slide, window: Window) -> np.ndarray:
        """Return each cell's class. Strokes change which tissue a cell is, never whether it is glass."""
        maps = self._maps(slide, window)
        logits = self._network.head(maps[0]).float()
        glass = (logits[0].softmax(0)[GLASS] > SURE_GLASS).cpu().numpy()
        tissue = (logits[:, TUMOR:] + self._corrections(maps))[0].permute(1, 2, 0).contiguous().cpu().numpy()
        classes = np.where(glass, GLASS, TUMOR + cv2.GaussianBlur(tissue, (0, 0), SMOOTHING).argmax(axis=2))
        rows, columns = (slice(MARGIN, MARGIN + span.stop - span.start) for span in window)
        return classes[rows, columns].astype(np.uint8)

    @torch.inference_mode()
    def features(self, slide: Slide, window: Window, cells: np.ndarray) -> np.ndarray:
        """Return (n, 512) features at cells, (n, 2) rows and columns of the mask that lie in the window."""
        maps = self._maps(slide, window)
        middles = cells - [span.start - MARGIN for span in window] + 0.5
        grid = torch.tensor(2 * middles / maps[0].shape[-2:] - 1).float().flip(1)[None, None].to(self._device)
        sampled = [
            functional.grid_sample(each.float(), grid, align_corners=False)[0, :, 0].T for each in maps
        ]
        return torch.cat(sampled, dim=1).half().cpu().numpy()

    def _maps(self, slide: Slide, window: Window) -> list[Tensor]:
        top, left = ((span.start - MARGIN) * CELL for span in window)
        height, width = (-((span.start - span.stop) // ALIGN) * ALIGN + 2 * MARGIN for span in window)
        pixels = torch.from_numpy(slide.read((top, left), (height * STRIDE, width * STRIDE), SCALE))
        return self._network.features(pixels[None].to(self._device).permute(0, 3, 1, 2).to(self._dtype))

    def _corrections(self, maps: list[Tensor]) -> Tensor | float:
        """A linear map commutes with enlarging, so each stage is corrected at its own, coarser stride."""
        if self._correction is None:
            return 0.0
        *parts, total = self._correction.to(self._device)[..., None, None].split([*FEATURES, 1], dim=1)
        total = total.transpose(0, 1)
        for weights, values in zip(parts, maps, strict=True):
            total = total + enlarge(functional.conv2d(values.float(), weights), maps[0])
        return total
