"""A file of annotations: GeoJSON or XML, plain, gzipped or zipped. Its content decides, not its name."""

import gzip
import json
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import IO

import shapely
from defusedxml import DefusedXmlException, ElementTree

from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.slides.annotations.geojson import geojson_annotations
from napari_msdamil.slides.annotations.outline import Annotation
from napari_msdamil.slides.annotations.xml import xml_annotations
from napari_msdamil.slides.slide import Slide

PLAIN_SUFFIXES = (".geojson", ".json", ".xml")
SUFFIXES = (*PLAIN_SUFFIXES, ".gz", ".zip")
MOST_BYTES = 2**28
FAULTS = (
    *(ValueError, LookupError, TypeError, AttributeError, RuntimeError, SyntaxError, OSError, EOFError),
    *(zipfile.BadZipFile, zlib.error, shapely.errors.ShapelyError),
)


def read_annotations(path: PathLike, slide: Slide, progress: Progress | None = None) -> list[Annotation]:
    """Return the polygons, in (y, x) µm, of a file in (x, y) level-0 pixels.

    Outlines that enclose nothing are left out. `progress` hears how many they are, and how many lie off the
    slide.
    """
    path, spacing = Path(path), slide.require_spacing()
    outlines = _outlines(path)
    annotations = [
        Annotation(shapely.transform(each.polygon, lambda xy: xy[:, ::-1] * spacing), each.name)
        for each in outlines
        if not each.polygon.is_empty
    ]
    glass = shapely.box(0, 0, *slide.extent)
    counts = {
        "points, lines or stray clicks": len(outlines) - len(annotations),
        f"off {slide.path.name}": sum(glass.disjoint(each.polygon.convex_hull) for each in annotations),
    }
    if progress and any(counts.values()):
        causes = "; ".join(f"{cause}: {count:,}" for cause, count in counts.items() if count)
        progress.emit(Note(f"{path}: of its {len(outlines):,} outlines, some were left out ({causes})."))
    return annotations


def _outlines(path: Path) -> list[Annotation]:
    if not path.is_file():
        raise SlideError(f"{path}: there is no such file.")
    try:
        content = _unpacked(path)
        if content[:100].lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"<"):
            return list(xml_annotations(ElementTree.fromstring(content)))
        return list(geojson_annotations(json.loads(content)))
    except DefusedXmlException as error:
        raise SlideError(f"{path}: it defines XML entities, which are never expanded.") from error
    except FAULTS as error:
        raise SlideError(
            f"{path}: cannot be read as GeoJSON, or as XML of ImageScope or ASAP ({error})."
        ) from error


def _unpacked(path: Path) -> bytes:
    with path.open("rb") as file:
        start = file.peek(2)[:2]
        if start != b"PK":
            return _bounded(gzip.GzipFile(fileobj=file) if start == b"\x1f\x8b" else file)
        with zipfile.ZipFile(file) as archive:
            names = [name for name in archive.namelist() if name.lower().endswith(PLAIN_SUFFIXES)]
            names = [name for name in names if not PurePosixPath(name).name.startswith(".")]
            if len(names) != 1:
                raise ValueError(f"the archive holds {len(names)} such files, and must hold one")
            return _bounded(archive.open(names[0]))


def _bounded(file: IO[bytes] | gzip.GzipFile) -> bytes:
    if len(content := file.read(MOST_BYTES + 1)) > MOST_BYTES:
        raise ValueError(f"it is larger than {MOST_BYTES >> 20} MB; export it without detections")
    return content
