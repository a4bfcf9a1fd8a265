"""Vision transformers that the library transformers builds. A repository's own code is never run."""

from pathlib import Path
from typing import Any

from timm.models import load_state_dict
from torch import Tensor, nn

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.untrusted import read_json
from napari_msdamil.encoding.networks.built import Built, PoolTokens, refuse_misfit
from napari_msdamil.encoding.networks.hub import PREPROCESSING
from napari_msdamil.encoding.table import Normalisation, Row

KINDS = {"vit": {"interpolate_pos_encoding": True}, "dinov2": {}, "dinov2_with_registers": {}}
"""The values of `model_type` whose first token stands for the image, and how each takes any size."""
UNUSED = ("pooler.", "classifier.", "mask_token")
RECIPE = ("model_type", "num_attention_heads", "hidden_act", "layer_norm_eps")


class Transformer(nn.Module):
    """Images to pooled tokens, under the names that timm's networks use."""

    def __init__(self, model: Any, *, with_mean: bool) -> None:
        super().__init__()
        self.model = model
        self.num_prefix_tokens = 1 + getattr(model.config, "num_register_tokens", 0)
        self.forward_head = PoolTokens(self.num_prefix_tokens, with_mean=with_mean)

    def forward_features(self, images: Tensor) -> Tensor:
        return self.model(images, **KINDS[self.model.config.model_type]).last_hidden_state

    def forward(self, images: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(images))


def from_folder(weights: Path, config: dict[str, Any], row: Row | None) -> Built:
    kind = config["model_type"]
    if "auto_map" in config:
        raise ValueError("it needs its repository's own code, which is never run")
    if kind not in KINDS:
        raise ValueError(f"it is a {kind}, and of transformers' models only {', '.join(KINDS)} are taken")
    normalisation = row.normalisation if row else _normalisation(weights.with_name(PREPROCESSING))
    try:
        from transformers import AutoModel
    except ModuleNotFoundError as error:
        raise InputError(
            'This encoder needs the library transformers: pip install "napari-msdamil[transformers]"'
        ) from error
    model, misfit = AutoModel.from_pretrained(
        weights.parent, trust_remote_code=False, local_files_only=True, output_loading_info=True
    )
    refuse_misfit(_used(misfit["missing_keys"]), _used(misfit["unexpected_keys"]), kind)
    pooling = row.pooling if row else "class"
    network = Transformer(model.float(), with_mean=pooling == "class+mean")
    stored = load_state_dict(str(weights), weights_only=True)  # releases rename and split the tensors
    recipe = (pooling, *(getattr(model.config, name) for name in RECIPE))
    return Built(network, kind, normalisation, [stored[name] for name in _used(stored)], recipe)


def _used(names: Any) -> list[str]:
    return sorted(name for name in names if not any(part in name for part in UNUSED))


def _normalisation(path: Path) -> Normalisation:
    if not path.exists():
        raise ValueError(f"it has no {path.name} to say how its pixels are normalised")
    stated = read_json(path.resolve())
    if not stated.get("do_normalize", True):
        return (0.0, 0.0, 0.0), (1.0, 1.0, 1.0)
    return tuple(stated["image_mean"]), tuple(stated["image_std"])
