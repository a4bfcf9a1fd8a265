"""The cases that a cohort, or a command's arguments, stand for."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.clinical import NothingMatches, join_clinical
from napari_msdamil.cohort.columns import AmbiguousColumns, Choices, named
from napari_msdamil.cohort.conventions.split_files import is_split_file, with_split_files
from napari_msdamil.cohort.folders import may_hold_slides, read_folder
from napari_msdamil.cohort.leaks import similar_ids_note
from napari_msdamil.cohort.names import unify
from napari_msdamil.cohort.roles import NONE, assign, columns_taken, headers_of, with_events_read_again
from napari_msdamil.cohort.sheet import is_table
from napari_msdamil.cohort.table import is_feature_file, read_table
from napari_msdamil.cohort.tcga import with_barcode
from napari_msdamil.cohort.values import READERS
from napari_msdamil.core.errors import InputError, listed
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.slides.readers.formats import main_path
from napari_msdamil.slides.readers.series import main_files


def read_cohort(
    path: PathLike,
    *,
    clinical: PathLike | None = None,
    label: str | None = None,
    patient: str | None = None,
    site: str | None = None,
    event: str | None = None,
    split: str | None = None,
    progress: Progress | None = None,
) -> list[Case]:
    """Return the cases of the table at `path`, or of a folder of slides, whose subfolders may be classes.

    `clinical` is a table with a row for each patient. `label`, `patient`, `site`, `event` and `split` name
    columns of either table; without them, columns with the usual names are taken. `split` may also be
    CLAM's splits_0.csv, or a folder of such files. `progress` is told of rows that match nothing.
    Unlabelled rows are kept, with a `label` of None.
    """
    path, progress = Path(path), progress or Progress()
    choices = Choices(clinical, label, patient, site, event, split)
    cases = read_folder(path, progress) if path.is_dir() else read_table(path, choices)
    try:
        return with_choices(cases, choices, progress)
    except AmbiguousColumns as error:
        error.table = error.table or path
        raise


def with_choices(
    cases: Sequence[Case], choices: Choices, progress: Progress, *, ask: bool = True
) -> list[Case]:
    """Join the clinical table, if there is one, and `assign` the columns."""
    cases = list(map(with_barcode, cases))
    if choices.clinical is not None:
        cases = join_clinical(cases, choices.clinical, choices.patient, progress)
    if (split := choices.split) and not named(split, headers_of(cases)) and is_split_file(split):
        return with_split_files(assign(cases, replace(choices, split=NONE), ask=ask), Path(split), progress)
    return assign(cases, choices, ask=ask)


def with_choices_that_apply(cases: Sequence[Case], choices: Choices, progress: Progress) -> list[Case]:
    """As `with_choices`, for a second cohort, which may have columns and patients of its own."""
    if choices.clinical is not None:
        with suppress(NothingMatches):
            cases = join_clinical(cases, choices.clinical, choices.patient, progress)
    headers = headers_of(cases)
    names = {role: getattr(choices, role) for role in READERS}
    own = {role: name for role, name in names.items() if name and named(name, headers)}
    return assign(cases, Choices(**own | {"split": "none"}))


def settled(cases: Sequence[Case], progress: Progress) -> list[Case]:
    """Return the cases for training. Raise if a column is in doubt, and say which were taken."""
    cases = with_events_read_again(assign(cases))
    for text in filter(None, (columns_taken(cases), similar_ids_note(cases))):
        progress.emit(Note(text))
    return cases


def gather(
    paths: Iterable[PathLike],
    mpp: float | None = None,
    choices: Choices | None = None,
    progress: Progress | None = None,
    *,
    need_slides: bool = True,
) -> list[Case]:
    """Return a case for each distinct slide in slides, folders and tables, each under a name of its own.

    A table's row wins over the same slide given otherwise. `mpp` is given to the cases that have none from
    their table. A field that several columns could fill stays open: see `assign`.
    """
    choices, progress = choices or Choices(), progress or Progress()
    given = list(map(Path, paths))
    if missing := [str(path) for path in given if not path.exists()]:
        raise InputError(listed("There is no such file or folder:", missing))
    listing = cache(main_files)
    distinct: dict[Path, Case] = {}
    rows: dict[Path, Case] = {}
    for path in given:
        if is_cohort := is_table(path) and not is_feature_file(path):
            own = read_table(path, choices, need_slides=need_slides)
        else:
            own = _in_folder(path, progress) if may_hold_slides(path) else [Case(main_path(path, listing))]
        if choices == Choices():  # each table has usual columns of its own
            own = with_choices(own, choices, progress, ask=False)
        for case in own:
            distinct.setdefault(slide := case.slide.resolve(), case)
            if is_cohort:
                rows.setdefault(slide, case)
    cases = list((distinct | rows).values())
    if choices != Choices():
        cases = with_choices(cases, choices, progress, ask=False)
    names = Counter(case.name for case in cases)
    return unify(
        [
            replace(case, mpp=case.mpp or mpp, name=case.name if names[case.name] == 1 else str(case.slide))
            for case in cases
        ]
    )


def _in_folder(folder: Path, progress: Progress) -> list[Case]:
    """A folder without slides may hold their features."""
    try:
        return read_folder(folder, progress)
    except InputError:
        if not (files := sorted(filter(is_feature_file, folder.glob("[!.]*")))):
            raise
        return [Case(file.with_suffix(""), name=file.name, features=file) for file in files]
