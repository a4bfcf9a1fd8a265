"""A list of cases as a file."""

import json
from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.untrusted import read_json, reading
from napari_msdamil.storage.version import FORMAT, check_format

SCHEMA = TypeAdapter(list[Case])


def write_cases(cases: Sequence[Case], path: Path) -> None:
    """Write cases as they are. Unlike a cohort table, this opens again even if some files are gone."""
    facts = {"format": FORMAT, "cases": list(map(vars, cases))}
    path.write_text(json.dumps(facts, default=lambda file: str(file.absolute())), encoding="utf-8")


def read_cases(path: Path) -> list[Case]:
    with reading(path, "list of cases", " Remove it, and add the slides again."):
        facts = read_json(path)
        check_format(facts["format"], path)
        return SCHEMA.validate_python(facts["cases"])
