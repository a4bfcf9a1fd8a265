"""Finding a slide's features by its name."""

import os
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
            return [_file_in(Path(folder), case) for folder in folders]
    except NotThere:
        if len(folders) > 1 or not (names_features(case) and (case.features or case.slide).exists()):
            raise
    if not names_features(case):
        raise SlideError(f"{case.slide}: it has no features. Give --features, or the column features.")
    named = case.features or case.slide
    return [_file_in(named, case) if named.is_dir() else named]


def files_in(folder: Path) -> dict[str, list[str]]:
    """Return the files by their slide's name. CLAM writes each twice, and its .h5 has the positions."""
    if not folder.is_dir():
        raise InputError(f"{folder}: there is no such folder of features.")
    return _listing(folder.absolute(), monotonic() // LISTING_SECONDS)


@lru_cache(maxsize=8)
def _listing(folder: Path, when: float) -> dict[str, list[str]]:
    found: dict[str, dict[str, list[str]]] = {suffix: defaultdict(list) for suffix in FEATURE_SUFFIXES}
    for parent, inner, names in os.walk(folder, followlinks=True):
        is_deepest = len(Path(parent).relative_to(folder).parts) == DEPTH - 1
        inner[:] = sorted(name for name in inner if not (is_deepest or name[0] == "." or name == "patches"))
        for name in sorted(names):
            stem, dot, suffix = name.rpartition(".")
            if name[0] != "." and (own := found.get(dot + suffix.lower())) is not None:
                own[folded(stem)].append(f"{parent}{os.sep}{name}")
    return {name: paths for suffix in reversed(FEATURE_SUFFIXES) for name, paths in found[suffix].items()}


def _file_in(folder: Path, case: Case) -> Path:
    """The name that the table gives the file comes first, and then the slide's. Folders before that
    name choose among files that share it.

    A slide that is absent may be named without an extension, and yet have a dot in its name.
    """
    slide = case.slide
    named = case.features if case.features and not case.features.is_dir() else None
    paths = (named and _files_named(folder, named.stem)) or _files_named(
        folder, slide.name, slide.stem, slide.stem.removesuffix(".ome")
    )
    if not paths:
        raise NotThere(f"{slide}: {folder} has no features of it ({', '.join(FEATURE_SUFFIXES)}).")
    written = Path(case.columns.get(case.roles.get("features", ""), "") or case.name).parts
    paths = [path for path in paths if Path(path).parts[-len(written) :] == written] or paths
    if len(paths) > 1:
        raise SlideError(
            f"{slide}: its features could be {paths[0]} or {paths[1]}. Give one of their folders."
        )
    return Path(paths[0])


def _files_named(folder: Path, *names: str) -> list[str]:
    for name in names:
        if (path := folder / f"{name}.h5").is_file():
            return [str(path)]
    listing = files_in(folder)
    return next((listing[folded(name)] for name in names if folded(name) in listing), [])
