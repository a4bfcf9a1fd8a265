"""The encoders that are known by name. A new one is one row. Imports no torch."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

TokenPooling = Literal["class", "class+mean", "mean"]
Normalisation = tuple[tuple[float, ...], tuple[float, ...]]
"""The mean and the deviation of red, green and blue, from 0 to 1."""
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
HALVES = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)
BIOPTIMUS = (0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)
LUNIT = (0.70322989, 0.53606487, 0.66096631), (0.21716536, 0.26081574, 0.20723464)
SWIGLU = {"mlp_layer": "SwiGLUPacked", "act_layer": "silu"}
DEFAULT = "dinov2-small-8"
HUB_PREFIXES = ("hf-hub:", "hf_hub:")
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
WEIGHT_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin", ".torch")


@dataclass(frozen=True)
class Row:
    """One encoder, as its maker says to use it."""

    name: str
    repo: str
    licence: str
    width: int
    millions: int
    """Of weights."""
    work: float
    """Billions of multiplications for one patch."""
    architecture: str | None = None
    """timm's name for it, or None for a model of the library transformers."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """What the maker passes to timm."""
    configured: Mapping[str, Any] = field(default_factory=dict)
    """What the maker's config.json adds to that, for weights that come without one."""
    pooling: TokenPooling = "class"
    normalisation: Normalisation = IMAGENET
    size: int = 224
    """The side, in pixels, of the patches that it was made for."""
    mpp: float | None = 0.5
    """The µm/px that it was made for; None if it was trained on photographs."""
    gated: bool = False
    blocks: int | None = None
    """Only so many of a transformer's blocks are run."""

    @property
    def pathology(self) -> bool:
        """Such a model was trained on raw slides, so by default it gets no normalised or augmented ones."""
        return self.mpp is not None

    @property
    def from_timm(self) -> bool:
        """timm publishes it, and knows how to build it from its name."""
        return self.repo.startswith("timm/")


def _general(
    name: str,
    width: int,
    millions: int,
    work: float,
    licence: str = "Apache-2.0",
    pooling: TokenPooling = "mean",
) -> Row:
    architecture = name.partition(".")[0]
    return Row(name, f"timm/{name}", licence, width, millions, work, architecture, pooling=pooling, mpp=None)


def _kaiko(name: str, width: int, millions: int, work: float, architecture: str) -> Row:
    repo = f"1aurent/{architecture}.kaiko_ai_towards_large_pathology_fms"
    return Row(name, repo, "Kaiko, non-commercial", width, millions, work, architecture, normalisation=HALVES)


def _lunit(name: str, width: int, millions: int, work: float, architecture: str) -> Row:
    repo = f"1aurent/{architecture}.lunit_dino"
    return Row(name, repo, "Lunit, non-commercial", width, millions, work, architecture, normalisation=LUNIT)


# fmt: off
ROWS = (
    _general("resnet18.a1_in1k", 512, 11, 1.8),
    _general("resnet50.a1_in1k", 2048, 24, 4.1),
    _general("convnext_tiny.fb_in22k", 768, 28, 4.5),
    _general("vit_small_patch14_dinov2.lvd142m", 384, 22, 6.1, pooling="class"),
    Row(
        DEFAULT, "timm/vit_small_patch14_dinov2.lvd142m", "Apache-2.0", 384, 15, 4.1,
        "vit_small_patch14_dinov2", pooling="mean", mpp=None, blocks=8,
    ),
    _general("mobilenetv2_100.ra_in1k", 1280, 2, 0.3),
    _general("vgg16.tv_in1k", 4096, 134, 15.5, licence="BSD-3-Clause"),
    Row("dinov2-small", "facebook/dinov2-small", "Apache-2.0", 384, 22, 6.1, mpp=None),
    Row(
        "uni", "MahmoodLab/UNI", "CC-BY-NC-ND-4.0", 1024, 303, 62, "vit_large_patch16_224",
        arguments={"init_values": 1e-5}, gated=True,
    ),
    Row(
        "uni2-h", "MahmoodLab/UNI2-h", "CC-BY-NC-ND-4.0", 1536, 681, 186, "vit_giant_patch14_224",
        arguments=SWIGLU | {
            "img_size": 224, "patch_size": 14, "depth": 24, "num_heads": 24, "embed_dim": 1536,
            "mlp_ratio": 5.33334, "init_values": 1e-5, "reg_tokens": 8, "no_embed_class": True,
        },
        gated=True,
    ),
    Row(
        "virchow", "paige-ai/Virchow", "Apache-2.0", 2560, 631, 167, "vit_huge_patch14_224",
        arguments=SWIGLU, configured={"init_values": 1e-5, "mlp_ratio": 5.3375},
        pooling="class+mean", gated=True,
    ),
    Row(
        "virchow2", "paige-ai/Virchow2", "CC-BY-NC-ND-4.0", 2560, 631, 170, "vit_huge_patch14_224",
        arguments=SWIGLU, configured={"init_values": 1e-5, "mlp_ratio": 5.3375, "reg_tokens": 4},
        pooling="class+mean", gated=True,
    ),
    Row(
        "h-optimus-0", "bioptimus/H-optimus-0", "Apache-2.0", 1536, 1135, 304,
        "vit_giant_patch14_reg4_dinov2", arguments={"init_values": 1e-5}, configured={"img_size": 224},
        normalisation=BIOPTIMUS, gated=True,
    ),
    Row(
        "h0-mini", "bioptimus/H0-mini", "CC-BY-NC-ND-4.0", 768, 86, 23, "vit_base_patch14_reg4_dinov2",
        arguments=SWIGLU, configured={"img_size": 224, "mlp_ratio": 5.33334},
        normalisation=BIOPTIMUS, gated=True,
    ),
    Row(
        "prov-gigapath", "prov-gigapath/prov-gigapath", "Apache-2.0, research only", 1536, 1135, 228,
        "vit_giant_patch14_dinov2", configured={"img_size": 224, "patch_size": 16}, gated=True,
    ),
    Row("phikon", "owkin/phikon", "Owkin, non-commercial", 768, 86, 18),
    Row("phikon-v2", "owkin/phikon-v2", "Owkin, non-commercial", 1024, 303, 62),
    Row("midnight", "kaiko-ai/midnight", "MIT", 3072, 1136, 299, pooling="class+mean", normalisation=HALVES),
    _kaiko("kaiko-s16", 384, 22, 4.6, "vit_small_patch16_224"),
    _kaiko("kaiko-s8", 384, 22, 22, "vit_small_patch8_224"),
    _kaiko("kaiko-b16", 768, 86, 18, "vit_base_patch16_224"),
    _kaiko("kaiko-b8", 768, 86, 78, "vit_base_patch8_224"),
    _kaiko("kaiko-l14", 1024, 304, 82, "vit_large_patch14_reg4_dinov2"),
    _lunit("lunit-s16", 384, 22, 4.6, "vit_small_patch16_224"),
    _lunit("lunit-s8", 384, 22, 22, "vit_small_patch8_224"),
)
# fmt: on
ENCODERS = {row.name: row for row in ROWS}


def row_named(name: str) -> Row | None:
    """Return the row with this short name, or with this repository after `hf-hub:`, in any letter case."""
    name = name.lower()
    if name.startswith(HUB_PREFIXES):
        repo = name.partition(":")[2].partition("@")[0]
        return next((row for row in ROWS if row.repo.lower() == repo), None)
    return ENCODERS.get(name)


def find_row(source: str) -> Row | None:
    """Return the row of whatever `--encoder` takes. Local weights go by their file's or folder's name."""
    name, equals, _ = source.partition("=")
    if (row := row_named(name)) or equals or name.startswith(HUB_PREFIXES):
        return row
    path = Path(os.path.abspath(source)) if source else Path()  # noqa: PTH100, links are not followed
    if path.name in WEIGHT_FILES:
        path = path.parent
    if path.parent.name == "snapshots":  # the hub's own cache: models--OWNER--NAME/snapshots/COMMIT
        path = path.parent.parent
    name = (path.stem if path.suffix in WEIGHT_SUFFIXES else path.name).rpartition("--")[2].lower()
    return next((row for row in ROWS if name in (row.name, row.repo.partition("/")[2].lower())), None)
