"""The cases that a folder of results was made for: their labels, patients and files."""

import json
from collections.abc import Container, Sequence
from dataclasses import replace
from pathlib import Path

from filelock import FileLock
from pydantic import TypeAdapter

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.files import PathLike, atomic_file
from napari_msdamil.core.untrusted import read_json, reading
from napari_msdamil.storage.results.result import result_path
from napari_msdamil.storage.version import FORMAT, check_format

FILE = "cases.json"
SCHEMA = TypeAdapter(list[Case])


def record_cases(results: PathLike, cases: Sequence[Case], forget: Container[Path] = ()) -> None:
    """Add cases to the folder's record, and take out the slides in `forget`.

    A slide given without a label or patient keeps its earlier row.
    """
    path = Path(results) / FILE
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{FILE}.lock")):
        rows = {case.slide: case for case in recorded_cases(results).values() if case.slide not in forget}
        for case in cases:
            if (slide := case.slide.resolve()) not in rows or case.label or case.patient:
                rows[slide] = case
        with atomic_file(path) as draft:
            write_cases([replace(case, slide=slide) for slide, case in rows.items()], draft)


def recorded_cases(results: PathLike) -> dict[Path, Case]:
    """Return the folder's cases by the place of their result, which need not exist yet."""
    if not (path := Path(results) / FILE).exists():
        return {}
    return {result_path(results, case.slide): case for case in read_cases(path)}


def write_cases(cases: Sequence[Case], path: Path) -> None:
    """Write cases as they are. Unlike a cohort table, this opens again even if some files are gone."""
    facts = {"format": FORMAT, "cases": list(map(vars, cases))}
    path.write_text(json.dumps(facts, default=lambda file: str(file.absolute())), encoding="utf-8")


def read_cases(path: Path) -> list[Case]:
    with reading(path, "list of cases", " Remove it, and add the slides again."):
        facts = read_json(path)
        check_format(facts["format"], path)
        return SCHEMA.validate_python(facts["cases"])
