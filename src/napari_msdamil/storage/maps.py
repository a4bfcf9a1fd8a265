"""A `Map`, and a member's `Outputs`, as arrays in a zarr group. A missing or changed chunk is an error."""

from typing import Any

import numpy as np
import zarr
from zarr.codecs import ZstdCodec

from napari_msdamil.core.maps import Map
from napari_msdamil.methods.outputs import Outputs
from napari_msdamil.slides.grid import Grid

POOLING = ("temperatures", "weight", "pooling", "in_bags", "slivers")


def write_map(group: zarr.Group, name: str, found: Map) -> None:
    place = {"cell": float(found.cell), "origin": [float(each) for each in found.origin]}
    _write(group, name, found.values, 4096, place)


def read_map(group: zarr.Group, name: str) -> Map:
    values, place = _read(group, name)
    y, x = place["origin"]
    return Map(values, place["cell"], (y, x))


def write_outputs(group: zarr.Group, prefix: str, outputs: Outputs) -> dict[str, Any]:
    """Write the arrays, and return the facts that `read_outputs` needs besides."""
    for index, (grid, values) in enumerate(zip(outputs.grids, outputs.values, strict=True)):
        lattice = {"scale": float(grid.scale), "size": grid.size, "stride": float(grid.stride)}
        _write(group, f"{prefix}cells_{index}", grid.cells, 2**20, lattice | {"shape": list(grid.shape)})
        _write(group, f"{prefix}outputs_{index}", values, 2**16, {})
    if outputs.tissue:
        write_map(group, f"{prefix}tissue", outputs.tissue)
    facts = {name: getattr(outputs, name) for name in POOLING}
    return facts | {"grids": len(outputs.grids), "tissue": outputs.tissue is not None}


def read_outputs(group: zarr.Group, prefix: str, facts: dict[str, Any]) -> Outputs:
    lattices = [_read(group, f"{prefix}cells_{index}") for index in range(facts["grids"])]
    return Outputs(
        grids=[Grid(cells=cells, **each | {"shape": tuple(each["shape"])}) for cells, each in lattices],
        values=[_read(group, f"{prefix}outputs_{index}")[0] for index in range(facts["grids"])],
        tissue=read_map(group, f"{prefix}tissue") if facts["tissue"] else None,
        **{name: facts[name] for name in POOLING},
    )


def _write(group: zarr.Group, name: str, values: np.ndarray, chunk: int, facts: dict[str, Any]) -> None:
    group.create_array(
        name,
        data=values,
        chunks=tuple(min(side, chunk) for side in values.shape),
        compressors=ZstdCodec(checksum=True),
        attributes=facts,
        config={"write_empty_chunks": True},
    )


def _read(group: zarr.Group, name: str) -> tuple[np.ndarray, dict[str, Any]]:
    array = group[name]
    if array.nchunks_initialized != array.nchunks:
        raise ValueError(f"a part of {name} is missing")
    return array[...], dict(array.attrs)
