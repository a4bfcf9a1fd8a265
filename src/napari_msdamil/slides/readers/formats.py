"""Which reader opens a path. A file's content decides, not its name."""

import warnings
from collections.abc import Callable
from pathlib import Path

from openslide import OpenSlide, OpenSlideError

from napari_msdamil.slides.readers.ome_zarr import ZarrSource, image_folder
from napari_msdamil.slides.readers.plain import PlainSource
from napari_msdamil.slides.readers.series import is_dicom, main_files, series_of
from napari_msdamil.slides.readers.source import LeftToOpenSlide, Source
from napari_msdamil.slides.readers.tiff.source import TiffSource
from napari_msdamil.slides.readers.vendor import VendorSource

SUFFIXES = (
    *(".svs", ".tif", ".tiff", ".btf", ".tf8", ".tf2", ".qptiff", ".ptif", ".ptiff", ".ndpi", ".vms", ".vmu"),
    *(".mrxs", ".scn", ".bif", ".avs", ".svslide", ".czi", ".dcm", ".png", ".jpg", ".jpeg"),
)
"""Also the patterns of the reader in napari.yaml, as a test checks."""


def is_slide(path: Path) -> bool:
    """Tell a file by its name, unless it has no extension, and an OME-Zarr folder by its attributes."""
    if (suffix := path.suffix.lower()) == ".zarr":
        return image_folder(path) is not None
    return (suffix in SUFFIXES and not path.is_dir()) or is_dicom_slide(path)


def is_dicom_slide(path: Path) -> bool:
    """DICOM files often have no extension, or are named by a dotted number."""
    suffix = path.suffix.lower()
    unnamed = not suffix.strip(".0123456789") and path.name != "DICOMDIR"
    return suffix == ".dcm" or (unnamed and is_dicom(path))


def main_path(path: Path, listing: Callable[[Path], dict[Path, Path]] = main_files) -> Path:
    """Return the path that stands for a slide. That of a DICOM series is the file of its finest level.

    For many paths pass a cached `main_files` as `listing`, so that each folder is read once.
    """
    if not path.is_dir():
        return listing(path.parent).get(path, path) if is_dicom(path) else path
    slides = set(listing(path).values())
    return slides.pop() if len(slides) == 1 else path


def open_source(path: Path) -> Source:
    if path.is_dir():
        if image := image_folder(path):
            return ZarrSource(image)
        raise ValueError("the folder is neither an OME-Zarr image nor one DICOM series")
    if is_dicom(path):
        return _open_dicom(path)
    vendor = OpenSlide.detect_format(path)
    if vendor not in (None, "aperio", "generic-tiff"):
        return VendorSource(path)
    with path.open("rb") as file:
        is_tiff = file.read(2) in (b"II", b"MM")
    if not is_tiff and path.suffix.lower() == ".mrxs":  # the file itself is a photograph of the glass
        raise ValueError(f"it must end in .mrxs, in lower case, and lie beside its folder {path.stem}")
    try:
        return TiffSource(path) if is_tiff else PlainSource(path)
    except LeftToOpenSlide:
        if vendor is None:
            raise
        return VendorSource(path)


def _open_dicom(path: Path) -> Source:
    from napari_msdamil.slides.readers.dicom import DicomSource

    levels = series_of(path)
    try:
        with warnings.catch_warnings(action="ignore"):  # pydicom warns of the values of many scanners
            return DicomSource(levels)
    except LeftToOpenSlide:
        pass
    try:
        return VendorSource(path, levels)
    except OpenSlideError as error:
        raise ValueError(f"this layout of DICOM is not supported ({error})") from error
