"""A case's edits in words, and what takes one back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from napari_msdamil.storage.cases.journal import FOUND, TABLE, Edit, Fields, field, fields_of_kind

TITLES = {
    "label": "label",
    "patient": "patient",
    "site": "site",
    "event": "event",
    "split": "split",
    "mpp": "µm/px",
    "roi": "regions",
    "mask": "mask",
    "features": "features",
    "column": "column {}",
    "role": "column of the {}",
    "ihc": "{} section",
    "final": "corrected label",
    "opinion": "own label",
    "verdict": "verdict",
    "note": "note",
}
EVENTS = {"strokes": "painted strokes", "tissue": "changed the tissue", "settled": "settled the label"}
DAY = 24 * 3600
"""Windows has no dates before the second day of 1970."""
PAUSE_SECONDS = 60
LONGEST = 60
MOST_NAMED = 4


@dataclass(frozen=True)
class Step:
    """What one person did to a case in one go. `edits` are several where a note was typed bit by bit."""

    key: str
    edits: tuple[Edit, ...]
    text: str

    @property
    def time(self) -> datetime:
        return datetime.fromtimestamp(max(self.edits[-1].time / 1e9, DAY))

    @property
    def by(self) -> str:
        return self.edits[-1].by

    @property
    def when(self) -> str:
        """What came from a folder of an earlier format has no date."""
        return f"{self.time:%Y-%m-%d %H:%M}" if self.time.year > 1970 else ""

    def __str__(self) -> str:
        return "  ".join(filter(None, (self.when, self.by, self.text)))


def steps_of(edits: Sequence[Edit], key: str) -> list[Step]:
    """Return a case's history, the earliest first."""
    runs: list[list[Edit]] = []
    for edit in edits:
        if runs and _continues(runs[-1][-1], edit, key):
            runs[-1].append(edit)
        else:
            runs.append([edit])
    steps = []
    before: Fields = {}
    for run in runs:
        new = run[-1].cases[key]
        if text := _in_words(run[-1], before, new):
            steps.append(Step(key, tuple(run), text))
        before |= new
    return steps


def undoing(step: Step, edits: Sequence[Edit]) -> Fields:
    """Return the values that a step replaced, of the fields that still have the values that it gave them."""
    before: Fields = {}
    now: Fields = {}
    for edit in edits:
        now |= edit.cases[step.key]
        if (edit.time, edit.writer) < (step.edits[0].time, step.edits[0].writer):
            before = dict(now)
    if "slide" not in before:
        return {"listed": None} if now.get("listed") else {}
    made = step.edits[-1].cases[step.key]
    if any(now.get(name) != value for name, value in made.items() if name in TITLES or "role" in name):
        return {}  # a value goes with its cell and its column, so these go back together or not at all
    own = {name for name, value in made.items() if now.get(name) == value != before.get(name)}
    return {name: before.get(name) for name in own - {"slide", "tissue"}}


def differences(
    before: Fields, edit: Fields, *, replaced_only: bool = False
) -> Iterator[tuple[str, str, str]]:
    """Yield the title, old value and new value of each field that a user would know.

    A value is told once: by its role and not its cell, and not at all if its column is what changed.
    """
    roles = fields_of_kind(before | edit, "role")
    said = {field("column", str(header)) for role, header in roles.items() if role in edit}
    said |= {role for role in fields_of_kind(edit, "role") if field("role", role) in before}
    for name, value in edit.items():
        kind, _, item = name.partition("\t")
        old = before.get(name)
        is_blank = old in (None, "") and (replaced_only or value in (None, ""))
        if kind in TITLES and name not in said and old != value and not is_blank:
            yield TITLES[kind].format(item), _shown(kind, old), _shown(kind, value)


def _in_words(edit: Edit, before: Fields, new: Fields) -> str:
    if "slide" not in before:
        facts = [f"{name} {new[name]}" for name in ("label", "patient") if new.get(name)]
        return "added" + f" with {' and '.join(facts)}" * bool(facts)
    if edit.kind == FOUND:
        names = [Path(each.get("slide") or before["slide"]).name for each in (before, new)]
        return f"found as {names[1]}" * (names[0] != names[1])
    parts = [f"{title}: {old} → {value}" for title, old, value in differences(before, new)]
    parts = [*parts[:MOST_NAMED], *[f"and {len(parts) - MOST_NAMED} more"] * (len(parts) > MOST_NAMED)]
    parts += [text for kind, text in EVENTS.items() if any(name.split("\t")[0] == kind for name in new)]
    if "listed" in new and bool(new["listed"]) != bool(before.get("listed")):
        parts.append("added again" if new["listed"] else "removed")
    source = "undone, " if edit.undoes else "by a table, " if edit.kind == TABLE else ""
    return (source + "; ".join(parts)) * bool(parts)


def _continues(last: Edit, edit: Edit, key: str) -> bool:
    names = list(edit.cases[key])
    is_gradual = len(names) == 1 and names[0].startswith((field("note", ""), "tissue"))
    is_soon = edit.by == last.by and edit.time - last.time < PAUSE_SECONDS * 10**9
    return is_gradual and is_soon and names == list(last.cases[key]) and not (last.undoes or edit.undoes)


def _shown(kind: str, value: object) -> str:
    if value in (None, ""):
        return "none"
    if isinstance(value, bool):
        return ("disagree", "agree")[value] if kind == "verdict" else ("no", "yes")[value]
    text = " ".join(str(value).split())
    text = Path(text).name if kind in ("roi", "mask", "features", "ihc") else text
    return text if len(text) <= LONGEST else text[: LONGEST - 1] + "…"
