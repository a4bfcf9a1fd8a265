"""The table of encoders in words, for the command line and the window alike. Imports no torch."""

from collections.abc import Mapping

from napari_msdamil.core.progress import duration
from napari_msdamil.encoding.networks.hub import is_here
from napari_msdamil.encoding.table import ROWS, Row

HEADINGS = ("Encoder", "Made for", "Size", "Features", "Licence", "Gated", "Here")


def listing(seconds: Mapping[str, float] | None = None) -> list[tuple[str, ...]]:
    """Return the headings, then each encoder's cells. `seconds` adds a column."""
    if seconds is None:
        return [HEADINGS, *map(_cells, ROWS)]
    return [(*HEADINGS, "Time"), *((*_cells(row), duration(seconds[row.name])) for row in ROWS)]


def _cells(row: Row) -> tuple[str, ...]:
    megabytes = 4 * row.millions
    return (
        row.name,
        f"H&E, {10 / row.mpp:g}x" if row.mpp else "photographs",
        f"{megabytes / 1000:.1f} GB" if megabytes >= 1000 else f"{megabytes} MB",
        str(row.width),
        row.licence,
        "yes" if row.gated else "no",
        "yes" if is_here(row) else "no",
    )
