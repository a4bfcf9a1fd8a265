"""A segmenter on a device: windows of a slide to classes, or to the features that strokes are learnt from."""

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_msdamil.core.maps import GLASS, TUMOR
from napari_msdamil.encoding.accelerate.fused import fold_batch_norm
from napari_msdamil.encoding.device import fast_dtype
from napari_msdamil.segmentation.masks import ALIGN, CELL, Window
from napari_msdamil.segmentation.network import SCALE, STRIDE, Network, enlarge
from napari_msdamil.segmentation.refine import REACH, offset, similarity, tempered
from napari_msdamil.segmentation.segmenter import FEATURES, Segmenter
from napari_msdamil.slides.slide import Slide

MARGIN = 24
"""The cells of context around a window. Pixels further away hardly count, so blocks leave no seams."""
SMOOTHING = 1.5
"""The standard deviation, in cells, of the blur of the logits."""
SURE_GLASS = 0.9
"""Within tissue only clear lumens and gaps are glass, so that loose stroma is not riddled with holes."""
COARSE, FEATURE_SMOOTHING = 2, 0.6
"""Features are on a grid of this many cells, and blurred by this many of its steps."""


class Runner:
    """Its methods may be called from any thread."""

    def __init__(self, segmenter: Segmenter, device: torch.device) -> None:
        self._device, self._dtype = device, fast_dtype(device)
        with torch.device("meta"):
            network = Network().eval()
        weights = {name: torch.tensor(values).float() for name, values in segmenter.weights.items()}
        network.load_state_dict(weights, assign=True)
        network.requires_grad_(False)
        fold_batch_norm(network)
        self._network = network.to(device, self._dtype).to(memory_format=torch.channels_last)
        self._segmenter, lessons = segmenter, [each for _, each in sorted(segmenter.lessons.items())]
        self._offset = offset(lessons) if lessons else np.zeros(3)

    @torch.inference_mode()
    def classes(self, slide: Slide, window: Window) -> np.ndarray:
        """Return each cell's class. Strokes change which tissue a cell is, never whether it is glass."""
        pixels, (merged, *stages) = self._maps(slide, window)
        glass, logits = self._glass_and_logits(merged)
        if self._segmenter.correction is not None:
            added = self._correction(slide, window, _features(pixels, stages))
            logits = tempered(logits + self._offset) + cv2.resize(added, None, fx=COARSE, fy=COARSE)
        classes = np.where(glass, GLASS, TUMOR + logits.argmax(axis=2))
        rows, columns = (slice(MARGIN, MARGIN + span.stop - span.start) for span in window)
        return classes[rows, columns].astype(np.uint8)

    @torch.inference_mode()
    def describe(self, slide: Slide, window: Window, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the features and the network's logits at cells, (n, 2) rows and columns in the window."""
        pixels, (merged, *stages) = self._maps(slide, window)
        places = cells - _corner(window)
        grid = torch.tensor(2 * (places + 0.5) / merged.shape[-2:] - 1).float().flip(1).to(self._device)
        features = functional.grid_sample(_features(pixels, stages), grid[None, None], align_corners=False)
        return features[0, :, 0].T.half().cpu().numpy(), self._glass_and_logits(merged)[1][tuple(places.T)]

    def _maps(self, slide: Slide, window: Window) -> tuple[Tensor, list[Tensor]]:
        top, left = (each * CELL for each in _corner(window))
        height, width = (-((span.start - span.stop) // ALIGN) * ALIGN + 2 * MARGIN for span in window)
        read = torch.from_numpy(slide.read((top, left), (height * STRIDE, width * STRIDE), SCALE))
        pixels = read[None].to(self._device).permute(0, 3, 1, 2).to(self._dtype)
        return pixels, self._network.features(pixels)

    def _glass_and_logits(self, merged: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """Return where the network sees glass, and its blurred (h, w, 3) logits of the kinds of tissue."""
        logits = self._network.head(merged)[0].float()
        tissue = logits[TUMOR:].permute(1, 2, 0).contiguous().cpu().numpy()
        glass = (logits.softmax(0)[GLASS] > SURE_GLASS).cpu().numpy()
        return glass, cv2.GaussianBlur(tissue, (0, 0), SMOOTHING)

    def _correction(self, slide: Slide, window: Window, features: Tensor) -> np.ndarray:
        """Return what the strokes add to the logits, on the grid of the features. The margin gets nothing."""
        edge = MARGIN // COARSE - 1
        inner = features[0, :, edge:-edge, edge:-edge].permute(1, 2, 0)
        flat, linear = inner.flatten(0, 1), torch.tensor(self._segmenter.correction).to(features)
        added = flat @ linear[:, :-1].T + linear[:, -1]
        lesson = self._segmenter.lessons.get(self._segmenter.key_of(slide))
        if lesson and _distance(lesson.cells[lesson.labels > 0], window) < 7 * REACH:
            cells = (np.argwhere(np.ones(inner.shape[:2])) + edge + 0.5) * COARSE - 0.5 + _corner(window)
            weights = torch.tensor(lesson.local_weights).to(flat)
            added += similarity(lesson, flat, torch.tensor(cells).to(flat)) @ weights
        return np.pad(added.unflatten(0, inner.shape[:2]).cpu().numpy(), ((edge, edge), (edge, edge), (0, 0)))


def _corner(window: Window) -> list[int]:
    """Return the row and column of the first cell that is read for a window."""
    return [span.start - MARGIN for span in window]


def _distance(cells: np.ndarray, window: Window) -> float:
    nearest = cells.clip([span.start for span in window], [span.stop for span in window])
    return np.linalg.norm(cells - nearest, axis=1).min()


def _features(pixels: Tensor, stages: list[Tensor]) -> Tensor:
    """Return the stages and the colour as one map. The decoder's is left out: it holds the same errors."""
    fine, middle, coarse = stages
    density = -torch.log((functional.avg_pool2d(pixels, STRIDE * COARSE).float() + 1) / 256)
    parts = [functional.avg_pool2d(fine, COARSE), middle, enlarge(coarse, middle), density]
    taps = torch.tensor(cv2.getGaussianKernel(3, FEATURE_SMOOTHING)).to(density)
    features = torch.cat([each.float() for each in parts], dim=1)
    return functional.conv2d(features, (taps @ taps.T).repeat(FEATURES, 1, 1, 1), padding=1, groups=FEATURES)
