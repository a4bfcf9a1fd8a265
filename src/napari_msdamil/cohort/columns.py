"""The names that a cohort table's columns go by, here and in CLAM, Slideflow and STAMP."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from napari_msdamil.cohort.names import folded, tidy
from napari_msdamil.core.errors import InputError

ALIASES = {
    "slide": (
        *("slide", "slidepath", "slidefile", "path", "filepath", "filename", "file", "slideid"),
        *("slidename", "wsi", "image", "imageid"),
    ),
    "label": ("label", "class", "category", "diagnosis", "groundtruth", "target"),
    "patient": ("patient", "patientid", "caseid", "case", "submitterid", "subject", "subjectid"),
    "site": ("site", "siteid", "hospital", "center", "centre", "institution"),
    "mpp": ("mpp", "μmpx", "umpx", "micronsperpixel"),
    "roi": ("roi",),
    "mask": ("mask",),
}
"""Each field's names in order of precedence, in lower case and without spaces or punctuation."""
KNOWN = frozenset(name for names in ALIASES.values() for name in names)
UNNAMED_MARKER = "IHC"


@dataclass(frozen=True)
class Columns:
    """The position of each field that a table has, and of each IHC marker."""

    fields: dict[str, int]
    markers: dict[str, int]


def header_score(cells: Sequence[str]) -> int:
    """Return how many known names a row has, or 0 if none of them names the slides."""
    names = set(map(_bare, cells))
    return len(names & KNOWN) if names.intersection(ALIASES["slide"]) else 0


def find_columns(header: Sequence[str]) -> Columns:
    names = list(map(_bare, header))
    present = {field: [name for name in aliases if name in names] for field, aliases in ALIASES.items()}
    if len(labels := present["label"]) > 1 and "label" not in labels:
        raise InputError(f"the columns {' and '.join(labels)} could each be the label. Name one label.")
    columns = Columns(
        {field: names.index(aliases[0]) for field, aliases in present.items() if aliases},
        {marker: index for index, cell in enumerate(header) if (marker := _marker(cell))},
    )
    for index in (*columns.fields.values(), *columns.markers.values()):
        if names.count(names[index]) > 1:
            raise InputError(f"two columns are named {tidy(header[index])}. Rename one.")
    return columns


def marker_column(marker: str) -> str:
    return "ihc" if folded(marker) in ("", "ihc") else f"ihc_{marker}"


def _bare(cell: str) -> str:
    return re.sub(r"\(.*\)|[\W_]", "", folded(cell[:100]))


def _marker(cell: str) -> str | None:
    match = re.fullmatch(r"ihc(?:[ _-]+(.+))?", tidy(cell), re.IGNORECASE)
    return (match[1] or UNNAMED_MARKER) if match else None
