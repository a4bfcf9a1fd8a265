"""OME-Zarr 0.4 and 0.5 folders."""

import json
import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from napari_msdamil.slides.readers.source import (
    MAX_TILE_PIXELS,
    MICRONS_PER_UNIT,
    Level,
    Pair,
    names_fluorophore,
)

OURS = "msdamil"
"""The attribute that marks a result or an export."""
LEAST_TILE = 256


def image_folder(folder: Path) -> Path | None:
    """Return the folder's image: itself, or the first of those that bioformats2raw wrote into it."""
    image = folder / "0" if "bioformats2raw.layout" in _attributes(folder) else folder
    return image if "multiscales" in _attributes(image) and OURS not in _attributes(folder) else None


class ZarrSource:
    """The first time point and the middle focal plane of an image."""

    format = "OME-Zarr"
    profile: bytes | None = None

    def __init__(self, folder: Path) -> None:
        attributes = _attributes(folder)
        image = attributes["multiscales"][0]
        self._axes = [axis["name"].lower() for axis in image["axes"]]
        self._folders = [folder.absolute() / each["path"] for each in image["datasets"]]
        if any(Path(each["path"]).is_absolute() or ".." in each["path"] for each in image["datasets"]):
            raise ValueError("it names arrays outside its folder")
        self._arrays = list(map(_open_array, self._folders))
        sizes = [self._yx(_scale(each)) for each in image["datasets"]]
        self.levels = [
            Level(
                self._yx(array.shape), self._tile(array), size[1] / sizes[0][1] if size != sizes[0] else None
            )
            for array, size in zip(self._arrays, sizes, strict=True)
        ]
        units = self._yx([MICRONS_PER_UNIT.get(axis.get("unit"), 0.0) for axis in image["axes"]])
        y, x = np.multiply(sizes[0], units) * self._yx(_scale(image) or [1] * len(self._axes))
        self.spacing: Pair | None = (float(y), float(x)) if y and x else None
        channels = dict(zip(self._axes, self._arrays[0].shape, strict=True)).get("c")
        coloured = channels == 3 or (channels == 4 and self._arrays[0].dtype == np.uint8)
        names = [str(each.get("label")) for each in attributes.get("omero", {}).get("channels", [])]
        self.brightfield = coloured and not names_fluorophore(names)

    def files(self) -> list[Path]:
        paths = (path for each in self._folders for path in each.rglob("*") if path.is_file())
        return sorted(path for path in paths if path.name == ".zarray" or not path.name.startswith("."))

    def tile(self, level: int, row: int, column: int) -> np.ndarray:
        top, left, height, width = self.levels[level].window(row, column)
        array = self._arrays[level]
        wanted = {"y": slice(top, top + height), "x": slice(left, left + width)}
        wanted["c"] = slice(4 if self.brightfield else 3)
        sizes = zip(self._axes, array.shape, strict=True)
        pixels = array[tuple(wanted.get(name, size // 2 * (name == "z")) for name, size in sizes)]
        kept = [name for name in self._axes if name in wanted]
        order = [kept.index(name) for name in "yxc" if name in kept]
        return np.ascontiguousarray(np.atleast_3d(pixels.transpose(order)))

    def _yx(self, values: Any) -> tuple[Any, Any]:
        return values[self._axes.index("y")], values[self._axes.index("x")]

    def _tile(self, array: Any) -> tuple[int, int]:
        height, width = (side * max(1, LEAST_TILE // side) for side in self._yx(array.chunks))
        return height, width


def _open_array(folder: Path) -> Any:
    import zarr

    array = zarr.open_array(folder, mode="r")
    if "pickle" in str(array.metadata.to_dict()).lower():
        raise ValueError("it holds pickled data, which could run code")
    if array.dtype.kind != "u" or array.dtype.itemsize > 2:
        raise ValueError(f"its pixels are {array.dtype}, not 8 or 16-bit integers")
    if math.prod(array.chunks) > 4 * MAX_TILE_PIXELS:
        raise ValueError(f"it claims chunks of more than {MAX_TILE_PIXELS:,} pixels")
    return array


def _scale(node: dict[str, Any]) -> list[float] | None:
    transformations = node.get("coordinateTransformations") or []
    return next((each["scale"] for each in transformations if "scale" in each), None)


def _attributes(folder: Path) -> dict[str, Any]:
    """Return a group's attributes, with those that version 0.5 keeps under "ome"."""
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        if (folder / ".zattrs").is_file():
            return dict(json.loads((folder / ".zattrs").read_bytes()))
        attributes = dict(json.loads((folder / "zarr.json").read_bytes())["attributes"])
        return attributes | attributes.get("ome", {})
    return {}
