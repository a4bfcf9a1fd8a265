"""Finding a slide's features by its name."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from time import monotonic

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import folded
from napari_msdamil.cohort.table import FEATURE_SUFFIXES
from napari_msdamil.core.errors import InputError, SlideError
from napari_msdamil.encoding.imported.files import FeatureFile, read_features
from napari_msdamil.encoding.imported.kinds import Kind, kinds_in

DEPTH = 3
"""TRIDENT's files lie this deep in the folder of its job."""
LISTING_SECONDS = 2


class NotThere(SlideError):
    """A folder has no features of a slide."""


def names_features(case: Case) -> bool:
    return bool(case.features) or case.slide.suffix.lower() in FEATURE_SUFFIXES


def has_slide(case: Case) -> bool:
    return case.slide.suffix.lower() not in FEATURE_SUFFIXES and case.slide.exists()


def read_files(case: Case, folders: Sequence[str], patch_side: float | None = None) -> list[FeatureFile]:
    """Return a case's files, finest first. `patch_side` stands in where a file does not state it."""
    files = [read_features(path) for path in files_of(case, folders)]
    files = [replace(each, side=each.side or patch_side) for each in files]
    return sorted(files, key=lambda each: (each.kind.scale or 0, each.side or 0))


def fitting(files: list[FeatureFile], encoder: str, scales: Sequence[float]) -> dict[float, FeatureFile]:
    """Return the file for each of a model's `scales`, or refuse those that are of another kind."""
    kinds = kinds_in(encoder)
    fits = {}
    for scale in scales:
        kind: Kind = kinds[scale]
        offered = [files[list(kinds).index(scale)]] if len(files) == len(kinds) else files
        if len(files) < len(scales):
            raise SlideError(
                f"{files[0].path}: the model needs a folder of features for each of {len(scales)} scales "
                f"({encoder}). Give --features for each."
            )
        if len(matching := [each for each in offered if each.kind.fits(kind)]) != 1:
            other = offered[0]
            raise SlideError(f"{other.path}: its features ({other.kind}) are not like the model's ({kind}).")
        fits[scale] = matching[0]
    return fits


def files_of(case: Case, folders: Sequence[str]) -> list[Path]:
    """Return the case's file in each folder or, failing that, the one that it names itself."""
    try:
        if folders:
            return [_file_in(Path(folder), case.slide) for folder in folders]
    except NotThere:
        if len(folders) > 1 or not names_features(case):
            raise
    if not names_features(case):
        raise SlideError(f"{case.slide}: it has no features. Give --features, or the column features.")
    named = case.features or case.slide
    return [_file_in(named, case.slide) if named.is_dir() else named]


def files_in(folder: Path) -> dict[str, list[Path]]:
    """Return the files by their slide's name. CLAM writes each twice, and its .h5 has the positions."""
    if not folder.is_dir():
        raise InputError(f"{folder}: there is no such folder of features.")
    return _listing(folder.absolute(), monotonic() // LISTING_SECONDS)


@lru_cache(maxsize=8)
def _listing(folder: Path, when: float) -> dict[str, list[Path]]:
    named: dict[str, list[Path]] = defaultdict(list)
    for depth in range(DEPTH):
        for path in sorted(folder.glob("[!.]*/" * depth + "[!.]*")):
            if path.suffix.lower() in FEATURE_SUFFIXES and (not depth or path.parent.name != "patches"):
                named[folded(path.stem)].append(path)
    return {name: [each for each in paths if each.suffix != ".pt"] or paths for name, paths in named.items()}


def _file_in(folder: Path, slide: Path) -> Path:
    """A slide that is absent may be named without an extension, and yet have a dot in its name."""
    names = slide.name, slide.stem, slide.stem.removesuffix(".ome")
    for name in names:
        if (folder / f"{name}.h5").is_file():
            return folder / f"{name}.h5"
    listing = files_in(folder)
    paths = next((listing[folded(name)] for name in names if folded(name) in listing), None)
    if not paths:
        raise NotThere(f"{slide}: {folder} has no features of it.")
    if len(paths) > 1:
        raise SlideError(
            f"{slide}: its features could be {paths[0]} or {paths[1]}. Give one of their folders."
        )
    return paths[0]
