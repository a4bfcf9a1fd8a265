"""A result as rows of tables. Places are in µm from the slide's corner."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from napari_msdamil.exports.hot_spots import HotSpot, compartments
from napari_msdamil.methods.contributions import contributions
from napari_msdamil.storage.results.result import Result

SPOT_COLUMNS = [
    *("slide", "rank", "scale", "x_um", "y_um", "side_um"),
    *("attention", "prediction", "evidence", "compartment", "contribution"),
]


def patch_table(result: Result) -> pd.DataFrame:
    """Return a row for each patch at each scale."""
    columns = {"attention_logit": result.attention, "attention": result.weights} if result.attends else {}
    if result.all_outputs:
        columns |= {f"evidence_{name}": result.evidence(name) for name in result.probabilities}
    tables = []
    for scale, heatmap in result.attention.items():
        y, x = _centres(result, scale).T
        side = heatmap.span * heatmap.cell
        table = pd.DataFrame({"scale": scale, "x_um": x, "y_um": y, "side_um": side})
        table = table.assign(**{name: maps[scale].at(y, x) for name, maps in columns.items()})
        if result.mask:
            table["compartment"] = compartments(result.mask, np.column_stack([y, x]), side)
        for name in [] if result.why_no_contributions else result.probabilities:
            table[f"contribution_{name}"] = _contributions(result, name, scale, np.column_stack([y, x]))
        tables.append(table)
    return pd.concat(tables)


def _contributions(result: Result, name: str, scale: float, centres: np.ndarray) -> np.ndarray:
    """Return those of the patches with these middles. A map would mix patches that overlap."""
    members = result.all_outputs
    totals: dict[tuple[float, ...], float] = defaultdict(float)
    for member, scales in zip(
        members, contributions(members, result.task.outputs.index(name)).patches, strict=True
    ):
        for grid, values in zip(member.grids, scales, strict=True):
            for centre, value in zip(grid.centres().round(2).tolist(), values, strict=True):
                totals[grid.scale, *centre] += value
    return np.array([totals[scale, *centre] for centre in centres.round(2).tolist()])


def _centres(result: Result, scale: float) -> np.ndarray:
    """Return each patch's middle, row by row. Patches that overlap are not the cells of their map."""
    heatmap = result.attention[scale]
    own = [grid.centres() for each in result.all_outputs for grid in each.grids if grid.scale == scale]
    if heatmap.span > 1 and own:
        return np.unique(np.concatenate(own), axis=0)
    return (np.argwhere(np.isfinite(heatmap.values)) + 0.5) * heatmap.cell + heatmap.origin


def spot_rows(slide: str, result: Result, spots: Sequence[HotSpot]) -> list[tuple[Any, ...]]:
    """Return rows with `SPOT_COLUMNS`."""
    return [
        (
            *(slide, each.rank, each.place.scale, *each.place.centre[::-1], each.place.side),
            *(each.attention, result.prediction, each.evidence, each.compartment, each.contribution),
        )
        for each in spots
    ]
