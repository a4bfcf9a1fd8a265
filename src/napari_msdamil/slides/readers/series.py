"""Which files in a folder make up one DICOM slide."""

import warnings
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from napari_msdamil.slides.readers.handles import version_of

TOTAL_PIXEL_MATRIX_ROWS = 0x00480007
WHOLE_SLIDE = "1.2.840.10008.5.1.4.1.1.77.1.6"
PHOTOGRAPHS = ("LABEL", "OVERVIEW", "THUMBNAIL", "LOCALIZER")


@dataclass(frozen=True)
class Instance:
    """One file. Only a level of the pyramid has `pixels`; a label, overview or report has 0."""

    series: str
    pixels: int


DAMAGED = Instance("", 0)


def is_dicom(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(132)[128:] == b"DICM"
    except OSError:
        return False


def series_of(path: Path) -> list[Path]:
    """Return the levels' files, the finest first, of the series that a file belongs to."""
    instances = _instances(path.parent)
    levels = _levels(instances)
    if len(levels) <= 1 and (damaged := [each.name for each, it in instances.items() if it is DAMAGED]):
        raise ValueError(f"{damaged[0]} is damaged")  # it may be the finest level
    if not (files := levels.get(instances.get(path, DAMAGED).series)):
        raise ValueError("it is damaged, or no file of its DICOM series holds a whole-slide image")
    return files


def main_files(folder: Path) -> dict[Path, Path]:
    """Return, for each DICOM file in a folder, the file of its slide's finest level."""
    instances = _instances(folder)
    main = {series: paths[0] for series, paths in _levels(instances).items()}
    if len(main) == 1:
        main[DAMAGED.series] = next(iter(main.values()))
    return {path: main[each.series] for path, each in instances.items() if each.series in main}


def _levels(instances: dict[Path, Instance]) -> dict[str, list[Path]]:
    levels: dict[str, list[Path]] = {}
    for path, each in sorted(instances.items(), key=lambda pair: -pair[1].pixels):
        if each.pixels:
            levels.setdefault(each.series, []).append(path)
    return levels


def _instances(folder: Path) -> dict[Path, Instance]:
    paths = (path for path in sorted(folder.iterdir()) if not path.name.startswith(".") and path.is_file())
    return {path: instance for path in paths if (instance := _instance(path, version_of(path)))}


@lru_cache(maxsize=2**16)
def _instance(path: Path, version: tuple[int, int]) -> Instance | None:
    if not is_dicom(path):
        return DAMAGED if path.suffix.lower() == ".dcm" else None
    from pydicom.filereader import read_partial

    try:
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:  # scanners bend the standard
            head = read_partial(file, lambda tag, *_: tag > TOTAL_PIXEL_MATRIX_ROWS, defer_size=2**16)
            if WHOLE_SLIDE not in (head.file_meta.MediaStorageSOPClassUID, head.get("SOPClassUID")):
                return Instance(str(head.get("SeriesInstanceUID", "none")), 0)
            series = str(head.SeriesInstanceUID)
            pixels = int(head.TotalPixelMatrixRows) * int(head.TotalPixelMatrixColumns)
            if head.ImageType[2] in PHOTOGRAPHS:
                return Instance(series, 0)
            return Instance(series, pixels) if pixels and head.ImageType[2] == "VOLUME" else DAMAGED
    except Exception:  # a damaged header can fail anywhere in the parser
        return DAMAGED
