"""`Record`: a case as a folder keeps it, and the file cases.json."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.files import atomic_file
from napari_msdamil.core.untrusted import read_json, reading
from napari_msdamil.storage.places import found_path, found_slide, stored_path
from napari_msdamil.storage.results.result import result_key
from napari_msdamil.storage.version import RESULTS_FORMAT, check_format

FILE = "cases.json"
TISSUE = "tissue"
BLANK = vars(Case(Path())) | {"slide": None, "name": ""}
FILES = tuple(each.name for each in fields(Case) if each.type in (Path, Path | None))
"""The fields of a case that name one file."""


@dataclass(frozen=True)
class Record:
    """A case that is not `listed` was removed, or its file was replaced. Its facts wait for its return.

    `version` is the state of the slide's file when its fingerprint was taken, `sections` has the fingerprint
    of each marker's slide, and `former` the slide's fingerprint in format 1. `tissue_time` is when the folder
    last took the slide's tissue correction over. Until it first has, the user's data folder counts.
    """

    case: Case
    listed: bool = True
    version: str = ""
    sections: dict[str, str] = field(default_factory=dict)
    former: str = ""
    tissue_time: float = 0.0


_CASES = TypeAdapter(list[Case])
_RECORDS = TypeAdapter(list[Record])


def read_records(folder: Path) -> tuple[list[Record], int]:
    """Return the records in a folder's cases.json, and its format."""
    with reading(path := folder / FILE, "list of cases", " Remove it, and add the slides again."):
        facts = read_json(path)
        check_format(facts["format"], path, RESULTS_FORMAT)
        if facts["format"] == 1:
            cases = _CASES.validate_python(facts["cases"])
            return [Record(replace(case, key=result_key(case.slide))) for case in cases], 1
        find = partial(found_path, folder=folder, written_in=facts["folder"])
        corrections = folder / TISSUE
        for row in facts["cases"]:
            _check_names(row["case"])
            slide = found_slide(row["case"].pop("slide"), folder, facts["folder"])
            row["case"] = _with_files(row["case"], find) | {"slide": slide}
            row["case"]["corrections"] = corrections if row.get("tissue_time") else None
        return _RECORDS.validate_python(facts["cases"]), facts["format"]


def write_records(folder: Path, records: Sequence[Record]) -> None:
    """Write one record to a line, with only the values that it has."""
    store = partial(stored_path, folder=folder)

    def line(record: Record) -> str:
        case = {name: value for name, value in vars(record.case).items() if value != BLANK[name]}
        case.pop("corrections", None)
        if case["name"] == str(record.case.slide):
            del case["name"]
        rest = {name: value for name, value in vars(record).items() if value or name == "listed"}
        return json.dumps(rest | {"case": _with_files(case, store)}, default=dict)

    head = f'"format": {RESULTS_FORMAT}, "folder": {json.dumps(str(folder))}'
    rows = ",\n".join(map(line, records))
    with atomic_file(folder / FILE) as draft:
        draft.write_text(f'{{{head}, "cases": [\n{rows}\n]}}\n', encoding="utf-8")


def with_files(case: Case, change: Callable[[Path], Path]) -> Case:
    """Return the case with `change` applied to each file that it names."""
    return replace(case, **_with_files(vars(case), change))


def _check_names(case: Mapping[str, Any]) -> None:
    """These become the names of files, so they must not lead out of the folder."""
    for name in (case["key"], case.get("fingerprint", "none")):
        if not name or name.startswith(".") or os.path.basename(name) != name:  # noqa: PTH119, it is faster
            raise ValueError(f"{name!r} cannot be the name of a file")


def _with_files(case: Mapping[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
    files = {name: change(case[name]) for name in FILES if case.get(name)}
    sections = {marker: change(file) for marker, file in case.get("ihc", {}).items()}
    return {**case, **files, "ihc": sections}
