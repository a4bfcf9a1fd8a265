"""The frozen part of an encoder: pixels to one pooled vector a patch, as fast as the device allows."""

import copy
import threading
from functools import cache, cached_property, partial

import cv2
import numpy as np
import torch
from timm.models import ResNet, VisionTransformer
from torch import nn

from napari_msdamil.core.errors import InputError, is_out_of_memory
from napari_msdamil.core.keys import digest
from napari_msdamil.encoding.accelerate.fused import can_fuse, fold_batch_norm, fuse, pack_transformer
from napari_msdamil.encoding.accelerate.onednn import dense_is_faster
from napari_msdamil.encoding.accelerate.replay import Replay
from napari_msdamil.encoding.backbones import Backbone
from napari_msdamil.encoding.device import device_lock, release
from napari_msdamil.encoding.spatial import has_squares, in_squares, with_squares
from napari_msdamil.encoding.store import FeatureStore
from napari_msdamil.tissues.patches import Patches, SlidePatches

VERSION = 4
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

    has_squares = False
    _gives_squares = False

    def __init__(
        self,
        backbone: Backbone,
        size: int,
        stage: int | None,
        device: torch.device,
        dtype: torch.dtype,
        tuned: bool = True,
    ) -> None:
        if stage is not None and not 0 <= stage < len(getattr(backbone.network, "feature_info", ())):
            raise InputError(f"The encoder {backbone.name} has no stage {stage}.")
        self.device = device
        self.dtype = dtype
        self.batch = BATCH[device.type]
        self._stage = stage
        self.has_squares = has_squares(backbone.network)
        self._in_float32 = cache(partial(_in_float32, backbone, size, stage, device))
        self._fused = tuned and can_fuse(backbone.network, device)
        network = _sharing_weights(backbone.network)
        scaling = Scaling(backbone)
        with device_lock(device):
            if self._fused:
                image = scaling(torch.from_numpy(like_tissue(size)[None]))
                network = fuse(network, image, self.batch, device, dtype)
            else:
                network = fold_batch_norm(network) if isinstance(network, ResNet) else network
                network.to(device, dtype).to(memory_format=torch.channels_last)
            self._scaling = scaling.to(device)
        packed = tuned and not self._fused and device.type == "cpu" and dense_is_faster()
        if packed:
            pack_transformer(network)
        precision = "no TF32" if (device.type, dtype) == ("cuda", torch.float32) else str(dtype)
        self.key = digest(VERSION, backbone.hash, size, stage, device.type, precision, self._fused, packed)
        self._network = network
        recordable = self._fused or (tuned and isinstance(network, VisionTransformer))
        self._replayed = device.type == "cuda" and recordable
        self._replays: dict[int, Replay] = {}
        self._lock = threading.Lock() if device.type == "cuda" else device_lock(device)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """Return float16 features, (n, width). A patch that overflows a narrow type is redone in float32."""
        features = self.as_it_is(pixels)
        overflowed = ~np.isfinite(features).reshape(len(features), -1).all(axis=1)
        if overflowed.any() and self.dtype != torch.float32:
            with self._lock:
                wide = self._in_float32()
            features[overflowed] = (wide.with_squares if self._gives_squares else wide)(pixels[overflowed])
        return features

    @cached_property
    def with_squares(self) -> "Encoder":
        """The same encoder, if it `has_squares`, but giving (n, 1 + squares, width) from its one pass."""
        other = copy.copy(self)
        other._gives_squares = True
        other._replays = {}
        return other

    def store_of(self, patches: Patches) -> FeatureStore:
        assert isinstance(patches, SlidePatches), "only patches with pixels are encoded"
        return FeatureStore(digest("features", patches.lattice_key, self.key))

    def stored(self, patches: Patches) -> tuple[np.ndarray, np.ndarray | None]:
        """Return which of the patches need no encoding and, if any, a row for each with those filled in."""
        return self.store_of(patches).read(patches.grid.cells)

    def as_it_is(self, pixels: np.ndarray) -> np.ndarray:
        """Return the features in this encoder's own precision. Running out of memory halves the batch."""
        with torch.inference_mode():
            while True:
                size = self.batch
                try:
                    batches = torch.from_numpy(pixels).split(size)
                    return torch.cat([self._encode(each, size) for each in batches]).numpy()
                except RuntimeError as error:
                    if size == 1 or not is_out_of_memory(error):
                        raise
                    self.batch = size // 2

    def _encode(self, pixels: torch.Tensor, size: int) -> torch.Tensor:
        """Torch picks its kernels, and so its rounding, by the batch's shape, so each is padded to `size`."""
        if self.device.type == "cpu" and self._fused:
            return self._forward(pixels)
        with self._lock:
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
            return (
                with_squares(self._network, images) if self._gives_squares else self._network(images)
            ).half()
        maps = self._network.forward_intermediates(  # type: ignore[operator]
            images, indices=[self._stage], stop_early=True, intermediates_only=True
        )
        pooled = maps[0].float().mean((2, 3))
        if not self._gives_squares:
            return pooled.half()
        squares = in_squares(maps[0].float().flatten(2).mT, images.shape[-1])
        return torch.cat([pooled[:, None], squares], dim=1).half()


def _in_float32(backbone: Backbone, size: int, stage: int | None, device: torch.device) -> Encoder:
    """A GPU may have no room for these weights beside the narrow ones."""
    try:
        return Encoder(backbone, size, stage, device, torch.float32, tuned=False)
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
    release(device)
    return Encoder(backbone, size, stage, torch.device("cpu"), torch.float32, tuned=False)


def _sharing_weights(network: nn.Module) -> nn.Module:
    """Return a copy whose layers may be replaced or moved. A large network's weights fill gigabytes."""
    shared = {id(each): nn.Parameter(each.data, requires_grad=False) for each in network.parameters()}
    return copy.deepcopy(network, shared)


def like_tissue(size: int) -> np.ndarray:
    """Return a patch of noise with the colour and grain of H&E."""
    noise = np.random.default_rng(0).normal((190, 130, 180), 45, (size // 4, size // 4, 3)).clip(0, 255)
    return cv2.resize(noise.astype(np.uint8), (size, size))
