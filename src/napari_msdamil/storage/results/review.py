"""`Review`: what a reader said of one slide, kept in a folder of results.

Each slide's review is a file of its own in `reviews`, apart from its result, which a later run may replace.
"""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from pathlib import Path

from filelock import FileLock
from pydantic import TypeAdapter

from napari_msdamil.core.files import PathLike, atomic_file
from napari_msdamil.core.keys import digest
from napari_msdamil.core.untrusted import read_json, reading
from napari_msdamil.storage.results.result import Result
from napari_msdamil.storage.version import FORMAT, check_format

FOLDER = "reviews"
SECONDS_FOR_LOCK = 5


@dataclass(frozen=True)
class Verdict:
    """Whether the reader agreed when the model with this fingerprint predicted this class."""

    model: str
    prediction: str
    agrees: bool


@dataclass(frozen=True)
class Review:
    """`label` is the one that the slide had when it was first reviewed, and `corrected` the reader's."""

    slide: str
    fingerprint: str
    label: str | None = None
    corrected: str | None = None
    note: str = ""
    verdicts: tuple[Verdict, ...] = ()
    time: str = ""

    def verdict_on(self, result: Result) -> bool | None:
        """Return whether the reader agreed with this very prediction, or None if they have not said."""
        return next((each.agrees for each in self.verdicts if _is_about(each, result)), None)

    def with_verdict(self, result: Result, agrees: bool | None) -> "Review":
        """Return this review with a verdict given or withdrawn. Those on other predictions stay."""
        others = [each for each in self.verdicts if not _is_about(each, result)]
        given = [] if agrees is None else [Verdict(result.model, result.prediction or "", agrees)]
        return replace(self, verdicts=(*others, *given))

    def with_note(self, note: str, seen: str) -> "Review":
        """Return this review with `note` in place of `seen`. What another window wrote meanwhile stays."""
        kept = "" if self.note in (seen, note) else self.note.removeprefix(seen).strip()
        return replace(self, note=f"{note}\n{kept}".strip() if kept else note)


SCHEMA = TypeAdapter(Review)


def load_review(results: PathLike, result: Result, label: str | None = None) -> Review:
    """Return the review of a result's slide, or an empty one with this `label`."""
    path = _place(results, result)
    return _read(path) if path.exists() else Review(result.slide, result.fingerprint, label)


def load_reviews(results: PathLike) -> dict[str, Review]:
    """Return a folder's reviews by their slides' fingerprints."""
    reviews = map(_read, sorted((Path(results) / FOLDER).glob("[!.]*.json")))
    return {review.fingerprint: review for review in reviews}


def change_review(
    results: PathLike, result: Result, label: str | None, change: Callable[[Review], Review]
) -> Review:
    """Apply `change` to the review as it is on disk now, so that no window undoes the work of another."""
    path = _place(results, result)
    path.parent.mkdir(exist_ok=True)
    with FileLock(path.with_name(".lock"), timeout=SECONDS_FOR_LOCK):
        now = datetime.now().astimezone().isoformat(timespec="seconds")
        review = replace(change(load_review(results, result, label)), time=now)
        with atomic_file(path) as draft:
            text = json.dumps({"format": FORMAT} | asdict(review), indent=1, ensure_ascii=False)
            draft.write_text(text, encoding="utf-8")
    return review


def _is_about(verdict: Verdict, result: Result) -> bool:
    return (verdict.model, verdict.prediction) == (result.model, result.prediction)


def _place(results: PathLike, result: Result) -> Path:
    """A fingerprint comes from a file, so it is hashed before it becomes a path."""
    return Path(results) / FOLDER / f"{digest(result.fingerprint)}.json"


def _read(path: Path) -> Review:
    with reading(path, "review", " Mend or remove that file."):
        facts = read_json(path)
        check_format(facts["format"], path)
        return SCHEMA.validate_python(facts)
