"""Each marker's counts and its agreement with attention, in the result's folder or beside the alignments."""

import json
import math
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, TypeAdapter

from napari_msdamil.core.files import PathLike, write_file
from napari_msdamil.storage.results.result import AGREEMENT

if TYPE_CHECKING:
    from napari_msdamil.ihc.agreement.comparison import Comparison


class StoredAgreement(BaseModel):
    """`spearman` is DAB's correlation with the finest attention, and `rows` are those of agreement.csv."""

    spearman: float | None
    rows: list[dict[str, Any]] = []

    @property
    def counts(self) -> dict[str, Any]:
        """The `COUNT_COLUMNS` that were measured, with their `dab_threshold`. Empty if uncounted."""
        from napari_msdamil.storage.results.agreement_table import COUNT_COLUMNS

        row = self.rows[0] if self.rows and "kind" in self.rows[0] else {}
        return {name: row[name] for name in ("dab_threshold", *COUNT_COLUMNS) if name in row}


SCHEMA = TypeAdapter(dict[str, StoredAgreement | float | None])


def save_agreement(
    result: PathLike, marker: str, comparison: "Comparison", without: Collection[str] = ()
) -> None:
    """The counts of the regions `without` are not stored."""
    from napari_msdamil.ihc.agreement.comparison import BASELINE, MASK
    from napari_msdamil.storage.results.agreement_table import comparison_rows

    scored = (each for name, each in comparison.agreements.items() if name not in (MASK, BASELINE))
    value = next((float(each.spearman.value) for each in scored), math.nan)
    left_out = tuple(f"{region}_" for region in without)
    rows = [
        {name: cell for name, cell in row.items() if not name.startswith(left_out)}
        for row in comparison_rows(comparison)
    ]
    new = StoredAgreement(spearman=value if math.isfinite(value) else None, rows=rows)
    known = {name: dict(each) for name, each in (agreements_in(result) | {marker: new}).items()}
    write_file(Path(result) / AGREEMENT, json.dumps(known, default=lambda number: number.item()))


def agreements_in(result: PathLike) -> dict[str, StoredAgreement]:
    """A damaged file counts as none, since comparing remakes it. Format 1 has the correlations alone."""
    try:
        known = SCHEMA.validate_json(Path(result, AGREEMENT).read_bytes())
    except (OSError, ValueError):
        return {}
    return {
        name: each if isinstance(each, StoredAgreement) else StoredAgreement(spearman=each)
        for name, each in known.items()
    }


def load_agreements(result: PathLike) -> dict[str, float | None]:
    """Return the correlations by marker."""
    return {marker: each.spearman for marker, each in agreements_in(result).items()}
