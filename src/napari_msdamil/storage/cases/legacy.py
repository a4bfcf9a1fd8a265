"""Folders of formats 1 and 2, which kept a list of cases and a review for each slide, read as edits."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel, TypeAdapter

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.columns import candidates
from napari_msdamil.cohort.names import folded, tidy
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import write_file
from napari_msdamil.core.keys import digest
from napari_msdamil.core.untrusted import read_json, reporting_damage
from napari_msdamil.slides.identity import is_former
from napari_msdamil.storage.cases.journal import (
    EDIT,
    PREFIX,
    REVIEW,
    TABLE,
    Edit,
    Fields,
    field,
    fields_of_kind,
)
from napari_msdamil.storage.cases.records import fields_of, is_file
from napari_msdamil.storage.layout import CASES_FILE, RESULTS_FORMAT, REVIEWS, check_format
from napari_msdamil.storage.results.failures import note_failure
from napari_msdamil.storage.results.result import SUFFIX, load_scores, result_key
from napari_msdamil.storage.results.review import Verdict
from napari_msdamil.storage.results.tables import OK, PREDICTIONS


class _Review(BaseModel):
    """`column` is "" for one with a usual name. `other_columns` has the corrections for other endpoints."""

    slide: str
    fingerprint: str
    label: str | None = None
    corrected: str | None = None
    note: str = ""
    verdicts: tuple[Verdict, ...] = ()
    time: str = ""
    reviewer: str = ""
    column: str = ""
    other_columns: dict[str, str] = {}


_CASE = TypeAdapter(Case)


def stored_format(folder: Path) -> int:
    """Return 0 for a folder that has no list of cases."""
    return _listing(folder)["format"]


def legacy_edits(folder: Path, unrecorded: dict[str, Fields]) -> list[Edit]:
    """Return the edits that give the folder's state. `unrecorded` are the results that its list may lack."""
    reviews = _reviews(folder)
    listing = _listing(folder)
    with reporting_damage(folder / CASES_FILE, "list of cases", " Remove it, and add the slides again."):
        rows = _format_1(folder, listing, reviews) if listing["format"] == 1 else listing["cases"]
        cases: dict[str, Fields] = {}
        for number, row in sorted(enumerate(rows), key=lambda pair: not pair[1]["listed"]):
            key = row["case"]["key"]  # a replaced file's row had the key of the one that took it over
            cases[f"{key}-former{number}" if key in cases else key] = _fields(row)
    cases |= {key: fields for key, fields in unrecorded.items() if key not in cases}
    written_in = listing.get("folder", str(folder))
    index = _index(cases)
    review_edits = [
        Edit(_time_of(review) + number, "legacy", tidy(review.reviewer), REVIEW, written_in, edit)
        for number, review in enumerate(reviews)
        if (edit := {key: _review_fields(review, cases[key]) for key in _reviewed(review, cases, index)})
    ]
    drawn = {key: {"roi": each.pop("roi")} for key, each in cases.items() if _is_drawn(each)}
    edits = [Edit(1, "legacy", "", TABLE, written_in, cases), Edit(2, "legacy", "", EDIT, written_in, drawn)]
    return [each for each in (*edits, *review_edits) if each.cases]


def retire(folder: Path, version: int, cases: Sequence[Case]) -> None:
    """Call this once the edits are saved. It keeps the old list, and stops older releases from writing."""
    if version == 1:
        for key, reason in listed_failures(folder, cases).items():
            note_failure(folder, key, reason)
    if version:
        write_file(folder / f"format{version}" / CASES_FILE, (folder / CASES_FILE).read_bytes())
    write_file(folder / CASES_FILE, json.dumps({"format": RESULTS_FORMAT}))


def listed_failures(folder: Path, cases: Sequence[Case]) -> dict[str, str]:
    """Return by key why slides have no score. Format 1 kept that in predictions.csv alone."""
    with suppress(OSError, ValueError, KeyError):
        rows = pd.read_csv(folder / PREDICTIONS, dtype=str, keep_default_na=False)
        reasons = dict(zip(rows["slide"].str.lstrip("'"), rows["status"], strict=True))
        return {case.key: reasons[case.name] for case in cases if reasons.get(case.name, OK) != OK}
    return {}


def _listing(folder: Path) -> dict[str, Any]:
    if not (folder / CASES_FILE).exists():
        return {"format": 0, "cases": []}
    with reporting_damage(
        path := folder / CASES_FILE, "list of cases", " Remove it, and add the slides again."
    ):
        facts = read_json(path)
        check_format(facts["format"], path, RESULTS_FORMAT)
        return facts


def _format_1(folder: Path, listing: dict[str, Any], reviews: Sequence[_Review]) -> Iterator[dict[str, Any]]:
    """It has no fingerprints, but each case's result or review has its slide's."""
    reviewed = {review.slide: review.fingerprint for review in reviews if is_former(review.fingerprint)}
    for case in listing["cases"]:
        key = result_key(Path(case["slide"]))
        fingerprint = former = reviewed.get(case["slide"], "")
        with suppress(InputError):
            fingerprint = load_scores(folder / f"{key}{SUFFIX}").fingerprint
        facts = case | {"key": key, "fingerprint": fingerprint}
        yield {"case": facts, "listed": True, "former": former * (former != fingerprint)}


def _fields(row: dict[str, Any]) -> Fields:
    case = _CASE.validate_python(row["case"])
    fields = {
        name: each.as_posix() if is_file(name) else each for name, each in fields_of(vars(case)).items()
    }
    fields |= {name: row[name] for name in ("listed", "version", "former", "tissue_time") if row.get(name)}
    fields |= {field("section", marker): each for marker, each in row.get("sections", {}).items()}
    if case.features and is_former(case.fingerprint):  # a run without the slide had put its features' there
        return fields | {field("alias", case.fingerprint): True}
    return fields | {"fingerprint": case.fingerprint or None}


def _is_drawn(fields: Fields) -> bool:
    return "roi" in fields and not fields.get(field("column", fields.get(field("role", "roi"), "")))


def _reviews(folder: Path) -> list[_Review]:
    """Return them, the earliest first. A sync tool's conflict copy counts by its time, like any other."""
    found = []
    for path in (folder / REVIEWS).glob("[!.]*.json"):
        if not path.name.startswith(PREFIX):
            with reporting_damage(path, "review", " Mend or remove that file."):
                facts = read_json(path)
                check_format(facts["format"], path, RESULTS_FORMAT)
                review = _Review.model_validate(facts)
                is_real = path.stem == digest(review.fingerprint)
                found.append(
                    (_time_of(review), is_real, not is_former(review.fingerprint), path.name, review)
                )
    return [each[-1] for each in sorted(found)]


def _time_of(review: _Review) -> int:
    return 10**9 * (int(datetime.fromisoformat(review.time).timestamp()) if review.time else 1)


def _index(cases: dict[str, Fields]) -> dict[str, list[str]]:
    """Return the cases' keys by each of their fingerprints, and by their files' names."""
    index = defaultdict(list)
    for key, fields in cases.items():
        aliases = fields_of_kind(fields, "alias")
        for mark in {fields.get("fingerprint"), fields.get("former"), Path(fields["slide"]).name, *aliases}:
            index[mark or ""].append(key)
    return index


def _reviewed(review: _Review, cases: dict[str, Fields], index: dict[str, list[str]]) -> list[str]:
    """Return the keys of a review's cases. One that has none gets an unlisted case, to wait for its slide."""
    fingerprint = review.fingerprint
    named = index[Path(review.slide).name]
    if keys := index[fingerprint]:  # different slides could share a former fingerprint
        return [key for key in keys if key in named and is_former(fingerprint)] or keys
    if len(named) == 1 and not cases[named[0]].get("fingerprint"):  # runs on features had detached it
        known = (
            {field("alias", fingerprint): True} if is_former(fingerprint) else {"fingerprint": fingerprint}
        )
        cases[named[0]] |= known
        return named
    key = f"{Path(review.slide).stem.lstrip('.')}-{digest(fingerprint)[:8]}"
    cases[key] = {"slide": review.slide, "fingerprint": fingerprint, "label": review.label}
    return [key]


def _review_fields(review: _Review, case: Fields) -> Fields:
    reader = tidy(review.reviewer)
    own = case.get(field("role", "label"), "")
    headers = [own, *(name.partition("\t")[2] for name in case if name.startswith(field("column", "")))]
    usual = own if not own or candidates("label", [own]) else next(iter(candidates("label", headers)), "")
    fields: Fields = {field("note", reader): review.note or None}
    for header, label in {**review.other_columns, review.column: review.corrected}.items():
        column = folded(header or usual)
        fields |= {field("opinion", reader, column): label, field("final", column): label}
    for verdict in review.verdicts:
        fields[field("verdict", reader, verdict.model, verdict.prediction)] = verdict.agrees
    if not own and review.label and "label" not in case:
        case["label"] = review.label
    return fields
