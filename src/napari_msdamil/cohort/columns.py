"""The names that a table's columns go by: here, in CLAM, Slideflow and STAMP, at the GDC and cBioPortal."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from napari_msdamil.cohort.names import folded, tidy
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike

ALIASES = {
    "slide": (
        *("slide", "slide_path", "slide_file", "path", "file_path", "filename", "file", "slide_id"),
        *("slide_name", "wsi", "image", "image_id", "slide_submitter_id", "slides.submitter_id"),
        "bcr_slide_barcode",
    ),
    "label": ("label", "class", "category", "diagnosis", "ground_truth", "target"),
    "patient": (
        *("patient", "patient_id", "case_submitter_id", "cases.submitter_id", "bcr_patient_barcode"),
        *("case_id", "case", "submitter_id", "subject", "subject_id", "participant", "participant_id"),
        *("patient_barcode", "patient_identifier", "patient_number", "patient_no", "mrn", "cases.case_id"),
        "TCGA patient",
    ),
    "site": ("site", "site_id", "hospital", "center", "centre", "institution"),
    "event": ("event",),
    "split": ("split", "fold", "splits", "folds"),
    "mpp": ("mpp", "µm/px", "um/px", "microns_per_pixel"),
    "roi": ("roi",),
    "mask": ("mask",),
    "features": ("features",),
}
"""Each field's names, in order of precedence."""
SAMPLE_NAMES = (
    *("sample_submitter_id", "samples.submitter_id", "bcr_sample_barcode", "sample_barcode"),
    *("sample_id", "sample", "specimen_id"),
)
UNNAMED_MARKER = "IHC"


@dataclass(frozen=True)
class Choices:
    """A `clinical` table to join by patient, and the columns that the user has named.

    A column left as None is found by its usual names, and "none" stands for no column.
    """

    clinical: PathLike | None = None
    label: str | None = None
    patient: str | None = None
    site: str | None = None
    event: str | None = None
    split: str | None = None

    def __post_init__(self) -> None:
        if self.split is not None:  # it may be the path of CLAM's files
            object.__setattr__(self, "split", str(self.split))


class AmbiguousColumns(InputError):
    """Each of the `candidates` could be the cases' `role`, and the choice changes the result."""

    def __init__(self, role: str, candidates: Sequence[str], table: PathLike = "") -> None:
        super().__init__(role, candidates, table)
        self.role, self.candidates, self.table = role, candidates, table

    @property
    def reason(self) -> str:
        grouping = ", and they group the slides differently" if self.role in ("patient", "site") else ""
        return f"The columns {' and '.join(self.candidates)} could each be the {self.role}{grouping}."

    def __str__(self) -> str:
        where = f"{self.table}: " if self.table else ""
        return f"{where}{self.reason} Name the right one with --{self.role}."


@lru_cache(maxsize=2**12)
def bare(header: str) -> str:
    """Return a header in lower case, and without spaces, punctuation or text in brackets."""
    return re.sub(r"\(.*\)|[\W_]", "", folded(header[:100]))


KNOWN = frozenset(bare(name) for names in ALIASES.values() for name in names)


def holds_names(header: str) -> bool:
    """Whether a column is known to hold no measurement, so that its cells stay as they are written."""
    return (bare(header) in KNOWN and not candidates("label", [header])) or bool(
        among(SAMPLE_NAMES, [header])
    )


def header_score(cells: Sequence[str], key: Sequence[str]) -> float:
    """Return how many known names a row has, or 0 if none is in `key`.

    cBioPortal describes its columns above the header, in rows that start with #.
    """
    names = set(map(bare, cells))
    if names.isdisjoint(map(bare, key)):
        return 0
    return 0.5 if re.match(r"#\w", cells[0]) else 1 + len(names & KNOWN)


def read_header(cells: Sequence[str]) -> list[str]:
    """Return a distinct name for each column."""
    headers: dict[str, None] = {}
    taken = set()
    for number, cell in enumerate(cells, 1):
        header = tidy(cell) or f"column {number}"
        if folded(header) in taken and (bare(header) in KNOWN or marker_of(header)):
            raise InputError(f"two columns are named {folded(header)}. Rename one.")
        taken.add(folded(header))
        headers[f"{header} (column {number})" if header in headers else header] = None
    return list(headers)


def candidates(field: str, headers: Iterable[str]) -> list[str]:
    """Return the headers that have one of a field's usual names, in order of precedence."""
    order = list(map(bare, ALIASES[field]))
    return sorted((each for each in headers if bare(each) in order), key=lambda each: order.index(bare(each)))


def among(names: Sequence[str], headers: Iterable[str]) -> list[str]:
    """Return the headers that have one of these names, with or without a prefix of the GDC, in order."""
    headers = list(headers)
    return [
        header
        for name in map(bare, names)
        for header in headers
        if name in (bare(header), bare(header.rpartition(".")[2]))
    ]


def named(name: str, headers: Sequence[str]) -> str | None:
    """Return the one header that the user means. A prefix of the GDC, as in cases.age, may be left out."""
    for spelling in (str, folded, bare, lambda header: bare(header.rpartition(".")[2])):
        same = [each for each in headers if spelling(each) == spelling(name)]
        if len(same) == 1 and spelling(name):
            return same[0]
    return None


def marker_of(header: str) -> str | None:
    match = re.fullmatch(r"ihc(?:[ _-]+(.+))?", header, re.IGNORECASE)
    return (match[1] or UNNAMED_MARKER) if match else None


def marker_column(marker: str) -> str:
    return "ihc" if folded(marker) in ("", "ihc") else f"ihc_{marker}"
