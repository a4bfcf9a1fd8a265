"""Which of a patient's rows in a clinical table are about a slide's own sample and disease."""

import re
from collections import defaultdict
from collections.abc import Sequence

from napari_msdamil.cohort import tcga
from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.columns import SAMPLE_NAMES, among
from napari_msdamil.cohort.names import folded, id_key, whole_number
from napari_msdamil.cohort.values import DIFFERS, is_missing

Cells = dict[str, str]
OF_THE_PATIENT = ("cases.", "demographic.", "project.", "follow_ups.")
"""The GDC's other columns describe one diagnosis, or its treatment."""
NOT_STATED = "not stated"


class OwnRows:
    """Chooses among the rows of one table. The GDC lists diagnoses, and cBioPortal lists samples."""

    def __init__(self, headers: Sequence[str], rows: Sequence[Cells], cases: Sequence[Case]) -> None:
        def first(*names: str) -> str:
            return next(iter(among(names, headers)), "")

        self._sample = first(*SAMPLE_NAMES)
        self._is_studied = first("diagnosis_is_primary_disease")
        self._tumor_class = first("classification_of_tumor")
        self._kinds = [first("sample_type"), first("diagnosis_id")]
        listed = {self._sample_of(row) for row in rows} - {""}
        self._shares_ids = any(_written_sample(case) in listed for case in cases)
        self._has_barcodes = any(map(tcga.sample_of, listed))

    def cells(self, case: Case, rows: Sequence[Cells]) -> Cells | None:
        """Return a slide's values from its patient's rows, or None if all are of other samples."""
        if not (rows := self._of_sample(case, rows)):
            return None
        if own := self._of_disease(case, rows):
            return self._merged(own)
        cells = self._merged(rows)
        return {header: text if header.startswith(OF_THE_PATIENT) else "" for header, text in cells.items()}

    def _sample_of(self, row: Cells) -> str:
        return _sample_key(row.get(self._sample, ""))

    def _of_sample(self, case: Case, rows: Sequence[Cells]) -> Sequence[Cells]:
        """A slide's sample is in its table, in its barcode, or at the start of its name."""
        own = _written_sample(case) if self._shares_ids else ""
        if not own and self._has_barcodes:
            own = tcga.sample_of(case.slide.name)
        if not own:
            name = folded(case.slide.name)
            samples = filter(None, map(self._sample_of, rows))
            starts = (each for each in samples if re.match(rf"{re.escape(each)}(?![^\W_])", name))
            own = max(starts, key=len, default="")
        return [row for row in rows if self._sample_of(row) in (own, "")] if own else rows

    def _of_disease(self, case: Case, rows: Sequence[Cells]) -> Sequence[Cells]:
        """Recurrences and metastases are of the disease that was studied, and a new primary tumor is not."""
        if not (self._is_studied or self._tumor_class):
            return rows
        if tcga.is_new_primary(case):
            return []

        def saying(header: str, words: tuple[str, ...]) -> list[Cells]:
            return [row for row in rows if folded(row.get(header, "")) in words]

        if studied := saying(self._is_studied, ("true", "yes", "1")):
            return studied
        others = saying(self._is_studied, ("false", "no", "0"))
        others += saying(self._tumor_class, ("prior primary", "subsequent primary", "synchronous primary"))
        rows = [row for row in rows if row not in others]
        return saying(self._tumor_class, ("primary",)) or rows

    def _merged(self, rows: Sequence[Cells]) -> Cells:
        """Rows of one sample and diagnosis, as for its treatments, fill each other's gaps. Others do not."""
        if len(rows) == 1:
            return rows[0]
        groups: dict[tuple[str, ...], list[Cells]] = defaultdict(list)
        for row in rows:
            groups[self._sample_of(row), *(folded(row.get(each, "")) for each in self._kinds)].append(row)
        merged = {}
        for header, text in rows[0].items():
            stated = [
                {
                    id_key(row[header]): whole_number(row[header])
                    for row in group
                    if not is_missing(row[header])
                }
                for group in groups.values()
            ]
            values = {key: value for each in stated for key, value in (each or {"": NOT_STATED}).items()}
            merged[header] = DIFFERS.join(values.values()) if any(stated) else text
        return merged


def _written_sample(case: Case) -> str:
    cells = (case.columns[header] for header in among(SAMPLE_NAMES, case.columns))
    return next((key for text in cells if DIFFERS not in text and (key := _sample_key(text))), "")


def _sample_key(text: str) -> str:
    return "" if is_missing(text) else tcga.sample_of(text) or id_key(text)
