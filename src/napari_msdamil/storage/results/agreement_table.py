"""The table of agreement with IHC and of its counts, and tables of landmarks."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from typing import Any

import numpy as np
import pandas as pd

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import Failure, InputError
from napari_msdamil.core.files import PathLike
from napari_msdamil.ihc.agreement.bootstrap import Statistic
from napari_msdamil.ihc.agreement.comparison import Comparison
from napari_msdamil.ihc.agreement.measures import positive_share
from napari_msdamil.ihc.counting.shares import REGIONS, Count
from napari_msdamil.ihc.registration.landmarks import MOST
from napari_msdamil.storage.results.tables import OK

FIGURES = ("spearman", "auc", "dice")
ENDS = ("", "_low", "_high")
COLUMNS = (
    *("slide", "patient", "label", "marker", "ihc", "map", "status"),
    *(f"{figure}{end}" for figure in FIGURES for end in ENDS),
    *("dab_threshold", "positive_share", "positive_cells", "map_threshold", "cells"),
    *("cell", "block", "alignment_error", "unit", "matched", "mirrored", "landmarks", "pieces_left_out"),
    *("coarse_maps", "warnings"),
)
COUNT_COLUMNS = (
    *("kind", "count_status", "fields_counted"),
    *(
        f"{region}_{name}"
        for region in REGIONS
        for name in ("counted", *(figure + end for figure in ("percent", "h_score") for end in ENDS))
    ),
)
"""The table has those that some row has."""
LANDMARK_COLUMNS = ["he_x", "he_y", "ihc_x", "ihc_y"]

AgreementRow = dict[str, Any]


def agreement_rows(
    case: Case, marker: str, outcome: Comparison | Failure | list[AgreementRow]
) -> list[AgreementRow]:
    """Return a row for each map. A list is what `comparison_rows` gave."""
    who = {"slide": case.name, "patient": case.patient, "label": case.label, "marker": marker}
    if isinstance(outcome, Failure):
        return [who | {"ihc": str(case.ihc[marker]), "status": outcome.reason}]
    return [who | row for row in (outcome if isinstance(outcome, list) else comparison_rows(outcome))]


def comparison_rows(comparison: Comparison) -> list[AgreementRow]:
    common = {"ihc": str(comparison.aligned.ihc.path)} | _settings(comparison)
    if comparison.count:
        common |= count_cells(comparison.count)
    elif comparison.uncounted:
        common["count_status"] = comparison.uncounted
    rows = []
    for name, scores in comparison.agreements.items():
        row = {
            "map": name,
            "status": scores.note or OK,
            "map_threshold": scores.threshold,
            "block": scores.block,
        }
        for figure in FIGURES:
            row |= _cells(figure, getattr(scores, figure))
        rows.append(common | row)
    return rows


def count_cells(count: Count) -> AgreementRow:
    cells: AgreementRow = {"kind": count.fields.kind, "count_status": OK, "fields_counted": count.done}
    for region, share in count.shares.items():
        cells[f"{region}_counted"] = share.counted
        cells |= _cells(f"{region}_percent", share.percent) | _cells(f"{region}_h_score", share.h_score)
    return cells


def statistic_in(row: Mapping[str, Any], figure: str) -> Statistic:
    return Statistic(*(float(row.get(figure + end, math.nan)) for end in ENDS))


def _cells(figure: str, statistic: Statistic) -> AgreementRow:
    return {figure + end: value for end, value in zip(ENDS, astuple(statistic), strict=True)}


def agreement_table(rows: Sequence[dict[str, Any]]) -> pd.DataFrame:
    known = set().union(*rows)
    columns = [*COLUMNS, *(name for name in COUNT_COLUMNS if name in known)]
    whole = ["positive_cells", "cells", "landmarks", "pieces_left_out"]
    whole += [name for region in REGIONS if (name := f"{region}_counted") in known]
    return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(whole, "Int64")).round(4)


def read_landmarks(path: PathLike) -> np.ndarray:
    """Return the (n, 2, 2) pairs of a CSV file."""
    try:
        return pd.read_csv(path, nrows=MOST + 1)[LANDMARK_COLUMNS].to_numpy(float).reshape(-1, 2, 2)
    except (KeyError, ValueError) as error:
        raise InputError(f"{path}: landmarks need the number columns he_x, he_y, ihc_x, ihc_y.") from error


def _settings(comparison: Comparison) -> dict[str, Any]:
    warp = comparison.aligned.warp
    shares = comparison.positive()
    return {
        "dab_threshold": comparison.threshold,
        "positive_share": positive_share(shares),
        "positive_cells": (shares.values >= positive_share(shares)).sum(),
        "cells": comparison.cells,
        "cell": comparison.tissue.cell,
        "alignment_error": comparison.error,
        "unit": comparison.unit,
        "matched": warp.matched or None,
        "mirrored": warp.mirrored,
        "landmarks": len(warp.landmarks),
        "pieces_left_out": len(warp.lost),
        "coarse_maps": comparison.coarse,
        "warnings": " ".join(comparison.warnings),
    }
