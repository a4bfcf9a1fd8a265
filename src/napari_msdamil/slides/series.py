"""Which files in a folder make up one DICOM slide."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from napari_msdamil.slides.handles import version_of

TOTAL_PIXEL_MATRIX_ROWS = 0x00480007


@dataclass(frozen=True)
class Instance:
    """One file: a level of the pyramid, or else a label, overview or thumbnail."""

    series: str
    is_level: bool
    pixels: int


def is_dicom(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(132)[128:] == b"DICM"
    except OSError:
        return False


def series_of(path: Path) -> list[Path]:
    """Return the levels' files, the finest first, of the series that a file belongs to."""
    own = _instance(path, version_of(path))
    return _all_series(path.parent).get(own.series, []) if own else []


def main_files(folder: Path) -> dict[Path, Path]:
    """Return, for each DICOM file in a folder, the file of its slide's finest level."""
    series = _all_series(folder)
    return {
        path: series[each.series][0] for path, each in _instances(folder).items() if each.series in series
    }


@contextmanager
def quietly() -> Iterator[None]:
    """pydicom warns of every value that breaks the standard, as many scanners' values do."""
    with warnings.catch_warnings(action="ignore"):
        yield


def _all_series(folder: Path) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for path, each in sorted(_instances(folder).items(), key=lambda pair: -pair[1].pixels):
        if each.is_level:
            found.setdefault(each.series, []).append(path)
    return found


def _instances(folder: Path) -> dict[Path, Instance]:
    paths = (path for path in sorted(folder.iterdir()) if not path.name.startswith(".") and path.is_file())
    return {path: found for path in paths if (found := _instance(path, version_of(path)))}


@lru_cache(maxsize=2**16)
def _instance(path: Path, version: tuple[int, int]) -> Instance | None:
    if not is_dicom(path):
        return None
    from pydicom.filereader import read_partial

    try:
        with quietly(), path.open("rb") as file:
            head = read_partial(file, lambda tag, *_: tag > TOTAL_PIXEL_MATRIX_ROWS, defer_size=2**16)
            pixels = int(head.TotalPixelMatrixRows) * int(head.TotalPixelMatrixColumns)
            return Instance(str(head.SeriesInstanceUID), head.ImageType[2] == "VOLUME", pixels)
    except Exception:  # not a slide, or too damaged to tell; opening it says so
        return None
