"""Damage cohort tables at random, and check that each is refused by name or read as it now stands.

A changed letter in a text table is a new value that no reader can notice. So each row that the damage
did not touch must come back unchanged. A workbook has checksums, and must come back whole.
"""

import random
import tempfile
from collections import Counter
from pathlib import Path

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.inputs import read_cohort
from napari_msdamil.cohort.table import write_cohort
from napari_msdamil.core.errors import InputError

SUFFIXES = (".csv", ".tsv", ".xlsx")


def damage(data: bytes, rng: random.Random) -> bytes:
    """Cut the data off, or replace a stretch of it with zeros, noise, punctuation or nothing."""
    at, size = rng.randrange(len(data)), rng.choice([1, 1, 2, 8, 64])
    filling = rng.choice([None, b"", bytes(size), rng.randbytes(size), bytes([rng.choice(b'",;\t\n\\')])])
    return data[:at] if filling is None else data[:at] + filling + data[at + size :]


def facts(case: Case) -> tuple:
    return case.slide.name, case.label, case.patient, case.site, case.mpp


def untouched(cases: list[Case], whole: bytes, damaged: bytes) -> list[Case]:
    """Return the cases of a text table whose line, and the header, are still there."""
    lines = set(damaged.splitlines())
    header, *rows = whole.splitlines()
    return [case for case, row in zip(cases, rows, strict=True) if row in lines and header in lines]


def outcome(path: Path, expected: list[Case]) -> str:
    try:
        found = set(map(facts, read_cohort(path)))
    except InputError as error:
        return "refused" if path.name in str(error) else "refused without the file's name"
    return "read" if found >= set(map(facts, expected)) else "read wrongly"


def main(files: int = 1000, seed: int = 0) -> None:
    rng, outcomes = random.Random(seed), Counter()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cases = [
            Case(folder / f"s{i}.svs", rng.choice(["DLBCL", "FL"]), f"{i:03}", "Köln", 0.25)
            for i in range(12)
        ]
        for case in cases:
            case.slide.touch()
        for index in range(files):
            path = folder / f"table{SUFFIXES[index % len(SUFFIXES)]}"
            write_cohort(cases, path, overwrite=True)
            whole = path.read_bytes()
            path.write_bytes(damaged := damage(whole, rng))
            outcomes[
                outcome(path, cases if path.suffix == ".xlsx" else untouched(cases, whole, damaged))
            ] += 1
    print(f"{files} damaged tables:", ", ".join(f"{n} {what}" for what, n in outcomes.items()))
    raise SystemExit(bool(outcomes.keys() - {"read", "refused"}))
