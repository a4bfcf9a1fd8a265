"""The public encoder under the starter, which describes each small square of a patch: a token."""

import copy

import numpy as np
import torch
from torch import Tensor

from napari_msdamil.core.errors import InputError
from napari_msdamil.encoding.accelerate.fused import pack_transformer
from napari_msdamil.encoding.accelerate.onednn import dense_is_faster
from napari_msdamil.encoding.backbones import Backbone, recorded_backbone
from napari_msdamil.encoding.device import fast_dtype
from napari_msdamil.encoding.encoder import Scaling
from napari_msdamil.segmentation.network import SIDE

ENCODER, ENCODER_HASH = "vit_small_patch14_dinov2.lvd142m", "6edd226446a90b42cd6c1a71b06cc395-7eb3d72d"
LAYERS = [2, 5, 8]
"""The last three of its twelve layers tell tumor no better, so they are not run."""


def starter_backbone(source: str | None = None) -> Backbone:
    """Load the starter's encoder. Local weights, given once as `source`, are found again without it."""
    try:
        return recorded_backbone(ENCODER, ENCODER_HASH, SIDE, source)
    except InputError as error:
        advice = "Give it once to `msdamil segment`, and it is remembered."
        raise InputError(f"The segmenter needs the encoder {ENCODER}. {error} {advice}") from error


class TokenEncoder:
    """Call it from any thread."""

    def __init__(self, device: torch.device) -> None:
        backbone = starter_backbone()
        self._device = device
        self._dtype = fast_dtype(device)
        self._scaling = Scaling(backbone).to(device)
        self._network = copy.deepcopy(backbone.network).to(device, self._dtype)
        if device.type == "cpu" and dense_is_faster():
            pack_transformer(self._network)

    @torch.inference_mode()
    def __call__(self, pixels: np.ndarray) -> Tensor:
        """Turn (n, SIDE, SIDE, 3) uint8 into (n, h, w, TOKEN_WIDTH) float32 on the device."""
        images = self._scaling(torch.from_numpy(pixels).to(self._device)).to(self._dtype)
        maps = self._network.forward_intermediates(  # type: ignore[operator]
            images, indices=LAYERS, norm=True, stop_early=True, intermediates_only=True
        )
        return torch.cat(maps, dim=1).permute(0, 2, 3, 1).float()
