"""Opening slides to learn which they are."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.folders import read_folder
from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.progress import Progress
from napari_msdamil.slides.identity import file_state, is_former
from napari_msdamil.slides.slide import open_slide
from napari_msdamil.storage.cases.records import Record


def identified(cases: Sequence[Case], known: Sequence[Record], progress: Progress) -> list[Record]:
    """Return a record of each case with its fingerprints. A file that is as it was is not opened again."""
    by_version = {each.version: each for each in known if each.version}
    records = []
    for case, _ in progress.parts("Identifying slides", cases):
        before = by_version.get(file_state(case.slide)) or _opened(case)
        sections = {
            marker: before.sections[marker]
            for marker, file in case.ihc.items()
            if marker in before.sections and before.case.ihc.get(marker) == file
        }
        for marker in case.ihc.keys() - sections.keys():
            if fingerprint := _opened(Case(case.ihc[marker])).case.fingerprint:
                sections[marker] = fingerprint
        case = replace(case, fingerprint=before.case.fingerprint)
        records.append(Record(case, version=before.version, sections=sections, former=before.former))
    return records


def _opened(case: Case) -> Record:
    """What is no readable slide has no `version`. Analysing it will say why."""
    version = file_state(case.slide)
    try:
        slide = open_slide(case.slide)
        corrected_as = slide.correction.fingerprint
    except SlideError:
        return Record(case)
    former = corrected_as if is_former(corrected_as) else ""
    return Record(replace(case, fingerprint=slide.fingerprint), version=version, former=former)


def sought(records: Sequence[Record], folder: Path, progress: Progress) -> dict[Path, Path]:
    """Return, by its earlier place, where below `folder` each missing slide and section lies.

    Files with a missing one's name are opened first. One whose content was never seen goes by that name.
    """
    files = {each.case.slide: each.case.fingerprint for each in records}
    for record in records:
        files |= {file: record.sections.get(marker, "") for marker, file in record.case.ihc.items()}
    missing = {file: fingerprint for file, fingerprint in files.items() if not file.exists()}
    candidates = [
        path for case in read_folder(folder, progress.quiet()) if (path := case.slide.resolve()) not in files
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
