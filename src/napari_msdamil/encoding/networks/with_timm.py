"""Networks that timm builds."""

import sys
from pathlib import Path
from typing import Any

import timm
import torch
from timm.models import VisionTransformer, load_state_dict
from torch import Tensor

from napari_msdamil.encoding.networks.built import Built, PoolTokens, refuse_misfit
from napari_msdamil.encoding.networks.hub import downloaded
from napari_msdamil.encoding.table import WEIGHT_FILES, WEIGHT_SUFFIXES, Row

HEADS = ("head.", "head_dist.", "fc.", "classifier.", "last_linear.")


def is_timm_name(source: str) -> bool:
    return timm.is_model(source) and not source.endswith(WEIGHT_SUFFIXES)


def published(name: str) -> Built:
    """Return one of timm's own. Left to itself, timm asks the hub first, which stalls offline."""
    config = timm.get_pretrained_cfg(name)
    own = config and config.hf_hub_filename
    files = (str(Path(own).with_suffix(".safetensors")), own) if own else WEIGHT_FILES
    weights = downloaded(config.hf_hub_id, files) if config and config.hf_hub_id else None
    overlay = {"file": str(weights), "custom_load": False} if weights else None
    network = timm.create_model(name, pretrained=True, num_classes=0, pretrained_cfg_overlay=overlay)
    return _built(network, None)


def from_weights(
    weights: Path, name: str, config: dict[str, Any] | None, row: Row | None, *, strict: bool
) -> Built:
    """Build the network that the `config` beside the weights describes, or else the row, or else the name."""
    arguments = dict(row.arguments) if row else {}
    if config:
        name = f"local-dir:{weights.parent}"
        arguments = {key: each for key, each in arguments.items() if key not in config.get("model_args", ())}
    elif row:
        name = str(row.architecture)
        arguments |= row.configured
    if row:
        arguments |= {"dynamic_img_size": False, "global_pool": "token", "weight_init": "skip"}
    if "mlp_layer" in arguments:
        arguments["mlp_layer"] = getattr(timm.layers, arguments["mlp_layer"])
    network: Any = timm.create_model(name, num_classes=0, **arguments)
    state = load_state_dict(str(weights), weights_only=True)
    if config or "mask_token" in state:  # DINOv2's own layout, as of Kaiko's ViT-L
        state = _renamed(state, network)
    misfit = network.load_state_dict(state, strict=False)
    unexpected = [key for key in misfit.unexpected_keys if strict and not _in_head(key, network)]
    refuse_misfit(misfit.missing_keys, unexpected, network.pretrained_cfg["architecture"])
    return _built(network, row)


def fit_to_size(network: Any, size: int) -> None:
    """Interpolate a transformer's position embedding, so that no patch need be resized."""
    config = network.pretrained_cfg
    if isinstance(network, VisionTransformer) and not network.dynamic_img_size:
        made_for = network.patch_embed.img_size
    else:
        made_for = config["input_size"][1:] if config.get("fixed_input_size") else (size, size)
    if tuple(made_for) != (size, size):
        network.set_input_size(img_size=(size, size))


def _renamed(state: dict[str, Tensor], network: torch.nn.Module) -> dict[str, Tensor]:
    """Apply timm's own conversion from the layouts in which such a network has been published."""
    convert = getattr(sys.modules[type(network).__module__], "checkpoint_filter_fn", None)
    return convert(state, network) if convert else state


def _in_head(key: str, network: Any) -> bool:
    classifiers = network.pretrained_cfg.get("classifier") or ()
    return key.startswith(HEADS) or key.rpartition(".")[0] in (
        [classifiers] if isinstance(classifiers, str) else classifiers
    )


def _built(network: Any, row: Row | None) -> Built:
    config = network.pretrained_cfg
    pool = getattr(network, "global_pool", None)
    pooling = getattr(pool, "pool_type", pool if isinstance(pool, str) else None)
    pooling = getattr(getattr(getattr(network, "head", None), "global_pool", None), "pool_type", pooling)
    if row and row.pooling == "class+mean":
        pooling = row.pooling
        network.global_pool = ""
        network.head = PoolTokens(network.num_prefix_tokens, with_mean=True)
    elif isinstance(network, VisionTransformer) and not pooling and network.cls_token is not None:
        pooling = network.global_pool = "token"
    normalisation = row.normalisation if row else (tuple(config["mean"]), tuple(config["std"]))
    modules = list(network.modules())
    recipe = (
        config["architecture"],
        pooling,
        [each.num_heads for each in modules if hasattr(each, "qkv") and hasattr(each, "num_heads")],
        [(each.stride, each.dilation) for each in modules if isinstance(each, torch.nn.Conv2d)],
        [type(each).__name__ for name, each in network.named_modules() if name.endswith((".act", "act1"))],
    )
    return Built(network, config["architecture"], normalisation, [*network.state_dict().values()], recipe)
