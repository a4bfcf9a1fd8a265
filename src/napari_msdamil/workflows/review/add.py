"""Adding cases to a folder of results, where some may be slides that it knows from another place."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.progress import Progress
from napari_msdamil.slides.slide import open_slide
from napari_msdamil.storage.results.cases import record_cases
from napari_msdamil.storage.results.result import load_result, result_path
from napari_msdamil.workflows.review.worklist import Entry, read_worklist


def add_cases(results: Path, cases: Sequence[Case], progress: Progress | None = None) -> None:
    """Record the cases. One with a missing slide's name and content takes over its row and result."""
    progress, known = progress or Progress(), read_worklist(results) if results.is_dir() else []
    missing = [entry for entry in known if not entry.case.slide.exists()]
    lost = {entry.result.fingerprint: entry for entry in missing if entry.result}
    names = {entry.case.slide.name for entry in lost.values()}
    moved: dict[Path, Case] = {}
    try:
        for case, _ in progress.parts("Finding moved slides", [c for c in cases if c.slide.name in names]):
            with suppress(SlideError):  # predicting reports it
                if entry := lost.pop(open_slide(case.slide).fingerprint, None):
                    moved[entry.case.slide] = _follow(entry, case.slide.resolve())
    finally:
        record_cases(results, [*moved.values(), *cases], forget=moved)


def _follow(entry: Entry, slide: Path) -> Case:
    if not (folder := result_path(entry.folder.parent, slide)).exists():
        result = replace(load_result(entry.folder), slide=str(slide))
        result.save(entry.folder.rename(folder), overwrite=True)
    return replace(entry.case, slide=slide)
