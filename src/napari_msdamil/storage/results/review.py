"""`Review`: what one reader said of one case. It is kept as fields of the case, apart from any result."""

from dataclasses import dataclass, replace
from datetime import datetime

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import folded
from napari_msdamil.storage.cases.journal import REVIEW, Fields, field, fields_of_kind
from napari_msdamil.storage.cases.records import Record, lacks_column
from napari_msdamil.storage.results.result import Result

UNNAMED = "unnamed"
KINDS = ("opinion", "blind", "verdict", "note")
"""The fields that each reader has of their own. The reader's name is the second part of theirs."""


@dataclass(frozen=True)
class Verdict:
    """Whether the reader agreed when the model with this fingerprint predicted this class."""

    model: str
    prediction: str
    agrees: bool


@dataclass(frozen=True)
class Review:
    """`label` is the case's as given, and `corrected` the reader's own, both of the column being predicted.

    `blind` says that the reader gave theirs without seeing any other. `time` is that of their last change.
    """

    reviewer: str = ""
    label: str | None = None
    corrected: str | None = None
    blind: bool = False
    note: str = ""
    verdicts: tuple[Verdict, ...] = ()
    time: str = ""

    @property
    def name(self) -> str:
        return self.reviewer or UNNAMED

    def verdict_on(self, result: Result) -> bool | None:
        """Return whether the reader agreed with this very prediction, or None if they have not said."""
        return next((each.agrees for each in self.verdicts if _is_about(each, result)), None)

    def opinion(self, result: Result | None) -> str | None:
        """Return the reader's own label, or else the class that their verdict on this result implies."""
        if self.corrected or not (result and result.task.classes):
            return self.corrected
        agrees = self.verdict_on(result)
        implied = [each for each in result.task.classes if (each == result.prediction) == agrees]
        return implied[0] if len(implied) == 1 else None

    def with_verdict(self, result: Result, agrees: bool | None) -> "Review":
        """Return this review with a verdict given or withdrawn. Those on other predictions stay."""
        others = [each for each in self.verdicts if not _is_about(each, result)]
        given = [] if agrees is None else [Verdict(result.model, str(result.prediction), agrees)]
        return replace(self, verdicts=(*others, *given))

    def with_note(self, note: str, seen: str) -> "Review":
        """Return this review with `note` in place of `seen`. What another window wrote meanwhile stays."""
        kept = "" if self.note in (seen, note) else self.note.removeprefix(seen).strip()
        return replace(self, note=f"{note}\n{kept}".strip() if kept else note)


def reviews_of(record: Record, case: Case) -> tuple[Review, ...]:
    """Return each reader's review, about the label that `case` has. The latest is last."""
    times: dict[str, int] = {}
    for edit in record.edits:
        for name in edit.cases[record.case.key] if edit.kind == REVIEW else ():
            if name.startswith(KINDS):
                times[name.split("\t")[1]] = edit.time
    readers = sorted(times, key=times.__getitem__)
    reviews = (_review(record, case, reader, times[reader]) for reader in readers)
    return tuple(each for each in reviews if each.corrected or each.note or each.verdicts)


def review_edit(record: Record, case: Case, old: Review, new: Review) -> Fields:
    """Return the fields that change one reader's review.

    Their label becomes the case's, unless they read blind or another reader has said otherwise.
    """
    column = record.column_for(case)
    before, after = (_fields(each, old.reviewer, column) for each in (old, new))
    edit = {name: after.get(name) for name in before | after if after.get(name) != before.get(name)}
    if new.corrected != old.corrected and not new.blind:
        others = [each for each in reviews_of(record, case) if each.reviewer != old.reviewer]
        theirs = {folded(each.corrected) for each in others if each.corrected}
        final = record.fields.get(field("final", column))
        if new.corrected and theirs <= {folded(new.corrected)}:
            edit[field("final", column)] = as_correction(new.corrected, case)
        elif final and final == old.corrected and folded(final) not in theirs:
            edit[field("final", column)] = None
    return edit


def joining_edit(record: Record, other: Record) -> Fields:
    """Return the fields that add what readers said of the case in another folder.

    Where both have a field ours stays, but a reader's two notes are joined, and a rival label goes into them.
    """
    theirs = {name: value for name, value in other.fields.items() if name.startswith((*KINDS, "final"))}
    own = record.column_for(record.case)
    if not other.case.roles.get("label"):  # without a table, they spoke of the label that the case has here
        theirs = {name + own * lacks_column(name): value for name, value in theirs.items()}
    edit = {name: value for name, value in theirs.items() if name not in record.fields}
    for name, value in theirs.items():
        kind, reader, *_ = name.split("\t")
        if record.fields.get(name, value) != value and kind in ("note", "opinion"):
            note = (record.fields | edit).get(field("note", reader), "")
            remark = value if kind == "note" else f"Another review gave the label {value}."
            edit |= {} if remark in note else {field("note", reader): f"{note}\n{remark}".strip()}
    return edit


def as_correction(label: str | None, case: Case) -> str | None:
    """The label that the case was given is no correction."""
    return label if label and folded(label) != folded(given_label(case) or "") else None


def given_label(case: Case) -> str | None:
    return case.original if case.corrected else case.label


def is_settled(record: Record, case: Case) -> bool:
    """Whether someone has set the final label since any reader last changed their mind."""
    settled = field("settled", record.column_for(case))
    for edit in reversed(record.edits):
        names = edit.cases[record.case.key]
        if settled in names:
            return bool(names[settled])
        if any(name.startswith(("opinion", "verdict")) for name in names):
            return False
    return False


def _review(record: Record, case: Case, reader: str, time: int) -> Review:
    fields = record.fields
    column = record.column_for(case)
    verdicts = fields_of_kind(fields, "verdict", reader)
    return Review(
        reviewer=reader,
        label=given_label(case),
        corrected=fields.get(field("opinion", reader, column)),
        blind=field("blind", reader, column) in fields,
        note=str(fields.get(field("note", reader), "")),
        verdicts=tuple(Verdict(*name.partition("\t")[::2], agrees) for name, agrees in verdicts.items()),
        time=datetime.fromtimestamp(time // 10**9).astimezone().isoformat(),
    )


def _fields(review: Review, reader: str, column: str) -> Fields:
    return {
        field("opinion", reader, column): review.corrected or None,
        field("blind", reader, column): bool(review.corrected and review.blind) or None,
        field("note", reader): review.note or None,
        **{field("verdict", reader, each.model, each.prediction): each.agrees for each in review.verdicts},
    }


def _is_about(verdict: Verdict, result: Result) -> bool:
    return (verdict.model, verdict.prediction) == (result.model, str(result.prediction))
