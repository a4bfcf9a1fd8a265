"""The columns of a study's table, from the cases, the results and what was measured."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.columns import bare, holds_names, marker_of
from napari_msdamil.cohort.names import folded
from napari_msdamil.cohort.roles import headers_of
from napari_msdamil.ihc.counting.shares import REGIONS
from napari_msdamil.methods.tasks import Classification, suggested_task
from napari_msdamil.storage.cases.folder import CaseFolder
from napari_msdamil.storage.cases.journal import field
from napari_msdamil.storage.cases.records import FILES, Record
from napari_msdamil.storage.layout import ALIGNMENTS
from napari_msdamil.storage.patterns import pattern_shares
from napari_msdamil.storage.results.agreement import agreements_in
from napari_msdamil.storage.results.entry import VERDICTS, WAITING, Entry, with_reviews
from napari_msdamil.storage.results.folder import ResultsFolder
from napari_msdamil.storage.results.result import Result
from napari_msdamil.storage.results.tables import distinctly_named, patient_scores
from napari_msdamil.storage.table.column import (
    ANSWERS,
    CASE,
    CLINICAL,
    IHC,
    PATTERNS,
    QUALITY,
    READERS,
    Column,
    series,
    typed,
)

Cells = Mapping[str, Any]
OF_A_MODEL = ("attended", "rest")
"""The regions whose IHC counts depend on a model's attention."""


def columns_of(group: str, rows: Sequence[Cells], source: str = "") -> Iterator[Column]:
    """Yield a column for each title that has a value in some row."""
    for title in dict.fromkeys(title for row in rows for title in row):
        if (values := series([row.get(title) for row in rows])).notna().any():
            yield Column(group, title, values, source)


def case_columns(cases: Sequence[Case]) -> Iterator[Column]:
    labels = [case.label for case in cases]
    are_classes = suggested_task(cases) == Classification.name
    yield Column(CASE, "slide", series([case.name for case in distinctly_named(cases)]))
    yield Column(CASE, "patient", series([case.patient for case in cases]))
    yield Column(CASE, "label", series(labels) if are_classes else typed(labels))
    yield Column(CASE, "site", series([case.site for case in cases]))
    rows = [
        {
            "event": case.event,
            "given_label": case.original if case.corrected else None,
            "roi": True if case.roi else None,
        }
        for case in cases
    ]
    yield from columns_of(CASE, rows)
    yield Column(CASE, "mpp", series([case.mpp for case in cases]).astype("Float64"))


def clinical_columns(records: Sequence[Record]) -> Iterator[Column]:
    """A label that was corrected in review replaces its cell. Columns that only name files are left out."""
    cases = [record.case for record in records]
    roles = {pair for case in cases for pair in case.roles.items()}
    repeated = {header for role, header in roles if role in FILES or role in (bare(header), "patient")}
    for header in headers_of(cases):
        if header in repeated or marker_of(header) or bare(header) in FILES:
            continue
        final = field("final", folded(header))
        cells = [each.fields.get(final) or each.case.columns.get(header) for each in records]
        is_name = holds_names(header) or ("site", header) in roles
        yield Column.given(
            CLINICAL, header, series([cell or None for cell in cells]) if is_name else typed(cells)
        )


def answer_cells(results: Sequence[Result]) -> dict[str, Any]:
    """Return the answer for one slide, or for a patient with these slides by the model's own rule."""
    scores = patient_scores(results) if len(results) > 1 else np.asarray(results[0].scores)
    return results[0].task.wording.cells(scores) | {
        "held_out": not any(each.trained_on for each in results),
        "out_of_fold": all(each.out_of_fold for each in results),
        "unfamiliar": any(each.unfamiliar for each in results),
        "quick": any(each.quick for each in results) or None,
    }


def answer_columns(model: str, entries: Sequence[Entry | None]) -> Iterator[Column]:
    def cells(entry: Entry | None) -> Cells:
        if entry and entry.result:
            return answer_cells([entry.result])
        return {"failure": entry.status} if entry and entry.status != WAITING else {}

    return columns_of(ANSWERS, [*map(cells, entries)], model)


def pattern_columns(model: str, results: ResultsFolder, cases: Sequence[Case]) -> Iterator[Column]:
    for title, shares in pattern_shares(results).items():
        yield from columns_of(
            PATTERNS, [{f"share of {title}": shares.get(case.key)} for case in cases], model
        )


def quality_columns(results: Sequence[Result | None]) -> Iterator[Column]:
    rows = [
        {"ink": each.ink, "blur": each.blur, "damaged_tiles": each.damaged or None} if each else {}
        for each in results
    ]
    return columns_of(QUALITY, rows)


def ihc_columns(
    cohort: CaseFolder, cases: Sequence[Case], answers: Mapping[str, Sequence[Entry | None]]
) -> Iterator[Column]:
    """Of the counts that depend on no model, those beside the alignments come before those of a result."""
    aligned = {folder.name: folder for folder in (cohort.path / ALIGNMENTS).glob("[!.]*")}
    shared: list[dict[str, Any]] = [{} for _ in cases]
    own: list[Column] = []
    for model, entries in answers.items():
        rows: list[dict[str, Any]] = [{} for _ in cases]
        for at, entry in enumerate(entries):
            for marker, each in agreements_in(entry.folder).items() if entry and entry.ihc else ():
                shared[at] |= _counts(marker, each.counts, of_a_model=False)
                rows[at] |= _counts(marker, each.counts, of_a_model=True)
                rows[at][f"{marker} spearman"] = each.spearman
        own += columns_of(IHC, rows, model)
    for at, case in enumerate(cases):
        for marker, each in (
            agreements_in(aligned[case.fingerprint]).items() if case.fingerprint in aligned else ()
        ):
            shared[at] |= _counts(marker, each.counts, of_a_model=False)
    yield from columns_of(IHC, shared)
    yield from own


def reader_columns(
    records: Sequence[Record], answers: Mapping[str, Sequence[Entry | None]]
) -> Iterator[Column]:
    entries = [with_reviews(Entry(each.case, each.case.slide), each) for each in records]
    for reader in sorted({review.name for each in entries for review in each.reviews}):
        own = [next((review for review in each.reviews if review.name == reader), None) for each in entries]
        rows = [{"label": each.corrected, "note": each.note or None} if each else {} for each in own]
        yield from columns_of(READERS, rows, reader)
        for model, theirs in answers.items():
            rows = [
                {f"verdict on {model}": VERDICTS[review.verdict_on(entry.result)]}
                if review and entry and entry.result
                else {}
                for review, entry in zip(own, theirs, strict=True)
            ]
            yield from columns_of(READERS, rows, reader)


def distinct(columns: Sequence[Column]) -> dict[str, Column]:
    """Return the columns by name. A user's column gives way to one of ours that has its name."""
    taken: set[str] = set()
    renamed = {}
    for column in sorted(columns, key=lambda each: each.group == CLINICAL):
        renamed[column] = column
        while renamed[column].name in taken:
            renamed[column] = replace(column, title=f"original {renamed[column].title}")
        taken.add(renamed[column].name)
    return {renamed[column].name: renamed[column] for column in columns}


def _counts(marker: str, counts: Cells, *, of_a_model: bool) -> Cells:
    regions = [region for region in REGIONS if (region in OF_A_MODEL) == of_a_model]
    names = [f"{region}_{figure}" for region in regions for figure in ("percent", "h_score", "counted")]
    return {f"{marker} {name}": counts[name] for name in names if name in counts}
