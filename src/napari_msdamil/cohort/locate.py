"""From what a table's cell says to the file that it means."""

import os
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path

from napari_msdamil.cohort.folders import may_hold_slides, series_in, visible
from napari_msdamil.cohort.names import folded
from napari_msdamil.cohort.tcga import barcode_of
from napari_msdamil.core.errors import InputError
from napari_msdamil.slides.readers.formats import is_slide, main_path
from napari_msdamil.slides.readers.series import main_files

SEARCH_DEPTH, SEARCH_FOLDERS = 3, 40_000

NameIndex = dict[str, list[Path]]


class NoSuchFile(InputError):
    pass


class Locator:
    """Finds files from a table's folder, whatever the letter case, the slashes and the extension."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._listing = folder, cache(main_files)
        self._indexes: dict[Path, NameIndex] = {}

    def find(self, text: str) -> Path:
        """Return the one file that `text` names. A bare name is also sought in the subfolders."""
        written = _as_path(text)
        try:
            files = self._files(self._follow(written))
            if not files and len(written.parts) == 1:
                files = self._files(self._below.get(folded(written.name), []))
        except OSError as error:
            raise InputError(f"{text} cannot be read: {error.strerror}") from error
        if not files:
            raise NoSuchFile(f"there is no file {text}")
        if len(files) > 1:
            raise InputError(f"{text} could be {files[0]} or {files[1]}; write the whole path")
        return files[0]

    def place(self, text: str) -> Path:
        """Return where a file that is absent would lie."""
        return self._folder / _as_path(text)

    def _follow(self, written: Path) -> list[Path]:
        if self._files([self._folder / written]):
            return [self._folder / written]
        matches = [self._folder]
        for part in written.parts:
            matches = [
                path
                for folder in matches
                for path in ([folder / part] if (folder / part).exists() else [])
                + self._index(folder).get(folded(part), [])
            ]
            matches = list(dict.fromkeys(matches))
        return matches

    def _index(self, folder: Path) -> NameIndex:
        """Return a folder's entries under their names, and its slides also by their stems and barcodes."""
        if folder not in self._indexes:
            index = self._indexes[folder] = defaultdict(list)
            for path in visible(folder) if folder.is_dir() and os.access(folder, os.R_OK) else []:
                stems = _short_names(path) if is_slide(path) else set()
                for name in {path.name, *stems}:
                    index[folded(name)].append(path)
        return self._indexes[folder]

    @cached_property
    def _below(self) -> NameIndex:
        index: NameIndex = defaultdict(list)
        folders = [self._folder]
        for _ in range(SEARCH_DEPTH):
            entries = {path for folder in folders for paths in self._index(folder).values() for path in paths}
            folders = sorted(filter(may_hold_slides, entries))
            if len(folders) > SEARCH_FOLDERS:
                break
            for folder in folders:
                for name, paths in self._index(folder).items():
                    index[name] += paths
        return index

    def _files(self, paths: Iterable[Path]) -> list[Path]:
        """Return the distinct files among paths. A DICOM series' folder and files are all one slide."""
        files = (
            series_in(path) if may_hold_slides(path) else main_path(path, self._listing)
            for path in paths
            if path.exists()
        )
        return list({path.resolve(): path for path in files if path}.values())


def _as_path(text: str) -> Path:
    return Path(os.path.expanduser(text.replace("\\", "/")))  # noqa: PTH111, it never raises


def _short_names(slide: Path) -> set[str]:
    return {slide.stem, slide.stem.removesuffix(".ome"), barcode_of(slide) or slide.stem}
