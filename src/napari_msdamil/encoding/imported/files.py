"""One slide's file of features, in the layouts of TRIDENT, CLAM and STAMP. No geometry is ever guessed."""

import math
import pickle
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch

from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.keys import digest
from napari_msdamil.core.untrusted import DAMAGE
from napari_msdamil.encoding.imported.kinds import Kind
from napari_msdamil.slides.origins import ORIGINS, Origin

MOST_VALUES, MOST_WIDTH = 2**31, 2**14
ROWS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class FeatureFile:
    """`corners` are the patches' top-left (y, x) and `side` their size, in level-0 px or, if `in_um`, in µm.

    Either is None where the files do not state it. `slide_shape` is level 0's (height, width).
    """

    path: Path
    kind: Kind
    count: int
    fingerprint: str
    corners: np.ndarray | None = None
    side: float | None = None
    in_um: bool = False
    slide_shape: tuple[int, int] | None = None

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
        vectors = np.empty((self.count, self.kind.width), np.float16)
        with _opened(self.path) as (values, _):
            for start in range(0, self.count, ROWS_AT_ONCE):
                rows = _tensor(values[start : start + ROWS_AT_ONCE])
                low, high = rows.aminmax()
                if not (low.isfinite() and high.isfinite()):
                    raise SlideError(f"{self.path}: some of its features are NaN or infinite.")
                if max(-float(low), float(high)) > torch.finfo(torch.float16).max:
                    raise SlideError(f"{self.path}: some of its features lie beyond ±65,504.")
                torch.from_numpy(vectors[start : start + len(rows)]).copy_(rows)
        return vectors


def read_features(path: Path) -> FeatureFile:
    """Read what a file says of its patches. The features themselves are read when they are used."""
    with _opened(path) as (values, file):
        _check_shape(values, file, path)
        count, width = values.shape
        ends = (_tensor(values[row : row + 1]).float().numpy() for row in (0, count // 2, count - 1))
        bare = FeatureFile(path, Kind(width, "CLAM"), count, digest(count, *ends))
        if "feats" in file:
            return _from_stamp(bare, file)
        if "coords" in file and "patch_size_level0" in file["coords"].attrs:
            return _from_trident(bare, file)
        return _from_clam(bare, file)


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
    for folder in ("h5_files", "patches"):
        beside = bare.path.parent.parent / folder / f"{bare.path.stem}.h5"
        if beside != bare.path and beside.is_file() and bare.path.parent.name in ("h5_files", "pt_files"):
            with h5py.File(beside, "r") as other:
                if "coords" in other and other["coords"].shape == (bare.count, 2):
                    theirs = _corners(other, bare)
                    corners = theirs if corners is None else corners
                    stated |= other["coords"].attrs if np.array_equal(corners, theirs) else {}  # type: ignore[arg-type]
    if "patch_size" not in stated or "downsample" not in stated:
        return replace(bare, corners=corners)
    side = _side(stated["patch_size"] * np.ravel(stated["downsample"])[0])
    return replace(
        bare, kind=replace(bare.kind, pixels=int(stated["patch_size"])), corners=corners, side=side
    )


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Mapping[str, Any]]]:
    """Yield the features, unread, and the HDF5 file that has them, which is empty for a tensor."""
    try:
        if not path.stat().st_size:
            raise SlideError(f"{path}: the file is empty.")
        if path.suffix.lower() == ".pt":
            tensor = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
            if not isinstance(tensor, torch.Tensor):
                raise SlideError(f"{path}: it holds a {type(tensor).__name__}, not a tensor of features.")
            yield tensor.detach(), {}
            return
        with h5py.File(path, "r") as file:
            if (values := file.get("feats", file.get("features"))) is None:
                raise SlideError(f"{path}: it has no features, only {', '.join(file) or 'an empty header'}.")
            yield values, file
    except SlideError:
        raise
    except pickle.UnpicklingError as error:
        raise SlideError(f"{path}: it holds more than a plain tensor, so it is not opened.") from error
    except (*DAMAGE, EOFError) as error:
        reason = str(error).partition("\n")[0][:200]
        raise SlideError(f"{path}: cannot be read as features ({reason}).") from error


def _check_shape(values: Any, file: Any, path: Path) -> None:
    shape = tuple(values.shape)
    if not math.prod(shape):
        raise SlideError(f"{path}: it has no patches.")
    if len(shape) != 2 or (file and _text(file.attrs.get("feat_type", "tile")) != "tile"):
        raise SlideError(f"{path}: it does not have a row of features for each patch; its shape is {shape}.")
    if shape[1] > MOST_WIDTH or math.prod(shape) > MOST_VALUES:
        raise SlideError(
            f"{path}: the limits are {MOST_WIDTH:,} features a patch and {MOST_VALUES:,} in all."
        )


def _corners(file: Any, bare: FeatureFile) -> np.ndarray | None:
    if "coords" not in file:
        return None
    if file["coords"].shape != (bare.count, 2):
        raise SlideError(f"{bare.path}: it has {bare.count} rows of features, but not as many positions.")
    corners = file["coords"][...].astype(float)[:, ::-1]
    if not np.isfinite(corners).all():
        raise SlideError(f"{bare.path}: some of its positions are NaN or infinite.")
    return corners


def _side(stated: Any) -> float:
    if not 0 < float(stated) < math.inf:
        raise ValueError(f"its patches' size is {stated}")
    return float(stated)


def _tensor(values: Any) -> torch.Tensor:
    if isinstance(values, np.ndarray):
        return torch.from_numpy(values.astype(values.dtype.newbyteorder("="), copy=False))
    return values


def _maker(tool: str, encoder: Any) -> str:
    """STAMP appends the hash of its own code, which changes with releases that compute the same."""
    name = re.sub(r"-[0-9a-f]{8}$", "", _text(encoder))
    return f"{tool} {re.sub(r'[^A-Za-z0-9_.+/-]', '_', name)[:60]}".strip()


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
