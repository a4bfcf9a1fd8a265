"""The frozen part of an encoder: pixels to one pooled vector a patch, as fast as the device allows."""

import copy
import threading
from contextlib import nullcontext

import cv2
import numpy as np
import torch
from timm.models import ResNet, VisionTransformer
from torch import nn

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.keys import digest
from napari_msdamil.encoding.accelerate.fused import can_fuse, fold_batch_norm, fuse, pack_transformer
from napari_msdamil.encoding.accelerate.onednn import has_onednn
from napari_msdamil.encoding.accelerate.replay import Replay
from napari_msdamil.encoding.backbones import Backbone

VERSION = 3
"""Part of every feature's key. Raise it with any change to the arithmetic."""
BATCH = {"cpu": 4, "mps": 32, "cuda": 128}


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
    """Call it on uint8 patches from any thread. `stage` reads an earlier stage in place of the last.

    Unless it is `tuned`, it runs timm's own layers one by one.
    """

    def __init__(
        self,
        backbone: Backbone,
        size: int,
        stage: int | None,
        device: torch.device,
        dtype: torch.dtype,
        tuned: bool = True,
    ) -> None:
        self.device, self.dtype, self.batch = device, dtype, BATCH[device.type]
        self.key = digest(VERSION, backbone.hash, size, stage, device.type, str(dtype), tuned)
        if stage is not None and not 0 <= stage < len(getattr(backbone.network, "feature_info", ())):
            raise InputError(f"The encoder {backbone.name} has no stage {stage}.")
        network, scaling = copy.deepcopy(backbone.network), Scaling(backbone)
        self._fused = tuned and can_fuse(network, device)
        transformer = tuned and isinstance(network, VisionTransformer)
        if self._fused:
            network = fuse(
                network, scaling(torch.from_numpy(like_tissue(size)[None])), self.batch, device, dtype
            )
        else:
            network = fold_batch_norm(network) if isinstance(network, ResNet) else network
            network.to(device, dtype).to(memory_format=torch.channels_last)
        if transformer and device.type == "cpu" and has_onednn():
            pack_transformer(network)
        self._network, self._scaling, self._stage = network, scaling.to(device), stage
        self._replayed = device.type == "cuda" and (self._fused or transformer)
        self._replays: dict[int, Replay] = {}
        self._turn = nullcontext() if device.type == "cpu" else threading.Lock()

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """Return float16 features, (n, width)."""
        with torch.inference_mode():
            while True:
                size = self.batch
                try:
                    return torch.cat(
                        [self._encode(each, size) for each in torch.from_numpy(pixels).split(size)]
                    ).numpy()
                except torch.OutOfMemoryError:
                    if size == 1:
                        raise
                    self.batch = size // 2

    def _encode(self, pixels: torch.Tensor, size: int) -> torch.Tensor:
        """Torch picks its kernels, and so its rounding, by the batch's shape, so each is padded to `size`."""
        if self.device.type == "cpu" and self._fused:
            return self._forward(pixels)
        with self._turn:
            if not self._replayed:
                padding = pixels.new_zeros(size - len(pixels), *pixels.shape[1:])
                return self._forward(torch.cat([pixels, padding]).to(self.device))[: len(pixels)].cpu()
            if size not in self._replays:
                self._replays.clear()
                self._replays[size] = Replay(self._forward, (size, *pixels.shape[1:]), self.device)
            replay = self._replays[size]
        return replay(pixels)

    def _forward(self, pixels: torch.Tensor) -> torch.Tensor:
        images = self._scaling(pixels) if self._fused else self._scaling(pixels).to(self.dtype)
        if self._stage is None:
            return self._network(images).half()
        maps = self._network.forward_intermediates(  # type: ignore[operator]
            images, indices=[self._stage], stop_early=True, intermediates_only=True
        )
        return maps[0].float().mean((2, 3)).half()


def like_tissue(size: int) -> np.ndarray:
    """Return a patch of noise with the colour and grain of H&E."""
    noise = np.random.default_rng(0).normal((190, 130, 180), 45, (size // 4, size // 4, 3)).clip(0, 255)
    return cv2.resize(noise.astype(np.uint8), (size, size))
