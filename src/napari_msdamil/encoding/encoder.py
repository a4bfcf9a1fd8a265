"""The frozen part of an encoder: pixels to one pooled vector a patch, as fast as the device allows."""

import copy
import threading
from contextlib import nullcontext
from functools import lru_cache
from itertools import pairwise
from time import perf_counter

import cv2
import numpy as np
import torch
from timm.models import ResNet
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.keys import digest
from napari_msdamil.encoding.backbones import Backbone
from napari_msdamil.encoding.cache import remembered
from napari_msdamil.encoding.device import fast_dtype

BATCH = {"cpu": 4, "mps": 32, "cuda": 128}
LEAST_COSINE = 0.995


class Scaling(nn.Module):
    """(n, h, w, 3) uint8 to the (n, 3, h, w) floats, channels last, that a backbone was trained on."""

    gain: torch.Tensor
    offset: torch.Tensor

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        mean, deviation = torch.tensor(backbone.mean), torch.tensor(backbone.deviation)
        self.register_buffer("gain", 1 / (255 * deviation), persistent=False)
        self.register_buffer("offset", -mean / deviation, persistent=False)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        width = pixels.shape[2]  # whole rows vectorise; runs of three values do not
        rows = torch.addcmul(self.offset.repeat(width), pixels.flatten(2).float(), self.gain.repeat(width))
        return rows.view(pixels.shape).permute(0, 3, 1, 2)


class Encoder:
    """Call it on uint8 patches from any thread. `stage` reads an earlier stage in place of the last."""

    def __init__(
        self, backbone: Backbone, size: int, stage: int | None, device: torch.device, dtype: torch.dtype
    ) -> None:
        self.device, self.dtype, self.batch = device, dtype, BATCH[device.type]
        self.key = digest(backbone.hash, size, stage, device.type, str(dtype))
        self._scaling, self._stage = Scaling(backbone).to(device), stage
        if stage is not None and not 0 <= stage < len(getattr(backbone.network, "feature_info", ())):
            raise InputError(f"The encoder {backbone.name} has no stage {stage}.")
        network = copy.deepcopy(backbone.network)
        self._network = (fold_batch_norm(network) if isinstance(network, ResNet) else network).to(
            device, dtype
        )
        self._network.to(memory_format=torch.channels_last)
        self._turn = nullcontext() if device.type == "cpu" else threading.Lock()

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """Return float16 features, (n, width)."""
        with self._turn, torch.inference_mode():
            while True:
                try:
                    starts = range(0, len(pixels), self.batch)
                    return np.concatenate([self._encode(pixels[i : i + self.batch]) for i in starts])
                except torch.OutOfMemoryError:
                    if self.batch == 1:
                        raise
                    self.batch //= 2

    def _encode(self, pixels: np.ndarray) -> np.ndarray:
        batch = torch.from_numpy(pixels).to(self.device)
        if self.device.type != "cpu":  # a GPU picks its kernels, and so its rounding, by the batch's shape
            batch = torch.cat([batch, batch.new_zeros(self.batch - len(batch), *batch.shape[1:])])
        images = self._scaling(batch).to(self.dtype)
        if self._stage is None:
            features = self._network(images)
        else:
            maps = self._network.forward_intermediates(  # type: ignore[operator]
                images, indices=[self._stage], stop_early=True, intermediates_only=True
            )
            features = maps[0].float().mean((2, 3))
        return features[: len(pixels)].half().cpu().numpy()


@lru_cache(maxsize=2)
def frozen_encoder(
    backbone: Backbone, size: int, stage: int | None, device: torch.device, precision: str = "auto"
) -> Encoder:
    """Return the encoder in reduced precision if, tried once on this machine, that is faster and agrees."""
    dtype = fast_dtype(device) if precision == "auto" else torch.float32
    encoder = Encoder(backbone, size, stage, device, dtype)
    if dtype == torch.float32:
        return encoder

    def full() -> Encoder:
        return Encoder(backbone, size, stage, device, torch.float32)

    verdict = remembered(digest("precision", encoder.key), lambda: np.array([_better(encoder, full(), size)]))
    return encoder if verdict[0] else full()


def trial(encoder: Encoder, size: int) -> tuple[np.ndarray, float]:
    """Return the features of one batch of tissue-like noise, and the seconds that a patch takes."""
    noise = np.random.default_rng(0).normal((190, 130, 180), 45, (size // 4, size // 4, 3)).clip(0, 255)
    pixels = np.stack([cv2.resize(noise.astype(np.uint8), (size, size))] * encoder.batch)
    encoder(pixels)
    began = perf_counter()
    features = encoder(pixels).astype(np.float32)
    return features, (perf_counter() - began) / len(pixels)


def _better(reduced: Encoder, full: Encoder, size: int) -> bool:
    (features, seconds), (truth, full_seconds) = trial(reduced, size), trial(full, size)
    cosine = torch.cosine_similarity(torch.from_numpy(features[0]), torch.from_numpy(truth[0]), dim=0)
    return bool(cosine >= LEAST_COSINE) and seconds < 1.2 * full_seconds


def fold_batch_norm(network: nn.Module) -> nn.Module:
    """Merge each batch norm into the convolution listed before it, in place. It must also run after it."""
    for parent in list(network.modules()):
        for (name, first), (next_name, second) in pairwise(list(parent.named_children())):
            if type(first) is nn.Conv2d and type(second) is nn.BatchNorm2d:
                setattr(parent, name, fuse_conv_bn_eval(first, second))
                setattr(parent, next_name, nn.Identity())
    return network
