"""What the starter's network makes of a block of a slide, before any strokes: logits, and features."""

import threading
from collections import OrderedDict
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch.nn import functional

from napari_msdamil.cache import arrays
from napari_msdamil.core.keys import digest
from napari_msdamil.core.maps import TUMOR
from napari_msdamil.encoding.device import turn_on
from napari_msdamil.segmentation.masks import CELL, Window
from napari_msdamil.segmentation.network import (
    CLASSES,
    SCALE,
    SIDE,
    TOKEN_CELLS,
    TOKEN_PIXELS,
    Network,
    optical_density,
)
from napari_msdamil.segmentation.segmenter import FEATURE_GROUPS, FEATURES, Segmenter
from napari_msdamil.segmentation.tokens import TokenEncoder
from napari_msdamil.slides.slide import Slide
from napari_msdamil.tissues.patches import VERSION

TOKENS, OVERLAP = SIDE // TOKEN_PIXELS, 4
"""The side of a patch, and the tokens over which it fades into its neighbour, so that they leave no seam."""
STEP = (TOKENS - OVERLAP) * TOKEN_CELLS
"""The distance between patches, in cells."""
BLOCK = 4 * STEP
RAMP = np.minimum(np.arange(TOKENS) + 0.5, np.arange(TOKENS)[::-1] + 0.5).clip(max=OVERLAP) / OVERLAP
FADE = np.outer(RAMP, RAMP)[..., None].astype(np.float32)
RECENT_PATCHES = 512
"""Neighbouring blocks share patches, so the last of them are kept in memory."""
BATCH = {"cpu": 1, "mps": 8, "cuda": 8}
SMOOTHING, FEATURE_SMOOTHING = 1.0, 0.6
"""The standard deviations of the blur of the logits, in cells, and of the features, in tokens."""
TOKEN_LOGITS = TOKEN_CELLS**2 * CLASSES


@dataclass(frozen=True)
class Reading:
    """Each cell's `logits`, (h, w, 4), and each token's `features`, (h / 3, w / 3, FEATURES)."""

    logits: np.ndarray
    features: np.ndarray


class Reader:
    """Call it from any thread. Patches lie on one grid, so that blocks and their order change nothing."""

    def __init__(self, segmenter: Segmenter, device: torch.device) -> None:
        self._device = device
        self._key = digest("segmenter's reading", VERSION, segmenter.unrefined.fingerprint, device.type)
        with torch.device("meta"):
            self._network = Network().eval()
        weights = {name: torch.tensor(values).float() for name, values in segmenter.weights.items()}
        self._network.load_state_dict(weights, assign=True)
        with turn_on(device):
            self._network.to(device)
            self._encoder = TokenEncoder(device)
        self._recent: OrderedDict[tuple[str, tuple[int, int]], np.ndarray] = OrderedDict()
        self._lock = threading.Lock()

    def __call__(self, slide: Slide, window: Window, tissue: np.ndarray, *, keep: bool) -> Reading:
        """Read the patches of `window` that hold `tissue`. With `keep`, the cache spares the next reading."""
        key = digest(self._key, slide.key, window, tissue[window])
        packed = arrays.load(key)
        if packed is None:
            packed = self._block(slide, window, tissue[window])
            if keep:
                arrays.store(key, packed)
        logits, features = torch.from_numpy(packed).float().split([TOKEN_LOGITS, FEATURES], dim=2)
        logits = functional.pixel_shuffle(logits.permute(2, 0, 1), TOKEN_CELLS).permute(1, 2, 0)
        return Reading(logits.numpy(), features.contiguous().numpy())

    def _block(self, slide: Slide, window: Window, tissue: np.ndarray) -> np.ndarray:
        """Return each token's logits and features in one float16 array; 0 far from tissue."""
        lead = OVERLAP * TOKEN_CELLS
        rows, columns = -(-np.array(tissue.shape) // STEP) * STEP
        corners = [
            (top - lead, left - lead)
            for top in range(0, rows + 1, STEP)
            for left in range(0, columns + 1, STEP)
            if tissue[max(top - lead, 0) : top + STEP, max(left - lead, 0) : left + STEP].any()
        ]
        places = [(top + window[0].start, left + window[1].start) for top, left in corners]
        shape = rows // TOKEN_CELLS + TOKENS, columns // TOKEN_CELLS + TOKENS, TOKEN_LOGITS + FEATURES
        total = np.zeros(shape, np.float32)
        for corner, patch in zip(corners, self._patches(slide, places), strict=True):
            top, left = np.add(corner, lead) // TOKEN_CELLS
            total[top : top + TOKENS, left : left + TOKENS] += FADE * patch
        return total[OVERLAP : OVERLAP - TOKENS, OVERLAP : OVERLAP - TOKENS].astype(np.float16)

    def _patches(self, slide: Slide, places: list[tuple[int, int]]) -> list[np.ndarray]:
        """Torch's rounding depends on a batch's size, so each batch is filled up to the same."""
        key = slide.key
        with self._lock:
            patches = {place: self._recent[key, place] for place in places if (key, place) in self._recent}
        missing = [place for place in places if place not in patches]
        size = BATCH[self._device.type]
        for start in range(0, len(missing), size):
            batch = missing[start : start + size]
            moved = _moved_inside(slide, batch)
            pixels = np.resize(slide.read_many(moved * CELL, (SIDE, SIDE), SCALE), (size, SIDE, SIDE, 3))
            with turn_on(self._device):
                encoded = self._encode(pixels)
            for place, shift, patch in zip(batch, (moved - batch) // TOKEN_CELLS, encoded, strict=False):
                patches[place] = np.roll(patch, shift, axis=(0, 1))  # what wraps around lies off the image
        with self._lock:
            self._recent.update(((key, place), patches[place]) for place in missing)
            while len(self._recent) > RECENT_PATCHES:
                self._recent.popitem(last=False)
        return [patches[place] for place in places]

    @torch.inference_mode()
    def _encode(self, pixels: np.ndarray) -> np.ndarray:
        components = self._network.components(self._encoder(pixels)).permute(0, 3, 1, 2)
        density = optical_density(torch.from_numpy(pixels)).to(self._device)
        logits, hidden = self._network(components, density)
        logits[:, TUMOR:] = blurred(logits[:, TUMOR:], SMOOTHING)
        colour = functional.avg_pool2d(density, 2 * TOKEN_CELLS)
        features = torch.cat([components[:, : FEATURE_GROUPS[0]], hidden, colour], dim=1)
        parts = [functional.pixel_unshuffle(logits, TOKEN_CELLS), blurred(features, FEATURE_SMOOTHING)]
        return torch.cat(parts, dim=1).permute(0, 2, 3, 1).half().cpu().numpy()


def _moved_inside(slide: Slide, places: list[tuple[int, int]]) -> np.ndarray:
    """Move patches that overhang the image back by whole tokens, so that its edge is read in real context."""
    last = np.ceil(np.divide(slide.extent, TOKEN_CELLS * CELL) - TOKENS).clip(0).astype(int) * TOKEN_CELLS
    return np.clip(places, 0, last)


def blurred(maps: torch.Tensor, deviation: float) -> torch.Tensor:
    reach = round(2 * deviation)
    taps = torch.tensor(cv2.getGaussianKernel(2 * reach + 1, deviation, cv2.CV_32F)).to(maps)
    channels = maps.shape[1]
    return functional.conv2d(maps, (taps @ taps.T).repeat(channels, 1, 1, 1), padding=reach, groups=channels)
