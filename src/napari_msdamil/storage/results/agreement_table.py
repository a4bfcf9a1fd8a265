"""The table of agreement with IHC, and tables of landmarks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import Failure, InputError
from napari_msdamil.core.files import PathLike
from napari_msdamil.ihc.agreement.comparison import Comparison
from napari_msdamil.ihc.agreement.measures import positive_share
from napari_msdamil.ihc.registration.landmarks import MOST
from napari_msdamil.storage.results.tables import OK

FIGURES = ("spearman", "auc", "dice")
COLUMNS = (
    *("slide", "patient", "label", "marker", "ihc", "map", "status"),
    *(f"{figure}{end}" for figure in FIGURES for end in ("", "_low", "_high")),
    *("dab_threshold", "positive_share", "positive_cells", "map_threshold", "cells"),
    *("cell", "block", "alignment_error", "unit", "matched", "mirrored", "landmarks", "pieces_left_out"),
    "coarse_maps",
)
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
    rows = []
    for name, scores in comparison.agreements.items():
        row = {
            "map": name,
            "status": scores.note or OK,
            "map_threshold": scores.threshold,
            "block": scores.block,
        }
        for figure in FIGURES:
            each = getattr(scores, figure)
            row |= {figure: each.value, f"{figure}_low": each.low, f"{figure}_high": each.high}
        rows.append(common | row)
    return rows


def agreement_table(rows: Sequence[dict[str, Any]]) -> pd.DataFrame:
    counts = dict.fromkeys(("positive_cells", "cells", "landmarks", "pieces_left_out"), "Int64")
    return pd.DataFrame(rows, columns=list(COLUMNS)).astype(counts).round(4)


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
    }
