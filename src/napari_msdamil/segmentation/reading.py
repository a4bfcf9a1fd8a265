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
from napari_msdamil.encoding.accelerate.fused import fold_batch_norm
from napari_msdamil.encoding.device import device_lock, fast_dtype
from napari_msdamil.segmentation.masks import CELL, TOKEN_CELLS, Window
from napari_msdamil.segmentation.network import (
    CLASSES,
    RESNET_STRIDE,
    SCALE,
    SIDE,
    TOKENS,
    Network,
    ResNetDecoder,
    TokenHead,
    for_resnet,
)
from napari_msdamil.segmentation.segmenter import CELL_FEATURES, TOKEN_FEATURES, TOKEN_GROUPS, Segmenter
from napari_msdamil.segmentation.tokens import TokenEncoder
from napari_msdamil.slides.slide import Slide
from napari_msdamil.tissues.patches import VERSION

OVERLAP = 2
"""The tokens over which a patch fades into its neighbour, so that they leave no seam."""
STEP = (TOKENS - OVERLAP) * TOKEN_CELLS
"""The distance between patches, in cells."""
BLOCK = 4 * STEP
RAMP = np.minimum(np.arange(TOKENS) + 0.5, np.arange(TOKENS)[::-1] + 0.5).clip(max=OVERLAP) / OVERLAP
FADE = np.outer(RAMP, RAMP)[..., None].astype(np.float32)
RECENT_PATCHES = 512
"""Neighbouring blocks share patches, so the last of them are kept in memory."""
BATCH = {"cpu": 1, "mps": 8, "cuda": 8}
SMOOTHING, CELL_SMOOTHING, TOKEN_SMOOTHING = 1.0, 0.8, 0.4
"""The standard deviations of the blur of the logits and the cells' features, in cells, and of the tokens'."""
CELL_VALUES = TOKEN_CELLS**2 * (CLASSES + CELL_FEATURES)
"""How many values all the cells of one token have."""


@dataclass(frozen=True)
class Reading:
    """`logits` and `cell_features` are (h, w, n), and `token_features` are (h / 3, w / 3, n)."""

    logits: np.ndarray
    cell_features: np.ndarray
    token_features: np.ndarray


class Reader:
    """Call it from any thread. Patches lie on one grid, so that blocks and their order change nothing."""

    def __init__(self, segmenter: Segmenter, device: torch.device) -> None:
        self._device = device
        self._key = digest("segmenter's reading", VERSION, segmenter.unrefined.fingerprint, device.type)
        with torch.device("meta"):
            self._network = Network(TokenHead(), ResNetDecoder()).eval()
        weights = {name: torch.tensor(values).float() for name, values in segmenter.weights.items()}
        self._network.load_state_dict(weights, assign=True)
        fold_batch_norm(self._network.requires_grad_(False))
        with device_lock(device):
            self._network.to(device).to(memory_format=torch.channels_last)
            self._network.resnet.to(fast_dtype(device))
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
        cells, tokens = torch.from_numpy(packed).split([CELL_VALUES, TOKEN_FEATURES], dim=2)
        cells = functional.pixel_shuffle(cells.float().permute(2, 0, 1), TOKEN_CELLS).permute(1, 2, 0)
        return Reading(cells[..., :CLASSES].numpy(), cells[..., CLASSES:].numpy(), tokens.float().numpy())

    def _block(self, slide: Slide, window: Window, tissue: np.ndarray) -> np.ndarray:
        """Return each token's cells' values and then its own features, as float16; 0 far from tissue."""
        lead = OVERLAP * TOKEN_CELLS
        rows, columns = -(-np.array(tissue.shape) // STEP) * STEP
        corners = [
            (top - lead, left - lead)
            for top in range(0, rows + 1, STEP)
            for left in range(0, columns + 1, STEP)
            if tissue[max(top - lead, 0) : top + STEP, max(left - lead, 0) : left + STEP].any()
        ]
        places = [(top + window[0].start, left + window[1].start) for top, left in corners]
        shape = rows // TOKEN_CELLS + TOKENS, columns // TOKEN_CELLS + TOKENS, CELL_VALUES + TOKEN_FEATURES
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
            with device_lock(self._device):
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
        head, resnet = self._network.head, self._network.resnet
        components = head.components(self._encoder(pixels)).permute(0, 3, 1, 2)
        coarse, hidden = head(components)
        image = for_resnet(torch.from_numpy(pixels).to(self._device))
        sharp, (*_, decoded) = resnet(image.to(fast_dtype(self._device)))
        logits = (coarse + sharp) / 2
        logits[:, TUMOR:] = blurred(logits[:, TUMOR:], SMOOTHING)
        colour, grain = _colour_and_grain(image)
        cells = torch.cat([logits, blurred(torch.cat([colour, grain], dim=1), CELL_SMOOTHING)], dim=1)
        pooled = functional.avg_pool2d(torch.cat([decoded.float(), colour], dim=1), TOKEN_CELLS)
        tokens = torch.cat([components[:, : TOKEN_GROUPS[0]], hidden, pooled], dim=1)
        parts = [functional.pixel_unshuffle(cells, TOKEN_CELLS), blurred(tokens, TOKEN_SMOOTHING)]
        return torch.cat(parts, dim=1).permute(0, 2, 3, 1).half().cpu().numpy()


def _colour_and_grain(image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return each cell's mean optical density, and its standard deviation in red and green."""
    density = -torch.log((image.clamp(0, 255) + 16) / 271)
    mean = functional.avg_pool2d(density, RESNET_STRIDE)
    variance = functional.avg_pool2d(density**2, RESNET_STRIDE) - mean**2
    return mean, variance[:, :2].clamp(min=0).sqrt()


def _moved_inside(slide: Slide, places: list[tuple[int, int]]) -> np.ndarray:
    """Move patches that overhang the image back by whole tokens, so that its edge is read in real context."""
    last = np.ceil(np.divide(slide.extent, TOKEN_CELLS * CELL) - TOKENS).clip(0).astype(int) * TOKEN_CELLS
    return np.clip(places, 0, last)


def blurred(maps: torch.Tensor, deviation: float) -> torch.Tensor:
    reach = round(2 * deviation)
    taps = torch.tensor(cv2.getGaussianKernel(2 * reach + 1, deviation, cv2.CV_32F)).to(maps)
    channels = maps.shape[1]
    return functional.conv2d(maps, (taps @ taps.T).repeat(channels, 1, 1, 1), padding=reach, groups=channels)
