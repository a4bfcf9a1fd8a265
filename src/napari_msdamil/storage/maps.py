"""A `Map` as an array in a zarr group."""

import zarr

from napari_msdamil.core.maps import Map


def write_map(group: zarr.Group, name: str, found: Map) -> None:
    place = {"cell": float(found.cell), "origin": [float(each) for each in found.origin]}
    chunks = tuple(min(side, 2048) for side in found.values.shape)
    group.create_array(
        name, data=found.values, chunks=chunks, attributes=place, config={"write_empty_chunks": True}
    )


def read_map(group: zarr.Group, name: str) -> Map:
    array = group[name]
    if array.nchunks_initialized != array.nchunks:
        raise ValueError(f"a part of the map {name} is missing")
    y, x = array.attrs["origin"]
    return Map(array[...], array.attrs["cell"], (y, x))
