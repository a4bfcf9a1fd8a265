"""Pretrained networks from timm: by name, from the Hugging Face hub or from local weights."""

import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import try_to_load_from_cache
from timm.models import load_state_dict

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import atomic_file, cache_folder
from napari_msdamil.core.keys import digest

TIMM_NAME, HUB_NAME = re.compile(r"\w[\w.-]*"), re.compile(r"hf[-_]hub:\w[\w.-]*/\w[\w.-]*(@\w[\w.-]*)?")
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
LOCAL = "local "
HOW_TO_SUPPLY = (
    "On a machine with internet access, download model.safetensors from https://huggingface.co/{repo}, "
    "copy it here, and give the encoder as {name}=PATH/model.safetensors (--encoder)."
)


@dataclass(frozen=True, eq=False)
class Backbone:
    """A network without its classifier. `name` holds no path, and `hash` covers weights and input scaling."""

    name: str
    hash: str
    network: torch.nn.Module
    mean: tuple[float, ...]
    deviation: tuple[float, ...]


def load_backbone(source: str, size: int) -> Backbone:
    """Load `NAME`, `hf-hub:REPO`, a timm model folder, `NAME=FILE` or a file `NAME.safetensors`.

    `size` is the patch's side. Nothing is resized or cropped, since that would change the µm/px.
    """
    name, path = _parse(source)
    files = [] if path is None else sorted(path.iterdir()) if path.is_dir() else [path]
    backbone = _load(name, path, size, tuple(file.stat().st_mtime_ns for file in files))
    if path:
        with atomic_file(_pointer(backbone.hash)) as draft:
            draft.write_text(str(path) if path.is_dir() else f"{name}={path}", encoding="utf-8")
    return backbone


def recorded_backbone(name: str, expected: str, size: int, source: str | None = None) -> Backbone:
    """Load the backbone that a model records, or `source` in its place. Other weights are refused."""
    backbone = load_backbone(source := source or recorded_source(name, expected), size)
    if backbone.hash != expected:
        raise InputError(
            f"The encoder {source} is not the one that the model was trained on: its hash is "
            f"{backbone.hash[:12]}, not {expected[:12]}. Give the same weights with --encoder."
        )
    return backbone


def recorded_source(name: str, expected: str) -> str:
    """Return where a model's encoder lies. Its `name` may lead to no path, and to no download but timm's."""
    if _pointer(expected).exists():
        remembered = _pointer(expected).read_text(encoding="utf-8")
        if Path(remembered).exists() or Path(remembered.split("=", 1)[-1]).exists():
            return remembered
    if (TIMM_NAME.fullmatch(name) and _is_timm_name(name)) or (
        HUB_NAME.fullmatch(name) and _downloaded(name)
    ):
        return name
    advice = "If you trust it, name it" if HUB_NAME.fullmatch(name) else "Give its weights"
    raise InputError(f"The model was trained on the encoder '{name}'. {advice} with --encoder.")


def _is_timm_name(source: str) -> bool:
    return timm.is_model(source) and not source.endswith((".safetensors", ".pth", ".pt", ".bin"))


def _parse(source: str) -> tuple[str, Path | None]:
    name, equals, file = source.partition("=")
    if not equals and (_is_timm_name(source) or source.startswith(("hf-hub:", "hf_hub:"))):
        return source, None
    named = bool(equals) and timm.is_model(name)
    path = Path(file if named else source).expanduser()
    if not path.exists():
        raise InputError(f"The encoder {source} is not a timm name, an hf-hub: name or a path that exists.")
    if path.is_file() and not named and not timm.is_model(path.stem):
        raise InputError(f"{path}: say which network these weights are for, as in resnet50={path}.")
    return name if named else path.stem, path.resolve()


@lru_cache(maxsize=2)
def _load(name: str, path: Path | None, size: int, modified: tuple[int, ...]) -> Backbone:
    try:
        network = _create(name, path)
        config = network.pretrained_cfg
        if config.get("fixed_input_size") and tuple(config["input_size"][1:]) != (size, size):
            network.set_input_size(img_size=(size, size))
    except Exception as error:  # the hub's client and each weight format raise types of their own
        repo = name.partition(":")[2] or f"timm/{name}"
        advice = "" if path else HOW_TO_SUPPLY.format(repo=repo, name="NAME" if ":" in name else name)
        reason = str(error).partition("\n")[0][:200]
        raise InputError(f"The encoder {path or name} could not be loaded ({reason}). {advice}") from error
    mean, deviation = tuple(config["mean"]), tuple(config["std"])
    hashed = digest(mean, deviation, *(each.float().numpy() for each in network.state_dict().values()))
    public = name if ":" in name else ".".join(filter(None, (config["architecture"], config.get("tag"))))
    name = LOCAL + config["architecture"] if path else public
    return Backbone(name, hashed, network.eval().requires_grad_(False), mean, deviation)


def _create(name: str, path: Path | None) -> Any:
    weights = None if path else _downloaded(name)
    if weights and ":" not in name:
        overlay = {"file": str(weights), "custom_load": False}
        return timm.create_model(name, pretrained=True, num_classes=0, pretrained_cfg_overlay=overlay)
    path = weights.parent if weights else path
    if path is None or path.is_dir():
        return timm.create_model(f"local-dir:{path}" if path else name, pretrained=True, num_classes=0)
    network = timm.create_model(name, num_classes=0)
    missing = network.load_state_dict(
        load_state_dict(str(path), weights_only=True), strict=False
    ).missing_keys
    if missing:
        raise ValueError(f"it has no {missing[0]}, so it is not for {name}")
    return network


def _downloaded(name: str) -> Path | None:
    """Return the weights if they are here. Left to itself, timm asks the hub first, which stalls offline."""
    config = None if ":" in name else timm.get_pretrained_cfg(name)
    repo, _, revision = ((config.hf_hub_id or "") if config else name.partition(":")[2]).partition("@")
    own = config.hf_hub_filename if config else None
    files = (str(Path(own).with_suffix(".safetensors")), own) if own else WEIGHT_FILES
    for file in files if repo else ():
        found = try_to_load_from_cache(repo, file, revision=revision or None)
        if isinstance(found, str) and (config or Path(found).with_name("config.json").exists()):
            return Path(found)
    return None


def _pointer(hashed: str) -> Path:
    """A model holds no path, so this file remembers where local weights lie. It is never evicted."""
    return cache_folder() / "local-weights" / f"{digest(hashed)}.txt"
