"""`CaseFiles`: keeping a folder's cases with their images, wherever the files go."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from napari_msdamil.cohort.case import Case, OtherImage
from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.slides.identity import is_former
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.cases import identify, migration
from napari_msdamil.storage.cases.journal import FOUND, Fields, field, fields_of_kind
from napari_msdamil.storage.cases.records import (
    Record,
    changes_to,
    edited,
    is_file,
)
from napari_msdamil.storage.cases.stored import StoredCases
from napari_msdamil.storage.cases.tissue import take_tissue
from napari_msdamil.storage.results.result import SUFFIX


class CaseFiles(StoredCases):
    """All that is written here is only `FOUND`, and changes nothing that a user has said."""

    follows_tissue = True
    """Whether a tissue correction that the user makes elsewhere replaces the folder's."""

    def gave(self, case: Case) -> bool:
        """Whether the case came from this folder, and is still about the same slide."""
        is_unmoved = (case.as_read.get("folder"), case.as_read.get("slide")) == (self.path, case.slide)
        return is_unmoved and (case.key in self._records or case.key in self.records)

    def current(self, cases: Sequence[Case], progress: Progress | None = None) -> list[Case]:
        """Return cases that came from here as they are now, with what the caller has changed in them.

        This is what a run works on. It stores none of those changes.
        """
        self.follow_files(cases, progress)
        self._complete({case.key: case for case in cases}, progress or Progress())
        records = self.records
        return [edited(records[case.key], changes_to(case, case.as_read)) for case in cases]

    def identify(self, fingerprints: Mapping[str, Iterable[str]]) -> None:
        """Record, by key, the fingerprints of cases' files of features."""
        aliases = {key: {field("alias", each): True for each in own} for key, own in fingerprints.items()}
        self._found(aliases)

    def case_of(self, slide: Slide) -> Case | None:
        """Return the case of an open slide, wherever its file lies."""
        alike = [case for case in self.cases if slide.is_known_as(case.fingerprint)]
        place = slide.path.resolve()
        return min(alike, key=lambda case: case.slide != place, default=None)

    def open_slide(self, case: Case) -> Slide:
        """Open a case's slide, at its µm/px and with this folder's correction of its tissue."""
        if not case.slide.exists():
            raise SlideError(
                f"{case.slide} is missing. If it has moved, locate it or add it from its new place."
            )
        with suppress(OtherImage):
            return case.open_slide()
        self.follow_files([case])
        return self.record(case).case.open_slide()

    def follow_files(
        self, cases: Iterable[Case] | None = None, progress: Progress | None = None, *, by_size: bool = False
    ) -> None:
        """Where the files of these cases have exchanged names, let each case go with its image.

        With `by_size`, only the files whose size has changed are opened.
        """
        progress = progress or Progress()
        known = [each for each in self.records.values() if not is_former(each.case.fingerprint)]
        keys = {case.key for case in (self.cases if cases is None else cases)}
        changed = [each for each in known if each.case.key in keys and identify.has_changed(each, by_size)]
        seen = identify.looked_at(changed, progress)
        if identify.has_other_image(changed, seen):  # the other side of an exchange may be any case
            others = [each for each in known if each.case.slide not in seen and identify.has_changed(each)]
            seen |= identify.looked_at(others, progress)
            changed = [each for each in known if each.case.slide in seen or not each.case.slide.exists()]
        self._move(identify.followed(changed, seen), progress)

    @property
    def missing(self) -> list[Case]:
        """The cases whose slide (or file of features), or one of whose IHC sections, is not where it was."""

        def is_missing(record: Record) -> bool:
            case = record.case
            files = (case.features or case.slide, *case.ihc.values())
            return "displaced" in record.fields or not all(map(Path.exists, files))

        return [each.case for each in self.records.values() if each.listed and is_missing(each)]

    def locate(self, folder: PathLike, progress: Progress | None = None) -> list[Case]:
        """Look for the missing slides by their content, anywhere below `folder`. Returns `missing`."""
        progress = progress or Progress()
        self.follow_files(progress=progress)
        listed = [each for each in self.records.values() if each.listed]
        places = identify.sought(listed, Path(folder), progress)
        found = {}
        for record in listed:
            lost = identify.lost_files(record).keys() & places.keys()
            files = {name: places[at] for name, at in record.fields.items() if is_file(name) and at in lost}
            found[record.case.key] = files | ({"displaced": None} if "slide" in files else {})
        self._found(found)
        self.migrate(progress)
        self.current(self.cases, progress)
        return self.missing

    def found_at(self, case: Case, file: Path) -> None:
        """Say where a missing slide is."""
        self._found({case.key: {"slide": file.resolve(), "displaced": None}})
        self.current([self.record(case).case])

    def migrate(self, progress: Progress | None = None, elsewhere: Sequence[Path] = ()) -> None:
        """Bring what is of format 1 up to date, as far as its slides can be found."""
        cases = [record.case for record in self.records.values()]
        if (self.is_format_1 or any(is_former(case.fingerprint) for case in cases)) and not self.is_read_only:
            self._upgrade(cases)
            progress = progress or Progress()
            self._found(migration.migrate(self.path, cases, elsewhere, self.results_of, progress))
            waiting = [case for case in self.cases if not case.corrections]
            self._take_tissue({case.key: case for case in waiting}, progress)

    def results_of(self, case: Case) -> list[Path]:
        """Return the folders of the case's results."""
        return list(filter(Path.exists, [self.path / f"{case.key}{SUFFIX}"]))

    def _complete(self, given: Mapping[str, Case], progress: Progress) -> None:
        """Learn the fingerprints of new IHC sections, and take the slides' tissue corrections over."""
        if self.is_read_only:
            return
        self.migrate(progress)
        records = self.records
        sections: dict[str, Fields] = {}
        for key in given:
            fields = records[key].fields
            for marker, file in fields_of_kind(fields, "ihc").items():
                is_new = fields.get(field("section file", marker)) != file.name
                if is_new and (seen := identify.seen_in(file)):
                    sections.setdefault(key, {})[field("section", marker)] = seen["fingerprint"]
                    sections[key][field("section file", marker)] = file.name
        self._found(sections)
        self._take_tissue(given, progress)

    def _take_tissue(self, given: Mapping[str, Case], progress: Progress) -> None:
        records = self.records
        times = {}
        for key, case in given.items():
            if records[key].edits[0].time == 0 and not records[key].case.corrections:
                self._keep_correction_of(records[key].case)
            times[key] = take_tissue(
                records[key], self.corrections, case.corrections, self.follows_tissue, progress
            )
        self._found(times)

    def _move(self, found: Mapping[str, Fields], progress: Progress) -> None:
        records = self.records
        for key, fields in found.items():
            old = records[key].case.slide
            if fields.get("slide", old) != old and old.exists() and old.name != fields["slide"].name:
                progress.emit(
                    Note(f"The slide {old.name} is now {fields['slide'].name}. Its case goes with it.")
                )
                if Path(records[key].case.name).name == old.name:
                    fields["name"] = None
        self._found(found)

    def _found(self, found: Mapping[str, Fields]) -> None:
        records = self.records
        news = {
            key: {name: value for name, value in fields.items() if value != records[key].fields.get(name)}
            for key, fields in found.items()
        }
        self._write(FOUND, news)
