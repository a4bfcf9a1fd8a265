"""A network's features for each square of a patch, from the pass that gives the patch's own."""

import math
from functools import cache
from typing import Any

import torch
from timm.models import ConvNeXt, EfficientNet, ResNet, VisionTransformer
from torch import Tensor

from napari_msdamil.core.maps import SQUARE_PIXELS
from napari_msdamil.encoding.networks.with_transformers import Transformer


def has_squares(network: Any) -> bool:
    """Whether the features are a mean over places. A head that learnt a class token misreads other tokens."""
    if isinstance(network, VisionTransformer):
        return network.global_pool == "avg" or getattr(network.head, "with_mean", False)
    if isinstance(network, Transformer):
        return network.forward_head.with_mean
    return isinstance(network, ResNet | ConvNeXt | EfficientNet)


def with_squares(network: Any, images: Tensor) -> Tensor:
    """Return (n, 1 + squares, width): the patch's features, then row by row those of each square.

    A square's are what the network would give if all of the patch were like it. A class token stays as it is.
    """
    spatial = network.forward_features(images)
    if spatial.ndim == 4:
        squares = in_squares(spatial.flatten(2).mT, images.shape[-1])
        alike = squares.flatten(0, 1)[..., None, None]
    else:
        prefix, tokens = spatial.tensor_split([network.num_prefix_tokens], dim=1)
        squares = in_squares(tokens, images.shape[-1])
        prefixes = prefix[:, None].expand(-1, squares.shape[1], -1, -1)
        alike = torch.cat([prefixes, squares[:, :, None]], dim=2).flatten(0, 1)
    each = network.forward_head(alike).unflatten(0, squares.shape[:2])
    return torch.cat([network.forward_head(spatial)[:, None], each], dim=1)


def in_squares(features: Tensor, size: int) -> Tensor:
    """Average (n, places, width) over the squares of a patch of `size` px."""
    old = math.isqrt(features.shape[1])
    return _shares(old, math.ceil(size / SQUARE_PIXELS), features.device, features.dtype) @ features


@cache
def _shares(old: int, new: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    """Return how much of each new square lies in each old one."""
    along = torch.eye(old).repeat_interleave(new, dim=0).view(new, old, old).mean(dim=1)
    return torch.kron(along, along).to(device, dtype)
