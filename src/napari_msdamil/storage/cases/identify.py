"""Opening slides to learn which they are, and which recorded case each one is."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.folders import read_folder
from napari_msdamil.cohort.names import id_key
from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.progress import Progress
from napari_msdamil.slides.identity import file_state, is_former
from napari_msdamil.slides.slide import open_slide
from napari_msdamil.storage.cases.journal import Fields, field
from napari_msdamil.storage.cases.records import Record

SEEN = ("fingerprint", "version", "size", "former")
BY_IMAGE: tuple[Callable[[Case], Hashable], ...] = (
    lambda case: case.fingerprint and (case.fingerprint, case.slide),
    lambda case: case.fingerprint and (case.fingerprint, case.slide.name),
    lambda case: case.fingerprint,
)
BY_NAME: tuple[Callable[[Case], Hashable], ...] = (
    lambda case: case.slide,
    lambda case: case.features and (case.features, case.slide.stem),
    lambda case: case.patient and (id_key(case.patient), case.slide.stem),
)
"""Each from the surest to the least sure. Names count only where one of the two has no image to go by."""


def identified(files: Sequence[Path], known: Sequence[Record], progress: Progress) -> list[Fields]:
    """Return what is `SEEN` of each slide. A file that is as it was is not opened again."""
    by_version = {each.fields["version"]: each.fields for each in known if "version" in each.fields}
    found = []
    for file, _ in progress.parts("Identifying slides", files):
        fields = by_version.get(file_state(file)) or seen_in(file)
        found.append({name: fields[name] for name in SEEN if name in fields})
    return found


def seen_in(file: Path) -> Fields:
    """Nothing is seen in what is no readable slide. Analysing it will say why."""
    version = file_state(file)
    try:
        slide = open_slide(file)
        corrected_as = slide.correction.fingerprint
    except SlideError:
        return {}
    former = {"former": corrected_as} if is_former(corrected_as) else {}
    return {"fingerprint": slide.fingerprint, "version": version, "size": size_of(file)} | former


def has_changed(record: Record, by_size: bool = False) -> bool:
    """Whether the slide's file is there, and not as it was. With `by_size`, only its size counts."""
    if by_size:
        return "displaced" in record.fields or (
            "size" in record.fields and size_of(record.case.slide) not in (None, record.fields["size"])
        )
    return file_state(record.case.slide) not in ("", record.fields.get("version"))


def looked_at(records: Sequence[Record], progress: Progress) -> dict[Path, Fields]:
    """Return what is seen in these cases' files."""
    files = [each.case.slide for each in records]
    return dict(zip(files, identified(files, (), progress), strict=True)) if files else {}


def has_other_image(records: Sequence[Record], seen: Mapping[Path, Fields]) -> bool:
    return any(
        seen[each.case.slide].get("fingerprint") not in (None, each.case.fingerprint) for each in records
    )


def size_of(file: Path) -> int | None:
    try:
        return file.stat().st_size
    except OSError:
        return None


def match(given: Sequence[Case], records: Sequence[Record]) -> dict[int, Record]:
    """Return each given case's record by index. No two share one, so copies given together stay apart."""
    matches: dict[int, Record] = {}
    for likeness in (*BY_IMAGE, *BY_NAME):
        taken = {record.case.key for record in matches.values()}
        free = defaultdict(list)
        for record in sorted(records, key=lambda each: not each.listed):
            if record.case.key not in taken:
                free[likeness(record.case)].append(record)
        for index, case in enumerate(given):
            if index in matches or not (mark := likeness(case)):
                continue
            for record in free.get(mark, ()):
                if likeness in BY_IMAGE or not (case.fingerprint and record.case.fingerprint):
                    matches[index] = record
                    free[mark].remove(record)
                    break
    return matches


def followed(records: Sequence[Record], seen: Mapping[Path, Fields]) -> dict[str, Fields]:
    """Return the new fields of cases whose files have changed, given what is `seen` in those files now.

    Each case goes to the file that has its image. One whose file holds another is `displaced`.
    """
    places = [Case(file, fingerprint=each.get("fingerprint", "")) for file, each in seen.items() if each]
    found = {record.case.key: places[index].slide for index, record in match(places, records).items()}
    news: dict[str, Fields] = {}
    for record in records:
        if place := found.get(record.case.key):
            news[record.case.key] = seen[place] | {"slide": place}
        elif seen.get(record.case.slide):
            news[record.case.key] = {"version": None, "displaced": True}
    return {key: {"displaced": None} | fields for key, fields in news.items()}


def lost_files(record: Record) -> dict[Path, str]:
    """Return the case's slide and sections that are not where they were, with their fingerprints."""
    case = record.case
    files = {file: record.fields.get(field("section", marker), "") for marker, file in case.ihc.items()}
    lost = {
        file: each for file, each in (files | {case.slide: case.fingerprint}).items() if not file.exists()
    }
    return lost | ({case.slide: case.fingerprint} if "displaced" in record.fields else {})


def sought(records: Sequence[Record], folder: Path, progress: Progress) -> dict[Path, Path]:
    """Return, by its earlier place, where below `folder` each lost slide and section lies.

    Files with a lost one's name are opened first. One whose content was never seen goes by that name.
    """
    missing = {file: each for record in records for file, each in lost_files(record).items()}
    present = {file for each in records for file in (each.case.slide, *each.case.ihc.values())} - set(missing)
    candidates = [
        path
        for case in read_folder(folder, progress.quiet())
        if (path := case.slide.resolve()) not in present
    ]
    named: dict[str, list[Path]] = {file.name: [] for file in missing}
    for path in candidates:
        named.get(path.name, []).append(path)
    places = {
        file: named[file.name][0] for file, each in missing.items() if not each and len(named[file.name]) == 1
    }
    wanted: dict[str, list[Path]] = {}
    for file, fingerprint in missing.items():
        if fingerprint:
            wanted.setdefault(fingerprint, []).append(file)
    has_former = any(map(is_former, wanted))
    for path, _ in progress.parts(
        "Locating slides", sorted(candidates, key=lambda path: path.name not in named)
    ):
        if not wanted:
            break
        try:
            slide = open_slide(path)
            fingerprint = slide.fingerprint
            if has_former and fingerprint not in wanted:
                fingerprint = slide.former_fingerprint
        except SlideError:
            continue
        if alike := wanted.get(fingerprint):
            alike.remove(file := min(alike, key=lambda each: each.name != path.name))
            places[file] = path
            if not alike:
                del wanted[fingerprint]
    return places
