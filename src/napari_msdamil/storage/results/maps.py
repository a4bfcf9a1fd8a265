"""A `Map`, and a member's `Outputs`, as zarr arrays in a folder. What makes no sense raises ValueError."""

import math
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, field_validator

from napari_msdamil.core.arrays import read_array, write_array
from napari_msdamil.core.maps import Map
from napari_msdamil.methods.fine import detail_shape
from napari_msdamil.methods.outputs import Outputs
from napari_msdamil.methods.pooling.readout import Readout, has_penalties
from napari_msdamil.tissues.grid import Grid
from napari_msdamil.tissues.scattered import Scattered

MAP_CHUNKS = (2048, 2048)
PATCHES_A_CHUNK = 2**17
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class OutputsFacts(BaseModel):
    temperatures: list[Positive]
    weight: Positive
    pooling: str
    in_bags: bool
    slivers: bool
    tissue: bool
    shifts: list[list[FiniteFloat]] = []
    readouts: list[Readout] = []
    network_weights: list[Positive] = []
    detail: bool = False
    encoded: bool = False

    @field_validator("readouts", mode="before")
    @classmethod
    def _of_format2(cls, readouts: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return [
            {name.replace("large_", "fallback_"): value for name, value in each.items()} for each in readouts
        ]


def write_map(folder: Path, layer: Map) -> None:
    origin = [float(each) for each in layer.origin]
    write_array(folder, layer.values, MAP_CHUNKS, cell=float(layer.cell), origin=origin, span=layer.span)


def read_map(folder: Path) -> Map:
    values, place = read_array(folder)
    y, x = map(float, place["origin"])
    if values.ndim != 2 or not values.size or not math.isfinite(y + x) or not 0 < place["cell"] < math.inf:
        raise ValueError(f"{folder.name} is not a map")
    if not 1 <= (span := int(place.get("span", 1))) <= min(values.shape):
        raise ValueError(f"{folder.name} is smaller than its patches")
    return Map(values, place["cell"], (y, x), span)


def write_outputs(folder: Path, prefix: str, outputs: Outputs) -> dict[str, Any]:
    """Write the arrays, and return the facts that `read_outputs` needs besides."""
    for index, (grid, values) in enumerate(zip(outputs.grids, outputs.values, strict=True)):
        write_array(folder / f"{prefix}cells_{index}", grid.cells, (PATCHES_A_CHUNK,), size=grid.size)
        write_array(folder / f"{prefix}outputs_{index}", values, (len(values), PATCHES_A_CHUNK))
    for name in ("shares", "detail", "encoded"):
        for index, values in enumerate(getattr(outputs, name)):
            write_array(folder / f"{prefix}{name}_{index}", values, (PATCHES_A_CHUNK,))
    if outputs.tissue:
        write_map(folder / f"{prefix}tissue", outputs.tissue)
    facts = {name: getattr(outputs, name) for name in OutputsFacts.model_fields}
    facts |= {
        "tissue": outputs.tissue is not None,
        "detail": bool(outputs.detail),
        "encoded": bool(outputs.encoded),
    }
    return facts | {"readouts": [*map(vars, outputs.readouts)]}


def read_outputs(
    folder: Path, prefix: str, facts: OutputsFacts, maps: dict[float, Map], classes: int
) -> Outputs:
    """`maps` are the member's heatmaps, on whose cells its patches lie."""
    grids = []
    values = []
    columns = 1 + classes + has_penalties(facts.readouts)
    for index, (scale, heatmap) in enumerate(maps.items()):
        cells, patch = read_array(folder / f"{prefix}cells_{index}")
        grids.append(_grid(scale, patch["size"], cells, heatmap))
        values.append(read_array(folder / f"{prefix}outputs_{index}")[0])
        if values[-1].shape != (len(facts.temperatures), len(cells), columns):
            raise ValueError("its outputs do not fit its patches and classes")
    tissue = read_map(folder / f"{prefix}tissue") if facts.tissue else None
    shares = [
        read_array(folder / f"{prefix}shares_{index}")[0] for index in range(len(maps)) if facts.readouts
    ]
    detail = [
        _read_detail(folder / f"{prefix}detail_{index}", grid, classes)
        for index, grid in enumerate(grids)
        if facts.detail
    ]
    encoded = [
        read_array(folder / f"{prefix}encoded_{index}")[0].reshape(len(grid))
        for index, grid in enumerate(grids)
        if facts.encoded
    ]
    arrays: dict[str, Any] = {
        "grids": grids,
        "values": values,
        "shares": shares,
        "tissue": tissue,
        "detail": detail,
        "encoded": encoded,
    }
    outputs = Outputs(**dict(facts) | arrays)
    if (shares or facts.shifts) and not np.isfinite(outputs.probabilities()).all():
        raise ValueError("its outputs give no answer")
    return outputs


def _read_detail(folder: Path, grid: Grid, classes: int) -> np.ndarray:
    detail = read_array(folder)[0]
    if detail.shape != detail_shape(grid, classes):
        raise ValueError("its fine maps do not fit its patches and classes")
    return detail


def _grid(scale: float, size: int, cells: np.ndarray, heatmap: Map) -> Grid:
    """Another tool's patches lie between the cells, or nowhere."""
    shape = heatmap.values.shape
    if cells.dtype.kind != "f":
        np.ravel_multi_index(tuple(cells.T), shape)  # raises for a cell outside the map
        return Grid(scale, size, heatmap.cell, shape, cells)
    if (cells < 0).any() or (cells.round() + heatmap.span > shape).any():
        raise ValueError("a patch lies outside its map")
    return Scattered(scale, size, heatmap.cell, shape, cells, heatmap.span * heatmap.cell, heatmap.origin)
