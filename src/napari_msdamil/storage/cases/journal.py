"""`Journal`: all the edits that were ever made in a folder.

Each writer appends to files of its own, one JSON object to a line. So writers need no lock, a kill can tear
only a last line, and a sync tool's conflict copy repeats lines that are known already.
"""

import getpass
import json
import os
import threading
import time
import uuid
from bisect import insort
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from napari_msdamil.core.untrusted import reporting_damage
from napari_msdamil.storage.layout import EDITS, RESULTS_FORMAT, REVIEWS, check_format

PREFIX, SUFFIX = "edits-", ".json"
STUDY = ""
"""The key of the fields that belong to the study and to no case."""
TABLE, EDIT, REVIEW, FOUND = "table", "edit", "review", "found"
"""The kinds of edit. `FOUND` is what the program saw of a case's files, and is nobody's decision."""
Fields = dict[str, Any]
IN_ORDER = attrgetter("time", "writer")


@dataclass(frozen=True, slots=True)
class Edit:
    """One action. `cases` has, by key, the new value of each field that it set; None removes one.

    `time` is in nanoseconds since 1970. `folder` is where the folder lay, from which its paths lead.
    `undoes` is the time of the edit that this one took back.
    """

    time: int
    writer: str
    by: str
    kind: str
    folder: str
    cases: dict[str, Fields]
    undoes: int | None = None
    format: int = RESULTS_FORMAT


_EDITS = TypeAdapter(list[Edit])


class Journal:
    """`edits` has each key's edits, the earliest first. Hold `lock` to read."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.lock = threading.RLock()
        self.edits: dict[str, list[Edit]] = {}
        self.folders: dict[str, None] = {}
        """Every place at which the folder was written."""
        self.changed: set[str] = set()
        """The keys that have had edits since the owner last emptied this."""
        self._known: set[tuple[int, str]] = set()
        self._unsaved: list[Edit] = []
        self._read: dict[str, int] = {}
        self._latest = 0
        self._writer = _new_writer()

    def refresh(self) -> None:
        """Read what has been appended since the last call, by anyone."""
        with self.lock:
            new = []
            for name in (EDITS, REVIEWS):
                for entry in _files_in(self.folder / name):
                    if entry.stat().st_size != self._read.get(entry.path):
                        new += self._rest_of(entry.path, entry.stat().st_size)
            self._take(new)

    def assume(self, edits: Iterable[Edit]) -> None:
        """Take edits as made, without writing. They are saved with the next one that is."""
        with self.lock:
            self._unsaved += self._take(edits)

    def new(self, kind: str, by: str, cases: Mapping[str, Fields], undoes: int | None = None) -> Edit:
        """Return an edit that is later than all known ones, even if another computer's clock is ahead."""
        with self.lock:
            self._latest = max(time.time_ns(), self._latest + 1)
            return Edit(self._latest, self._writer, by, kind, str(self.folder), dict(cases), undoes)

    def append(self, *edits: Edit) -> None:
        with self.lock:
            for edit in [*self._unsaved, *edits]:
                self._write(edit)
            self._unsaved = []
            self._take(edits)

    def _write(self, edit: Edit) -> None:
        folder = self.folder / (REVIEWS if edit.kind == REVIEW else EDITS)
        facts = {name: value for name in Edit.__slots__ if (value := getattr(edit, name)) is not None}
        line = json.dumps(facts).encode() + b"\n"
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with (folder / f"{PREFIX}{self._writer}{SUFFIX}").open("ab") as file:
                file.write(line)
                file.flush()
                os.fsync(file.fileno())
        except OSError:
            self._writer = _new_writer()  # nothing may follow a torn line
            raise

    def _rest_of(self, path: str, size: int) -> list[Edit]:
        start = self._read.get(path, 0)
        start = 0 if size < start else start  # a sync tool has put an earlier version in its place
        with reporting_damage(path, "file of edits", " Restore it from a backup, or move it away."):
            with Path(path).open("rb") as file:
                file.seek(start)
                content = file.read()
            whole = content[: content.rfind(b"\n") + 1]
            rows = json.loads(b"[%b]" % b",".join(filter(None, whole.splitlines())))
            for version in {row["format"] for row in rows}:
                check_format(version, path, RESULTS_FORMAT)
            edits = _EDITS.validate_python(rows)
        self._read[path] = start + len(whole)
        return edits

    def _take(self, edits: Iterable[Edit]) -> list[Edit]:
        """Put edits in their places, and return those that were new."""
        new = []
        for edit in sorted(edits, key=IN_ORDER):
            if (mark := IN_ORDER(edit)) in self._known:
                continue
            self._known.add(mark)
            self.folders[edit.folder] = None
            self.changed.update(edit.cases)
            for key in edit.cases:
                if edit.time > self._latest:
                    self.edits.setdefault(key, []).append(edit)
                else:
                    insort(self.edits.setdefault(key, []), edit, key=IN_ORDER)
            self._latest = max(self._latest, edit.time)
            new.append(edit)
        return new


def fields_after(edits: Iterable[Edit], key: str) -> Fields:
    """Return a key's fields: of each, the value that the latest edit gave it."""
    fields: Fields = {}
    for edit in edits:
        fields.update(edit.cases[key])
    return {name: value for name, value in fields.items() if value is not None}


def field(*parts: str) -> str:
    """Name one of many fields of a kind, such as a column's cell. Only the last part may hold a tab."""
    return "\t".join(parts)


def fields_of_kind(fields: Mapping[str, Any], *parts: str) -> Fields:
    """Return the fields whose names start with these parts, by the rest of the name."""
    start = field(*parts, "")
    return {name[len(start) :]: value for name, value in fields.items() if name.startswith(start)}


@cache
def login_name() -> str:
    try:
        return getpass.getuser()
    except (ImportError, KeyError, OSError):  # a container's user may have no name
        return ""


def _new_writer() -> str:
    return uuid.uuid4().hex[:12]


def _files_in(folder: Path) -> list[os.DirEntry[str]]:
    if not folder.is_dir():
        return []
    with os.scandir(folder) as entries:
        named = [each for each in entries if each.name.startswith(PREFIX) and each.name.endswith(SUFFIX)]
    return [each for each in named if each.is_file(follow_symlinks=False)]
