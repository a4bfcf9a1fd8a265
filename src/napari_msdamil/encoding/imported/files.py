"""One slide's file of features, in the layouts of TRIDENT, CLAM and STAMP. No geometry is ever guessed."""

import math
import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch

from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.keys import digest
from napari_msdamil.encoding.imported.containers import opened
from napari_msdamil.encoding.imported.kinds import UNNAMED, Kind
from napari_msdamil.slides.origins import ORIGINS, Origin

ROWS_AT_ONCE = 4096
FEW_VALUES = 2**16
"""To read this many takes less time than to open the file again."""


@dataclass(frozen=True, eq=False)
class FeatureFile:
    """`corners` are the patches' top-left (y, x) and `side` their size, in level-0 px or, if `in_um`, in µm.

    Either is None where the files do not state it. `slide_shape` is level 0's (height, width), and
    `whole` has all the features of a small file.
    """

    path: Path
    kind: Kind
    count: int
    fingerprint: str
    corners: np.ndarray | None = None
    side: float | None = None
    in_um: bool = False
    slide_shape: tuple[int, int] | None = None
    whole: np.ndarray | None = None

    @property
    def origin(self) -> Origin:
        """A file with positions that names no program has CLAM's layout, and is taken to count as it does."""
        return ORIGINS.get(self.kind.maker.partition(" ")[0], ORIGINS["CLAM"])

    @property
    def content_key(self) -> str:
        return digest(self.vectors, self.corners, self.side)

    @cached_property
    def vectors(self) -> np.ndarray:
        """All features, as float16 like those of any encoder here."""
        if self.whole is not None:
            return _as_half(self.whole, self.path)
        vectors = np.empty((self.count, self.kind.width), np.float16)
        with opened(self.path) as (rows, _):
            for start in range(0, self.count, ROWS_AT_ONCE):
                some = slice(start, start + ROWS_AT_ONCE)
                vectors[some] = _as_half(rows.read(some), self.path)
        return vectors


def read_features(path: Path) -> FeatureFile:
    """Read what a file says of its patches. Unless they are few, the features are read when they are used."""
    with opened(path) as (rows, file):
        ends = (rows.read(slice(row, row + 1)) for row in (0, rows.count // 2, rows.count - 1))
        whole = rows.read(slice(None)) if rows.count * rows.width <= FEW_VALUES else None
        bare = FeatureFile(
            path, Kind(rows.width, UNNAMED), rows.count, digest(rows.count, *ends), whole=whole
        )
        if file and _text(file.attrs.get("feat_type", "tile")) != "tile":  # type: ignore[attr-defined]
            raise SlideError(
                f"{path}: it describes the whole slide, and has no row of features for each patch."
            )
        if "feats" in file:
            return _from_stamp(bare, file)
        if "coords" in file and "patch_size_level0" in file["coords"].attrs:
            return _from_trident(bare, file)
        return _from_clam(bare, file)


def _as_half(values: np.ndarray, path: Path) -> np.ndarray:
    """Torch converts much faster than NumPy."""
    largest = max(-values.min(), values.max())
    if not np.isfinite(largest):
        raise SlideError(f"{path}: some of its features are NaN or infinite.")
    if largest > np.finfo(np.float16).max:
        raise SlideError(f"{path}: some of its features lie beyond ±65,504.")
    return torch.from_numpy(values).half().numpy()


def _from_trident(bare: FeatureFile, file: Any) -> FeatureFile:
    stated = file["coords"].attrs
    folder = bare.path.parent.name  # before 0.2.2 only this named the encoder
    encoder = file["features"].attrs.get("encoder", folder[9:] if folder.startswith("features_") else "")
    scale = round(10 / float(stated["target_magnification"]), 4)
    shape = (int(stated["level0_height"]), int(stated["level0_width"])) if "level0_width" in stated else None
    return replace(
        bare,
        kind=Kind(bare.kind.width, _maker("TRIDENT", encoder), int(stated["patch_size"]), scale),
        corners=_corners(file, bare),
        side=_side(stated["patch_size_level0"]),
        slide_shape=shape,
    )


def _from_stamp(bare: FeatureFile, file: Any) -> FeatureFile:
    """STAMP 1 states no unit, and its positions may be (x, y) or (y, x), so they are not used."""
    stated = file.attrs
    if not stated.keys() & {"extractor", "stamp_version", "unit"}:
        return bare
    kind = Kind(bare.kind.width, _maker("STAMP", stated.get("extractor", "")))
    side = stated.get("tile_size_um", stated.get("tile_size"))
    if side is None or _text(stated.get("unit", "")) != "um":
        return replace(bare, kind=kind)
    pixels = int(stated.get("tile_size_px", 224))  # 2.0 omits it; it names the scale, and places nothing
    kind = replace(kind, pixels=pixels, scale=round(_side(side) / pixels, 4))
    return replace(bare, kind=kind, corners=_corners(file, bare), side=_side(side), in_um=True)


def _from_clam(bare: FeatureFile, file: Any) -> FeatureFile:
    """The patches' size is only in CLAM's folder `patches`, and a tensor's positions are beside it too."""
    corners = _corners(file, bare)
    stated = dict(file["coords"].attrs) if "coords" in file else {}
    for folder in ("h5_files", "patches") if bare.path.parent.name in ("h5_files", "pt_files") else ():
        beside = bare.path.parent.parent / folder / f"{bare.path.stem}.h5"
        if beside != bare.path and beside.is_file():
            with h5py.File(beside, "r") as other:
                if "coords" in other and other["coords"].shape == (bare.count, 2):
                    theirs = _corners(other, bare)
                    corners = theirs if corners is None else corners
                    stated |= other["coords"].attrs if np.array_equal(corners, theirs) else {}  # type: ignore[arg-type]
    if "patch_size" not in stated or "downsample" not in stated:
        return replace(bare, corners=corners)
    side = _side(stated["patch_size"] * np.ravel(stated["downsample"])[0])
    return replace(
        bare,
        kind=replace(bare.kind, maker="CLAM", pixels=int(stated["patch_size"])),
        corners=corners,
        side=side,
    )


def _corners(file: Any, bare: FeatureFile) -> np.ndarray | None:
    if "coords" not in file:
        return None
    if file["coords"].shape not in ((bare.count, 2), (1, bare.count, 2)):
        raise SlideError(f"{bare.path}: it has {bare.count} rows of features, but not as many positions.")
    corners = file["coords"][...].astype(float).reshape(-1, 2)[:, ::-1]
    if not np.isfinite(corners).all():
        raise SlideError(f"{bare.path}: some of its positions are NaN or infinite.")
    return corners


def _side(stated: Any) -> float:
    if not 0 < float(stated) < math.inf:
        raise ValueError(f"its patches' size is {stated}")
    return float(stated)


def _maker(tool: str, encoder: Any) -> str:
    """STAMP appends the hash of its own code, which changes with releases that compute the same."""
    name = re.sub(r"-[0-9a-f]{8}$", "", _text(encoder))
    return f"{tool} {re.sub(r'[^A-Za-z0-9_.+/-]', '_', name)[:60]}".strip()


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
