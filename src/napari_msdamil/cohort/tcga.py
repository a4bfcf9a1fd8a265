"""What the name of a TCGA slide says, and how the GDC lays out a download."""

import re
from dataclasses import replace
from pathlib import Path

from napari_msdamil.cohort.case import Case

UUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", re.IGNORECASE)
"""A download has a folder with such a name for each file."""
BARCODE = re.compile(
    r"(?P<patient>TCGA-(?P<site>[A-Z\d]{2})-[A-Z\d]{4})-(?P<sample>\d\d)[A-Z]?-\d\d[A-Z]?-[A-Z\d]{3}",
    re.IGNORECASE,
)
PATIENT, SITE, SAMPLE = "TCGA patient", "TCGA site", "TCGA sample type"


def barcode_of(slide: Path) -> str | None:
    match = BARCODE.match(slide.name)
    return match[0] if match else None


def sample_of(name: str) -> str:
    """Return a barcode as far as its sample type, as cBioPortal writes it, or "" for another name."""
    match = re.match(r"TCGA-[A-Z\d]{2}-[A-Z\d]{4}-\d\d", name.upper())
    return match[0] if match else ""


def shortened(name: str) -> str:
    """Return a name or an ID for a narrow column. Of a barcode, that is what tells it from others."""
    if match := BARCODE.match(name):
        name = f"{match['patient']}-{match[0][-3:]}"
    return name.removeprefix("TCGA-")


def with_barcode(case: Case) -> Case:
    """Add the parts of a slide's barcode to its columns."""
    if not (match := BARCODE.match(case.slide.name.upper())):
        return case
    parts = {PATIENT: match["patient"], SITE: match["site"], SAMPLE: match["sample"]}
    return replace(case, columns={**case.columns, **parts})


def is_new_primary(case: Case) -> bool:
    return sample_of(case.slide.name).endswith("-05")


def is_normal_tissue(case: Case) -> bool:
    """Sample types 10 to 19 come from a patient's normal tissue."""
    return case.columns.get(SAMPLE, "").startswith("1")
