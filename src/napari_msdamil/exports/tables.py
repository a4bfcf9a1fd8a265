"""A result as rows of tables. Places are in µm from the slide's corner."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from napari_msdamil.exports.hot_spots import HotSpot, compartments
from napari_msdamil.storage.results.result import Result

SPOT_COLUMNS = [
    *("slide", "rank", "scale", "x_um", "y_um", "side_um"),
    *("attention", "prediction", "evidence", "compartment"),
]


def patch_table(result: Result) -> pd.DataFrame:
    """Return a row for each patch at each scale."""
    columns = {"attention_logit": result.attention, "attention": result.weights} if result.attends else {}
    if result.all_outputs:
        columns |= {f"evidence_{name}": result.evidence(name) for name in result.probabilities}
    tables = []
    for scale, heatmap in result.attention.items():
        known = np.nonzero(np.isfinite(heatmap.values))
        y, x = (centres[index] for centres, index in zip(heatmap.centres(), known, strict=True))
        table = pd.DataFrame({"scale": scale, "x_um": x, "y_um": y, "side_um": heatmap.cell})
        table = table.assign(**{name: maps[scale].values[known] for name, maps in columns.items()})
        if result.mask:
            table["compartment"] = compartments(result.mask, np.column_stack([y, x]), heatmap.cell)
        tables.append(table)
    return pd.concat(tables)


def spot_rows(slide: str, result: Result, spots: Sequence[HotSpot]) -> list[tuple[Any, ...]]:
    """Return rows with `SPOT_COLUMNS`."""
    return [
        (
            *(slide, each.rank, each.place.scale, *each.place.centre[::-1], each.place.side),
            *(each.attention, result.prediction, each.evidence, each.compartment),
        )
        for each in spots
    ]
