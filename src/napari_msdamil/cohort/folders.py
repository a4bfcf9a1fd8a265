"""The slides in a folder."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import unify
from napari_msdamil.cohort.tcga import UUID
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.slides.readers.formats import SUFFIXES, is_dicom_slide, is_slide
from napari_msdamil.slides.readers.ome_zarr import image_folder
from napari_msdamil.slides.readers.series import main_files


def visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def may_hold_slides(path: Path) -> bool:
    return path.suffix.lower() != ".zarr" and path.is_dir()


def read_folder(folder: Path, progress: Progress) -> list[Case]:
    """Return the slides at any depth. If all lie in two or more subfolders, those are their classes."""
    others: list[Path] = []
    slides = [folder] if image_folder(folder) else list(_walk(folder, set(), others))
    if not slides:
        raise InputError(f"{folder} holds no slides ({', '.join(SUFFIXES)}).")
    if others:
        kinds = Counter(path.suffix.lower() or "without an extension" for path in others).most_common(8)
        counts = ", ".join(f"{count:,} {kind}" for kind, count in kinds)
        progress.emit(Note(f"Files in {folder} that were not taken as slides: {len(others):,} ({counts})."))
    labels = [_subfolder(slide, folder) for slide in slides]
    if None in labels or len(set(labels)) < 2:
        return [Case(slide) for slide in slides]
    return unify([Case(slide, label, guessed=True) for slide, label in zip(slides, labels, strict=True)])


def slides_among(paths: Sequence[Path]) -> list[Path]:
    """Return one path for each slide among a folder's entries, though a slide may be many files."""
    stems = tuple(path.stem for path in paths if path.suffix.lower() in (".vms", ".vmu"))
    slides = [
        p for p in paths if is_slide(p) and not (p.suffix.lower() == ".jpg" and p.stem.startswith(stems))
    ]
    dicom = list(filter(is_dicom_slide, slides))
    main = main_files(dicom[0].parent) if dicom else {}
    return sorted({main.get(path, path) for path in slides})


def series_in(folder: Path) -> Path | None:
    """Return the file that stands for a folder which holds one DICOM series and no other slide."""
    slides = slides_among(visible(folder))
    return slides[0] if len(slides) == 1 and is_dicom_slide(slides[0]) else None


def _walk(folder: Path, seen: set[Path], others: list[Path]) -> Iterator[Path]:
    """Yield the slides, and add to `others` the files that are no part of one."""
    if folder.resolve() in seen:  # a link back to a folder already read
        return
    seen.add(folder.resolve())
    paths = visible(folder)
    slides = slides_among(paths)
    yield from slides
    mirax_data = {slide.with_suffix("") for slide in slides if slide.suffix.lower() == ".mrxs"}
    for path in paths:
        if not may_hold_slides(path):
            others += [] if is_slide(path) else [path]
        elif path not in mirax_data:
            yield from _walk(path, seen, others)


def _subfolder(slide: Path, folder: Path) -> str | None:
    parts = slide.relative_to(folder).parts
    is_own_folder = len(parts) == 2 and is_dicom_slide(slide) and series_in(slide.parent)
    return None if len(parts) <= 1 or is_own_folder or UUID.fullmatch(parts[0]) else parts[0]
