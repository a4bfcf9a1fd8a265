"""`Review`: what a reader said of one slide, kept in a study or a folder of results.

Each slide's review is a file of its own in `reviews`, apart from its result, which a later run may replace.
"""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from pydantic import TypeAdapter

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.columns import candidates
from napari_msdamil.core.files import atomic_file
from napari_msdamil.core.keys import digest
from napari_msdamil.core.untrusted import read_json, reading
from napari_msdamil.storage.results.result import Result
from napari_msdamil.storage.version import RESULTS_FORMAT, check_format

FOLDER = "reviews"


@dataclass(frozen=True)
class Verdict:
    """Whether the reader agreed when the model with this fingerprint predicted this class."""

    model: str
    prediction: str
    agrees: bool


@dataclass(frozen=True)
class Review:
    """`label` is the one that the slide had when it was first reviewed, and `corrected` the reader's.

    `time` and `reviewer` are those of the last change. Both labels are of the table's `column`, which is ""
    for one with a usual name. `other_columns` has the labels that were corrected for other endpoints.
    """

    slide: str
    fingerprint: str
    label: str | None = None
    corrected: str | None = None
    note: str = ""
    verdicts: tuple[Verdict, ...] = ()
    time: str = ""
    reviewer: str = ""
    column: str = ""
    other_columns: dict[str, str] = field(default_factory=dict)

    def about(self, case: Case) -> "Review":
        """Return the review for the endpoint that the case now has as its label."""
        header = case.roles.get("label", "")
        if (column := "" if candidates("label", [header]) else header) == self.column:
            return self
        others = self.other_columns | ({self.column: self.corrected} if self.corrected else {})
        corrected = others.pop(column, None)
        return replace(self, label=case.label, corrected=corrected, column=column, other_columns=others)

    def verdict_on(self, result: Result) -> bool | None:
        """Return whether the reader agreed with this very prediction, or None if they have not said."""
        return next((each.agrees for each in self.verdicts if _is_about(each, result)), None)

    def with_verdict(self, result: Result, agrees: bool | None) -> "Review":
        """Return this review with a verdict given or withdrawn. Those on other predictions stay."""
        others = [each for each in self.verdicts if not _is_about(each, result)]
        given = [] if agrees is None else [Verdict(result.model, str(result.prediction), agrees)]
        return replace(self, verdicts=(*others, *given))

    def with_note(self, note: str, seen: str) -> "Review":
        """Return this review with `note` in place of `seen`. What another window wrote meanwhile stays."""
        kept = "" if self.note in (seen, note) else self.note.removeprefix(seen).strip()
        return replace(self, note=f"{note}\n{kept}".strip() if kept else note)

    def joined(self, other: "Review") -> "Review":
        """Return this review with what `other` says besides. A rival label goes into the note."""
        if not self.time:
            return replace(other, fingerprint=self.fingerprint)
        judged = {(each.model, each.prediction) for each in self.verdicts}
        verdicts = [each for each in other.verdicts if (each.model, each.prediction) not in judged]
        differs = self.corrected and other.corrected not in (None, self.corrected)
        remarks = other.note, f"Another review gave the label {other.corrected}." if differs else ""
        note = "\n".join([self.note, *(each for each in remarks if each not in self.note)]).strip()
        corrected = self.corrected or other.corrected
        others = other.other_columns | self.other_columns
        return replace(
            self, verdicts=(*verdicts, *self.verdicts), note=note, corrected=corrected, other_columns=others
        )


SCHEMA = TypeAdapter(Review)


def review_path(folder: Path, fingerprint: str) -> Path:
    """A fingerprint comes from a file, so it is hashed before it becomes a path."""
    return folder / FOLDER / f"{digest(fingerprint)}.json"


def reviews_in(folder: Path) -> dict[str, Review]:
    """Return a folder's reviews by their slides' fingerprints."""
    reviews = map(read_review, sorted((folder / FOLDER).glob("[!.]*.json")))
    return {review.fingerprint: review for review in reviews}


def read_review(path: Path) -> Review:
    with reading(path, "review", " Mend or remove that file."):
        facts = read_json(path)
        check_format(facts["format"], path, RESULTS_FORMAT)
        return SCHEMA.validate_python(facts)


def write_review(path: Path, review: Review) -> None:
    with atomic_file(path) as draft:
        text = json.dumps({"format": RESULTS_FORMAT} | asdict(review), indent=1, ensure_ascii=False)
        draft.write_text(text, "utf-8", "backslashreplace")


def _is_about(verdict: Verdict, result: Result) -> bool:
    return (verdict.model, verdict.prediction) == (result.model, str(result.prediction))
