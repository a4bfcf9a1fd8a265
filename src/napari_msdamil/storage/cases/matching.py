"""Which recorded case a given slide is, and which of their facts count."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, count
from pathlib import Path

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.storage.cases.records import Record
from napari_msdamil.storage.results.result import result_key

ANALYSED = ("mpp", "roi", "mask")
"""The facts that a table withdraws by an empty cell. For any other, that only means "not known"."""

LIKENESSES: tuple[Callable[[Case], Hashable], ...] = (
    lambda case: case.key and (case.corrections, case.key),
    lambda case: case.fingerprint and (case.fingerprint, case.slide),
    lambda case: case.fingerprint and (case.fingerprint, case.slide.name),
    lambda case: case.fingerprint,
    lambda case: case.features and (case.features, case.slide.stem),
    lambda case: case.slide,
)
"""From the surest to the least sure. By the last, a file that was scanned or copied again keeps its row."""


def enter(given: Sequence[Record], records: list[Record], fill: bool, progress: Progress) -> list[int]:
    """Put each given case into `records`, in its own row if it has one, and return the rows' indices."""
    indices = _match([each.case for each in given], records)
    keys = {record.case.key for record in records}
    listed = {record.case.key for record in records if record.listed}
    for number, new in enumerate(given):
        if number not in indices:
            indices[number] = len(records)
            records.append(
                replace(new, case=replace(new.case, key=_free_key(new.case, keys), corrections=None))
            )
            continue
        known = records[indices[number]]
        case = _renewed(known.case, new, fill)
        if not known.listed and case.key in listed:  # another file has taken over its row meanwhile
            case = replace(case, key=_free_key(case, keys))
        if known.case.fingerprint not in ("", case.fingerprint):
            progress.emit(Note(f"{case.slide} has changed since it was recorded, and takes over its row."))
            records.append(replace(known, listed=False))
            case = replace(case, corrections=None)
            known = Record(case)
        listed.add(case.key)
        sections = known.sections | new.sections
        records[indices[number]] = replace(
            known, case=case, listed=True, version=new.version, sections=sections
        )
    return [indices[number] for number in range(len(given))]


def _free_key(case: Case, taken: set[str]) -> str:
    wanted = case.key or result_key(case.slide)
    key = next(key for key in chain([wanted], (f"{wanted}-{n}" for n in count(2))) if key not in taken)
    taken.add(key)
    return key


def _renewed(known: Case, given: Record, fill: bool) -> Case:
    """A file that cannot be read says nothing of where the slide is."""
    case = merged(known, given.case)
    if (fill or not given.version) and known.slide.exists():
        case = moved(case, known.slide)
    if fill:
        case = merged(case, replace(moved(known, case.slide), fingerprint=case.fingerprint, key=""))
    return case


def _match(given: Sequence[Case], records: Sequence[Record]) -> dict[int, int]:
    """Return the index of each given case's record. No two share one, so copies given together stay apart."""
    matches: dict[int, int] = {}
    for likeness in LIKENESSES:
        taken = set(matches.values())
        free = defaultdict(list)
        for index, record in sorted(enumerate(records), key=lambda pair: not pair[1].listed):
            if index not in taken and (record.listed or likeness is not LIKENESSES[-1]):
                free[likeness(record.case)].append(index)
        for index, case in enumerate(given):
            if index not in matches and (mark := likeness(case)) and free.get(mark):
                matches[index] = free[mark].pop(0)
    return matches


def merged(known: Case, given: Case) -> Case:
    """Return what `given` states, and for the rest what was known. So a bare path takes nothing away."""
    facts = vars(known).copy()
    is_edit = bool(given.key) and (given.corrections, given.key) == (known.corrections, known.key)
    for name, value in vars(given).items():
        if isinstance(value, Mapping) and not is_edit:
            facts[name] = {**facts[name], **value}
        elif is_edit or value not in (None, "") or (name in ANALYSED and name in given.roles):
            facts[name] = value
    if is_described(known) and not is_described(given):
        facts["name"] = moved(known, given.slide).name
        if known.mpp and known.columns.get(known.roles.get("mpp", "")) and not is_edit:
            facts["mpp"] = known.mpp  # --mpp is for the slides that have none from a table
    columns = {case.roles.get("label") for case in (known, given)} - {None}
    states_label = (
        is_edit or len(columns) > 1 or (given.label and not (given.guessed and is_described(known)))
    )
    source = given if states_label and (known.corrected or not given.corrected) else known
    facts |= {"label": source.label, "corrected": source.corrected, "key": known.key}
    facts["corrections"] = known.corrections
    facts["guessed"] = source.guessed and not (is_edit and given.label != known.label)
    return Case(**facts)


def moved(case: Case, slide: Path) -> Case:
    """Return the case at another place. A name that was only its path follows it."""
    return replace(case, slide=slide, name="" if case.name == str(case.slide) else case.name)


def is_described(case: Case) -> bool:
    """Whether the user has stated who or what the slide is, and not only where it lies."""
    return bool(case.patient or len(case.columns) > 1 or (case.label and not case.guessed))
