"""`CaseFolder`: the owner of a folder's cases, with their reviews and tissue corrections."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from filelock import FileLock

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import folded, unify
from napari_msdamil.core.errors import InputError, SlideError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.progress import Progress
from napari_msdamil.slides.corrections import Correction
from napari_msdamil.slides.identity import file_state, is_former
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.cases import migration
from napari_msdamil.storage.cases.identify import identified, sought
from napari_msdamil.storage.cases.matching import enter, merged, moved
from napari_msdamil.storage.cases.records import FILE, TISSUE, Record, read_records, with_files, write_records
from napari_msdamil.storage.cases.tissue import with_tissue
from napari_msdamil.storage.results.result import CORRECTION, SUFFIX, load_scores, result_keys
from napari_msdamil.storage.results.review import Review, read_review, review_path, reviews_in, write_review

SECONDS_FOR_REVIEW = 5


class CaseFolder:
    """A slide is known by its content. Each change is applied, under a lock, to what is on disk then.

    Reading changes nothing, so a folder of format 1 is migrated by the first write.
    """

    follows_tissue = True
    """Whether a tissue correction that the user makes elsewhere replaces the folder's."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).resolve()
        self.corrections = self.path / TISSUE
        self._read: tuple[str, tuple[list[Record], int]] = ("", ([], 0))

    def __fspath__(self) -> str:
        return str(self.path)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.path,)

    @property
    def cases(self) -> list[Case]:
        """The cases in the order in which they came, with their labels as given and not as reviewed."""
        return [record.case for record in self.records if record.listed]

    @property
    def records(self) -> list[Record]:
        return self._with_strays(self._stored()[0])

    @property
    def is_format_1(self) -> bool:
        return self._stored()[1] == 1

    def case_of(self, slide: Slide) -> Case | None:
        """Return the case of an open slide, wherever its file lies."""
        alike = [case for case in self.cases if slide.is_known_as(case.fingerprint)]
        place = slide.path.resolve()
        return min(alike, key=lambda case: case.slide != place, default=None)

    def add(
        self, cases: Iterable[Case], progress: Progress | None = None, *, fill: bool = False
    ) -> list[Case]:
        """Record the cases, and return them as they are then known.

        A slide that is known already, from any place, keeps its row and what its new case does not state.
        With `fill` it keeps all that it has, and the new case only fills the gaps.
        """
        progress = progress or Progress()
        given = identified([self._as_stored(case) for case in cases], self.records, progress)
        with self._changing() as records:
            known = {record.case.fingerprint for record in records}
            self._migrate(
                records, [each.case.slide for each in given if each.case.fingerprint not in known], progress
            )
            indices = enter(given, records, fill, progress)
            for index, new in zip(indices, given, strict=True):
                records[index] = self._with_tissue(records[index], new.case.corrections, progress)
            return [records[index].case for index in indices]

    def update(self, cases: Iterable[Case]) -> None:
        """Store edits of cases that came from `cases`. No slide is opened, so this is quick."""
        edited = {case.key: self._as_stored(case) for case in cases}
        with self._changing() as records:
            for index, record in enumerate(records):
                if record.listed and (edit := edited.get(record.case.key)):
                    own = record.case
                    edit = replace(edit, fingerprint=own.fingerprint, corrections=own.corrections)
                    records[index] = replace(record, case=merged(own, moved(edit, own.slide)))

    def identify(self, fingerprints: Mapping[str, str]) -> None:
        """Record, by key, the fingerprints of slides that have no file, and are known by their features."""
        with self._changing() as records:
            for index, record in enumerate(records):
                if record.listed and (fingerprint := fingerprints.get(record.case.key)):
                    records[index] = replace(record, case=replace(record.case, fingerprint=fingerprint))

    def remove(self, cases: Iterable[Case]) -> None:
        """Take cases off the list. Nothing is deleted: a slide that is added again has all that it had."""
        keys = {case.key for case in cases}
        with self._changing() as records:
            records[:] = [replace(each, listed=False) if each.case.key in keys else each for each in records]

    @property
    def missing(self) -> list[Case]:
        """The cases whose slide (or file of features), or one of whose IHC sections, is not where it was."""
        files = ((case, (case.features or case.slide, *case.ihc.values())) for case in self.cases)
        return [case for case, own in files if not all(map(Path.exists, own))]

    def locate(self, folder: PathLike, progress: Progress | None = None) -> list[Case]:
        """Look for the missing slides by their content, anywhere below `folder`. Returns `missing`."""
        progress = progress or Progress()
        places = sought([each for each in self.records if each.listed], Path(folder), progress)
        with self._changing() as records:
            for index, record in enumerate(records):
                case = record.case
                sections = {marker: places.get(file, file) for marker, file in case.ihc.items()}
                case = replace(moved(case, places.get(case.slide, case.slide)), ihc=sections)
                records[index] = replace(record, case=case)
            self._migrate(records, [], progress)
        if unread := [case for case in self.cases if not case.fingerprint]:
            self.add(unread, progress)
        return self.missing

    def migrate(self, progress: Progress | None = None) -> None:
        """Bring what is of format 1 up to date, as far as its slides can be found."""
        if self.is_format_1 or any(is_former(case.fingerprint) for case in self.cases):
            with self._changing() as records:
                self._migrate(records, [], progress or Progress())

    def open_slide(self, case: Case) -> Slide:
        """Open a case's slide, at its µm/px and with this folder's correction of its tissue."""
        if not case.slide.exists():
            raise SlideError(
                f"{case.slide} is missing. If it has moved, locate it or add it from its new place."
            )
        return case.open_slide()

    @property
    def reviews(self) -> dict[str, Review]:
        """Each reviewed slide's review, by its fingerprint."""
        reviews = reviews_in(self.path)
        records = self._stored()[0]
        superseded = {each.former for each in records} - {each.case.fingerprint for each in records}
        return {key: review for key, review in reviews.items() if key not in superseded}

    def review(self, case: Case) -> Review:
        """Return the case's review as it is on disk now, or an empty one."""
        case = self._current(case)
        path = review_path(self.path, case.fingerprint)
        review = read_review(path) if path.exists() else Review(case.slide.name, case.fingerprint, case.label)
        return review.about(case)

    def change_review(self, case: Case, change: Callable[[Review], Review], reviewer: str = "") -> Review:
        """Apply `change` to the review as it is on disk now, so that no window undoes the work of another."""
        now = datetime.now().astimezone().isoformat(timespec="seconds")
        return self._revise(case, lambda review: replace(change(review), time=now, reviewer=reviewer))

    def join_review(self, case: Case, other: Review) -> Review:
        """Add what was said of the slide in another folder."""
        return self._revise(case, lambda review: review.joined(other.about(case)))

    @property
    def corrected_cases(self) -> list[Case]:
        """The cases to train and evaluate on: a label that was corrected in review replaces the given one."""
        return self.reviewed(self.cases)

    def reviewed(self, cases: Iterable[Case]) -> list[Case]:
        """Return some of the cases as `corrected_cases` has them."""
        reviews = self.reviews
        return unify([with_review(case, reviews.get(case.fingerprint)) for case in cases])

    def results_of(self, case: Case) -> list[Path]:
        """Return the folders of the case's results."""
        return list(filter(Path.exists, [self.path / f"{case.key}{SUFFIX}"]))

    def _revise(self, case: Case, change: Callable[[Review], Review]) -> Review:
        path = review_path(self.path, self._current(case).fingerprint)
        with FileLock(path.with_name(".lock"), timeout=SECONDS_FOR_REVIEW):
            write_review(path, review := change(self.review(case)))
        return review

    def _as_stored(self, case: Case) -> Case:
        return with_files(case, Path.resolve)

    def _stored(self) -> tuple[list[Record], int]:
        """Return the records in cases.json and its format. It is read again only when it has changed."""
        if (state := file_state(self.path / FILE)) != self._read[0]:
            self._read = state, self._from_file()
        return self._read[1]

    def _from_file(self) -> tuple[list[Record], int]:
        if not (self.path / FILE).exists():
            return [], 0
        records, version = read_records(self.path)
        return (migration.with_fingerprints(self.path, records) if version == 1 else records), version

    def _with_strays(self, records: list[Record]) -> list[Record]:
        """A result that was saved or copied into the folder is a case too."""
        strays = []
        for key in sorted(set(result_keys(self.path)) - {record.case.key for record in records}):
            with suppress(InputError):
                result = load_scores(self.path / f"{key}{SUFFIX}")
                case = Case(Path(result.slide), mpp=result.mpp, key=key, fingerprint=result.fingerprint)
                strays.append(Record(case))
        return records + strays

    @contextmanager
    def _changing(self) -> Iterator[list[Record]]:
        with FileLock(self.path / f".{FILE}.lock"):
            stored, version = self._from_file() if self.is_format_1 else self._stored()
            records = self._with_strays(stored)
            for stray in records[len(stored) :]:
                self._keep_correction_of(stray.case)
            yield records
            if version == 1:
                migration.before_replacing(self.path, [record.case for record in stored])
            write_records(self.path, records)

    def _keep_correction_of(self, stray: Case) -> None:
        used = self.path / f"{stray.key}{SUFFIX}" / CORRECTION
        if used.is_file() and not used.is_symlink():
            Correction(self.corrections, stray.fingerprint).write(used.read_bytes())

    def _migrate(self, records: list[Record], elsewhere: Sequence[Path], progress: Progress) -> None:
        migration.migrate(self.path, records, elsewhere, self.results_of, progress)
        records[:] = [
            each if each.tissue_time else self._with_tissue(each, None, progress) for each in records
        ]

    def _current(self, case: Case) -> Case:
        """A case that was read before its migration has the former fingerprint."""
        if not case.fingerprint:
            raise InputError(f"{case.slide} could not be read, so it cannot be reviewed.")
        alike = (each for each in self.cases if each.key == case.key) if is_former(case.fingerprint) else ()
        return next(iter(alike), case)

    def _with_tissue(self, record: Record, source: Path | None, progress: Progress) -> Record:
        return with_tissue(record, self.corrections, source, self.follows_tissue, progress)


def with_review(case: Case, review: Review | None) -> Case:
    label = review.about(case).corrected if review else None
    if label and folded(label) != folded(case.label or ""):
        return replace(
            case, label=label, corrected=True, original=case.original if case.corrected else case.label
        )
    return case
