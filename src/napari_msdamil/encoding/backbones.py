"""Pretrained networks: a row of the table, any of timm's, one from the Hugging Face hub, or local weights."""

import copy
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import timm
import torch

from napari_msdamil.core.errors import InputError, is_out_of_memory
from napari_msdamil.core.files import cache_folder, write_file
from napari_msdamil.core.keys import digest
from napari_msdamil.core.untrusted import read_json
from napari_msdamil.encoding.imported.kinds import is_imported
from napari_msdamil.encoding.networks import hub, with_timm, with_transformers
from napari_msdamil.encoding.networks.built import Built
from napari_msdamil.encoding.networks.with_timm import is_timm_name
from napari_msdamil.encoding.table import (
    ENCODERS,
    HUB_PREFIXES,
    WEIGHT_FILES,
    WEIGHT_SUFFIXES,
    Normalisation,
    Row,
    find_row,
    row_named,
)

TIMM_NAME, HUB_NAME = re.compile(r"\w[\w.-]*"), re.compile(r"hf[-_]hub:\w[\w.-]*/\w[\w.-]*(@\w[\w.-]*)?")
LOCAL = "local "
SEE_TABLE = "If `msdamil encoders` lists it, give it as NAME={path}."


@dataclass(frozen=True, eq=False)
class Backbone:
    """A network without its classifier. `name` holds no path.

    `hash` is WEIGHTS-RECIPE: the first covers weights and normalisation, the second architecture and pooling.
    """

    name: str
    hash: str
    network: torch.nn.Module
    mean: tuple[float, ...]
    deviation: tuple[float, ...]


def load_backbone(source: str, size: int, *, format_1: bool = False) -> Backbone:
    """Load `NAME`, `hf-hub:REPO`, `NAME=PATH`, a model's folder or a file that is named after its network.

    `size` is the patch's side. Nothing is resized or cropped, since that would change the µm/px.
    With `format_1` it is the network that such a model was trained on: no row applies, and spare tensors
    are dropped.
    """
    if is_imported(source):
        return Backbone(source, f"{digest(source)}-imported", torch.nn.Identity(), (), ())
    row = None if format_1 else find_row(source)
    name, path = _parse(source, row)
    files = [] if path is None else sorted(path.iterdir()) if path.is_dir() else [path]
    modified = tuple(file.stat().st_mtime_ns for file in files)
    backbone = _load(name, path, size, row and row.name, format_1, modified)
    if path:
        write_file(_pointer(backbone.hash), f"{name}={path}" if name else str(path))
    return backbone


def recorded_backbone(name: str, expected: str, size: int, source: str | None = None) -> Backbone:
    """Load the backbone that a model records, or `source` in its place. Any other is refused."""
    source = source or recorded_source(name, expected)
    weights, _, recipe = expected.partition("-")
    backbone = load_backbone(source, size, format_1=not recipe)
    if (backbone.hash if recipe else backbone.hash.partition("-")[0]) != expected:
        same_weights = backbone.hash.startswith(weights)
        difference = "architecture or pooling" if same_weights else "weights or normalisation"
        raise InputError(
            f"The encoder {source} is not the one that the model was trained on, {name}: it differs in "
            f"{difference}. Give the same one with --encoder."
        )
    return backbone


def recorded_source(name: str, expected: str) -> str:
    """Return where a model's encoder lies. Its `name` may lead to no path, and to no unknown download."""
    if _pointer(expected).exists():
        remembered = _pointer(expected).read_text(encoding="utf-8")
        if Path(remembered).exists() or Path(remembered.split("=", 1)[-1]).exists():
            return remembered
    if row_named(name) or is_imported(name) or (TIMM_NAME.fullmatch(name) and is_timm_name(name)):
        return name
    if HUB_NAME.fullmatch(name) and hub.downloaded(name.partition(":")[2]):
        return name
    advice = "If you trust it, name it" if HUB_NAME.fullmatch(name) else "Give its weights"
    raise InputError(f"The model was trained on the encoder '{name}'. {advice} with --encoder.")


def _parse(source: str, row: Row | None) -> tuple[str, Path | None]:
    """Return the network's name, which is empty if only a config.json says it, and any local weights."""
    name, equals, file = source.partition("=")
    is_name = name.lower() in ENCODERS or is_timm_name(name) or name.startswith(HUB_PREFIXES)
    if is_name and not equals:
        return source, None
    path = Path(file if is_name else source).expanduser().absolute()
    if not path.exists():
        raise InputError(
            f"The encoder {source} is neither a known name nor a path that exists. "
            "`msdamil encoders` lists the names; any timm name or hf-hub:OWNER/NAME serves too."
        )
    if row:
        return row.name, path
    if is_name and not name.startswith(HUB_PREFIXES):
        return name, path
    if path.is_file() and timm.is_model(path.stem):
        return path.stem, path
    if path.is_file() and not (path.name in WEIGHT_FILES and path.with_name(hub.CONFIG).exists()):
        raise InputError(f"{path}: say which network these weights are for, as in resnet50={path}.")
    return "", path


@lru_cache(maxsize=2)
def _load(
    name: str, path: Path | None, size: int, row_name: str | None, format_1: bool, modified: tuple[int, ...]
) -> Backbone:
    row = ENCODERS[row_name] if row_name else None
    if row and row.blocks:
        whole = row.repo.removeprefix("timm/")
        return _shortened(_load(whole, path, size, whole, format_1, modified), row, local=bool(path))
    recipe = None if row and row.from_timm else row
    with _explained(str(path or name), "" if row or not path else SEE_TABLE.format(path=path)):
        if path:
            built = _from_weights(*_weights_in(path, name, recipe), name, recipe, format_1)
        else:
            built = _from_hub(name, row, recipe, format_1)
        network = built.network.eval().requires_grad_(False)
        weights = _weights_hash(built.normalisation, built.weights)
        if hasattr(network, "pretrained_cfg"):
            with_timm.fit_to_size(network, size)
        if format_1:  # its hash came after the interpolation, whose rounding depends on the processor
            weights = _weights_hash(built.normalisation, network.state_dict().values())
        if not row:
            _check_output(network, size)
    if path:
        name = LOCAL + (recipe.name if recipe else built.architecture)
    elif ":" not in name:
        config = getattr(network, "pretrained_cfg", {})
        name = row.name if row else ".".join(filter(None, (built.architecture, config.get("tag"))))
    return Backbone(name, f"{weights}-{digest(built.recipe)[:8]}", network, *built.normalisation)


def _shortened(whole: Backbone, row: Row, *, local: bool) -> Backbone:
    """Keep a transformer's first blocks and its last normalisation, and average the patch's tokens."""
    network: Any = copy.deepcopy(whole.network)
    network.blocks = network.blocks[: row.blocks]
    network.global_pool = "avg"
    weights, _, recipe = whole.hash.partition("-")
    hashed = f"{weights}-{digest(recipe, row.blocks)[:8]}"
    return replace(whole, name=LOCAL * local + row.name, hash=hashed, network=network)


def _from_hub(name: str, row: Row | None, recipe: Row | None, format_1: bool) -> Built:
    _, is_repo, repo = name.partition(":")
    if row:
        repo = row.repo + "".join(repo.partition("@")[1:])
    try:
        if not is_repo and not recipe:
            return with_timm.published(row.name if row else name)
        weights = hub.fetch(repo)
    except OSError as error:
        advice = hub.advice(error, repo or f"timm/{name}", name.rpartition("/")[2], row)
        raise InputError(
            f"The encoder {name} could not be downloaded ({_reason(error)}). {advice}"
        ) from error
    return _from_weights(weights, True, name, recipe, format_1)


def _weights_in(path: Path, name: str, recipe: Row | None) -> tuple[Path, bool]:
    """Return the file of weights, and whether a config.json beside it describes the network."""
    if path.is_file():
        is_makers = path.name in WEIGHT_FILES and bool(recipe or not name)
        return path, is_makers and path.with_name(hub.CONFIG).exists()
    others = (file for suffix in WEIGHT_SUFFIXES for file in sorted(path.glob(f"[!.]*{suffix}")))
    for file in (*(path / each for each in WEIGHT_FILES), *others):
        if file.exists():
            return file, not name or (path / hub.CONFIG).exists()
    raise ValueError(f"it has no {' or '.join(WEIGHT_FILES)}")


def _from_weights(weights: Path, configured: bool, name: str, recipe: Row | None, format_1: bool) -> Built:
    config = read_json(weights.with_name(hub.CONFIG).resolve()) if configured else None
    if config and "model_type" in config and "architecture" not in config:
        return with_transformers.from_folder(weights, config, recipe)
    if recipe and not recipe.architecture:
        raise ValueError(f"it needs the folder with its maker's {hub.CONFIG}")
    return with_timm.from_weights(weights, name, config, recipe, strict=not format_1)


def _weights_hash(normalisation: Normalisation, tensors: Iterable[torch.Tensor]) -> str:
    return digest(*normalisation, *(each.detach().float().numpy() for each in tensors))


def _check_output(network: torch.nn.Module, size: int) -> None:
    with torch.no_grad():
        shape = network(torch.zeros(1, 3, size, size)).shape
    if len(shape) != 2:
        raise ValueError(f"it gives {tuple(shape[1:])} values for a patch, and does not say how to pool them")


@contextmanager
def _explained(source: str, advice: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub's client and each format of weights raise types of their own
        if isinstance(error, InputError) or is_out_of_memory(error):
            raise
        message = f"The encoder {source} could not be loaded ({_reason(error)}). {advice}"
        raise InputError(message.strip()) from error


def _reason(error: Exception) -> str:
    """Torch names the tensor that does not fit on the second line."""
    return " ".join(line.strip() for line in str(error).splitlines()[:2]).strip()[:250].rstrip(".")


def _pointer(hashed: str) -> Path:
    """A model holds no path, so this file remembers where local weights lie. It is never evicted."""
    return cache_folder() / "local-weights" / f"{digest(hashed)}.txt"
