"""How a result's attention agrees with each marker. It lies in the result's folder, and goes with it."""

import json
import math
from pathlib import Path

from pydantic import TypeAdapter

from napari_msdamil.core.files import PathLike, atomic_file
from napari_msdamil.ihc.agreement.comparison import BASELINE, MASK, Comparison

FILE = "agreement.json"
SCHEMA = TypeAdapter(dict[str, float | None])


def save_agreement(result: PathLike, marker: str, comparison: Comparison) -> None:
    """Keep Spearman's correlation of DAB with the attention at the finest scale, or that there is none."""
    scored = (each for name, each in comparison.agreements.items() if name not in (MASK, BASELINE))
    value = next((float(each.spearman.value) for each in scored), math.nan)
    known = load_agreements(result) | {marker: value if math.isfinite(value) else None}
    with atomic_file(Path(result) / FILE) as draft:
        draft.write_text(json.dumps(known), encoding="utf-8")


def load_agreements(result: PathLike) -> dict[str, float | None]:
    """Return the correlations by marker. A damaged file counts as none, since comparing remakes it."""
    try:
        return SCHEMA.validate_json((Path(result) / FILE).read_bytes())
    except (OSError, ValueError):
        return {}
