"""A result's maps as OME-Zarr 0.4 images, in µm. By OME's convention, 0 is the middle of the first pixel."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from napari_msdamil.core.arrays import new_store
from napari_msdamil.core.files import atomic_folder
from napari_msdamil.core.maps import Map
from napari_msdamil.storage.results.result import Result

CHUNK = 1024
AXES = [{"name": "c", "type": "channel"}, *({"name": n, "type": "space", "unit": "micrometer"} for n in "yx")]


def write_maps(folder: Path, result: Result) -> None:
    """At each scale, write attention and evidence, with a channel for each class, by patch and fine.

    Contributions are by patch alone.
    """
    evidence = {name: result.evidence(name) for name in result.probabilities if result.all_outputs}
    images = {"mask": {"mask": result.mask}} if result.mask else {}
    for scale, heatmap in result.attention.items():
        if result.attends:
            images[f"attention_{scale:g}"] = {"attention logit": heatmap}
        if evidence:
            images[f"evidence_{scale:g}"] = {name: maps[scale] for name, maps in evidence.items()}
    for name in [] if result.why_no_contributions else result.probabilities:
        for scale, each in result.contribution(name).items():
            images.setdefault(f"contribution_{scale:g}", {})[name] = each
    if result.all_outputs:
        fine = {name: result.fine_evidence(name) for name in result.probabilities}
        for scale, heatmap in result.fine_attention().items():
            if result.attends:
                images[f"fine_attention_{scale:g}"] = {"attention logit": heatmap}
            images[f"fine_evidence_{scale:g}"] = {name: maps[scale] for name, maps in fine.items()}
    with atomic_folder(folder) as temporary:
        for name, channels in images.items():
            with new_store(temporary / f"{name}.ome.zarr") as store:
                _write_image(store, name, channels, result.mpp or 0)


def _write_image(store: Any, name: str, channels: Mapping[str, Map], mpp: float) -> None:
    """A coarser level takes every second cell, so that the first stays where it is."""
    first = next(iter(channels.values()))
    levels = [np.stack([each.values for each in channels.values()])]
    while max(levels[-1].shape) > CHUNK:
        levels.append(levels[-1][:, ::2, ::2])
    middle = [float(corner + (first.cell - mpp) / 2) for corner in first.origin]
    datasets = [_dataset(index, first.cell * 2**index, middle) for index in range(len(levels))]
    about = {
        "multiscales": [{"version": "0.4", "name": name, "axes": AXES, "datasets": datasets}],
        "omero": {"channels": [_channel(label, heatmap.values) for label, heatmap in channels.items()]},
    }
    group = zarr.open_group(store, mode="w", zarr_format=2, attributes=about)
    for index, values in enumerate(levels):
        group.create_array(
            str(index),
            data=values,
            chunks=(1, *(min(side, CHUNK) for side in values.shape[1:])),
            fill_value=np.nan if values.dtype.kind == "f" else 0,
            chunk_key_encoding={"name": "v2", "separator": "/"},
        )


def _dataset(index: int, cell: float, middle: list[float]) -> dict[str, Any]:
    steps = [
        {"type": "scale", "scale": [1.0, cell, cell]},
        {"type": "translation", "translation": [0.0, *middle]},
    ]
    return {"path": str(index), "coordinateTransformations": steps}


def _channel(label: str, values: np.ndarray) -> dict[str, Any]:
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    window = {"min": low, "max": high, "start": low, "end": high}
    return {"label": label, "color": "FFFFFF", "active": True, "window": window}
