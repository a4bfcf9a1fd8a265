"""From format 1, which knew a slide by samples of its files' bytes and a case by its path.

Each step writes the new before it touches the old, and can be repeated after a kill.
"""

import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import InputError, SlideError
from napari_msdamil.core.files import atomic_file
from napari_msdamil.core.progress import Progress
from napari_msdamil.slides.corrections import own_correction
from napari_msdamil.slides.identity import is_former
from napari_msdamil.slides.slide import Slide, open_slide
from napari_msdamil.storage.cases.records import FILE, Record
from napari_msdamil.storage.layout import ALIGNMENTS
from napari_msdamil.storage.results.failures import note_failure
from napari_msdamil.storage.results.result import SUFFIX, change_fingerprint, load_scores
from napari_msdamil.storage.results.review import read_review, review_path, reviews_in, write_review
from napari_msdamil.storage.results.tables import OK, PREDICTIONS

ORIGINALS = "format1"


def with_fingerprints(folder: Path, records: Sequence[Record]) -> list[Record]:
    """A cases.json of format 1 has none, but each case's result or review has its slide's."""
    reviewed = {review.slide: key for key, review in reviews_in(folder).items() if is_former(key)}

    def completed(case: Case) -> Record:
        fingerprint = former = reviewed.get(str(case.slide), "")
        with suppress(InputError):
            fingerprint = load_scores(folder / f"{case.key}{SUFFIX}").fingerprint
        was_begun = not is_former(fingerprint)  # by a migration that was interrupted
        return Record(replace(case, fingerprint=fingerprint), former=former if was_begun else "")

    return [completed(record.case) for record in records]


def listed_failures(folder: Path, cases: Sequence[Case]) -> dict[str, str]:
    """Return by key why slides have no score. Format 1 kept that in predictions.csv alone."""
    with suppress(OSError, ValueError, KeyError):
        rows = pd.read_csv(folder / PREDICTIONS, dtype=str, keep_default_na=False)
        reasons = dict(zip(rows["slide"].str.lstrip("'"), rows["status"], strict=True))
        return {case.key: reasons[case.name] for case in cases if reasons.get(case.name, OK) != OK}
    return {}


def before_replacing(folder: Path, cases: Sequence[Case]) -> None:
    """Call this before a cases.json of format 1 is replaced."""
    for key, reason in listed_failures(folder, cases).items():
        note_failure(folder, key, reason)
    with atomic_file(folder / ORIGINALS / FILE) as draft:
        shutil.copyfile(folder / FILE, draft)


def migrate(
    folder: Path,
    records: list[Record],
    elsewhere: Sequence[Path],
    results_of: Callable[[Case], list[Path]],
    progress: Progress,
) -> None:
    """Give records their slides' present fingerprints.

    A slide is sought at its own place, and then among the slides `elsewhere`.
    """
    waiting: dict[str, list[int]] = {}
    for index, record in enumerate(records):
        if is_former(record.case.fingerprint):
            waiting.setdefault(record.case.fingerprint, []).append(index)
    if not waiting:
        return
    counts = Counter(record.former or record.case.fingerprint for record in records)
    own = [records[index].case.slide for indices in waiting.values() for index in indices]
    places = list(filter(Path.exists, dict.fromkeys([*own, *elsewhere])))
    for place, _ in progress.parts("Updating the folder", places):
        with suppress(SlideError):
            slide = open_slide(place)
            alike = waiting.get(former := slide.former_fingerprint, [])
            if (at := _likeliest(records, alike, slide.path)) is not None:
                alike.remove(at)
                own_correction(slide.decoder.identity)
                results = results_of(records[at].case)
                records[at] = _identified_anew(folder, records[at], slide, results, counts[former] > 1)


def _likeliest(records: Sequence[Record], alike: Sequence[int], place: Path) -> int | None:
    """Different slides could share a former fingerprint, so the place or else the name decides among them."""
    here = [index for index in alike if records[index].case.slide == place]
    lost = [index for index in alike if not records[index].case.slide.exists()]
    named = [index for index in lost if records[index].case.slide.name == place.name]
    return next(iter(here or named or lost), None)


def _identified_anew(
    folder: Path, record: Record, slide: Slide, results: Sequence[Path], is_shared: bool
) -> Record:
    """Put a slide's review, results and alignments under its fingerprint, in place of its former one.

    Where several slides shared that, the review goes to the one that it names.
    """
    from napari_msdamil.storage.results.alignment import copy_alignments  # slow to import

    former = record.case.fingerprint
    if (old := review_path(folder, former)).exists():
        review = read_review(old)
        new = review_path(folder, slide.fingerprint)
        is_its_own = not is_shared or Path(review.slide).name == record.case.slide.name
        if is_its_own and (not new.exists() or read_review(new).time < review.time):
            write_review(new, replace(review, fingerprint=slide.fingerprint))
    if (shared := folder / ALIGNMENTS / former).is_dir():
        copy_alignments(shared, shared.with_name(slide.fingerprint), slide)
    for result in results:
        with suppress(InputError):  # what is damaged or newer stays as it is, and is reported when it is read
            copy_alignments(result, result, slide)
        with suppress(InputError):
            change_fingerprint(result, former, slide.fingerprint)
    return replace(record, case=replace(record.case, fingerprint=slide.fingerprint), former=former)
