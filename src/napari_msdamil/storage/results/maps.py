"""A `Map`, and a member's `Outputs`, as zarr arrays in a folder. What makes no sense raises ValueError."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from napari_msdamil.core.arrays import read_array, write_array
from napari_msdamil.core.maps import Map
from napari_msdamil.methods.outputs import Outputs
from napari_msdamil.tissues.grid import Grid

POOLING = ("temperatures", "weight", "pooling", "in_bags", "slivers")
MAP_CHUNKS, PATCHES_A_CHUNK = (2048, 2048), 2**17


def write_map(folder: Path, found: Map) -> None:
    origin = [float(each) for each in found.origin]
    write_array(folder, found.values, MAP_CHUNKS, cell=float(found.cell), origin=origin)


def read_map(folder: Path) -> Map:
    values, place = read_array(folder)
    y, x = map(float, place["origin"])
    if values.ndim != 2 or not values.size or not math.isfinite(y + x) or not all_positive(place["cell"]):
        raise ValueError(f"{folder.name} is not a map")
    return Map(values, place["cell"], (y, x))


def write_outputs(folder: Path, prefix: str, outputs: Outputs) -> dict[str, Any]:
    """Write the arrays, and return the facts that `read_outputs` needs besides."""
    for index, (grid, values) in enumerate(zip(outputs.grids, outputs.values, strict=True)):
        write_array(folder / f"{prefix}cells_{index}", grid.cells, (PATCHES_A_CHUNK,), size=grid.size)
        write_array(folder / f"{prefix}outputs_{index}", values, (len(values), PATCHES_A_CHUNK))
    if outputs.tissue:
        write_map(folder / f"{prefix}tissue", outputs.tissue)
    return {name: getattr(outputs, name) for name in POOLING} | {"tissue": outputs.tissue is not None}


def read_outputs(
    folder: Path, prefix: str, facts: dict[str, Any], maps: dict[float, Map], classes: int
) -> Outputs:
    """`maps` are the member's heatmaps, on whose cells its patches lie."""
    grids, values = [], []
    for index, (scale, found) in enumerate(maps.items()):
        cells, patch = read_array(folder / f"{prefix}cells_{index}")
        np.ravel_multi_index(tuple(cells.T), found.values.shape)  # raises for a cell outside the map
        grids.append(Grid(scale, patch["size"], found.cell, found.values.shape, cells))
        values.append(read_array(folder / f"{prefix}outputs_{index}")[0])
        if values[-1].shape != (len(facts["temperatures"]), len(cells), 1 + classes):
            raise ValueError("its outputs do not fit its patches and classes")
    if not all_positive(facts["weight"], *facts["temperatures"]):
        raise ValueError("a weight or temperature is not above 0")
    tissue = read_map(folder / f"{prefix}tissue") if facts["tissue"] else None
    return Outputs(grids=grids, values=values, tissue=tissue, **{name: facts[name] for name in POOLING})


def all_positive(*numbers: float) -> bool:
    return all(0 < each < math.inf for each in numbers)
